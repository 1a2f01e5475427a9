"""Poor conditions, and the quality that is read from a frame."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from depthscene import UserError, config
from depthscene.data.conditions import dimmed, parse_conditions, under
from depthscene.data.dataset import Dataset

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def frames(rooms):
    return Dataset.open(rooms).read_rows(range(0, 72, 9))


def encoded(frames, depth_input="hha"):
    words = ["data=x", "method.by_quality=true", f"method.depth_input={depth_input}"]
    encoder = config.load("acm-tiny", words).method.encoder(pretrained=False)
    return encoder(encoder.prepare(frames, CPU))


def test_noise_is_that_of_photons_and_of_the_sensor(frames):
    white = replace(frames[0], rgb=np.full((200, 200, 3), 255, np.uint8))
    electrons = 4000 * (dimmed(1 / 16, white, np.random.default_rng(0)).rgb / 255) ** 2.2
    assert electrons.mean() == pytest.approx(250, rel=0.01)
    assert electrons.var() == pytest.approx(250 + 3**2, rel=0.05)
    assert np.array_equal(*(under("light", "1/16", white).rgb for _ in range(2)))


def test_noise_lowers_colours_quality_and_mere_dimness_does_not(frames):
    assert encoded(frames)["rgb_quality"].min() == 1
    assert encoded([under("light", "black", f) for f in frames])["rgb_quality"].max() == 0
    dim = encoded([replace(frame, rgb=frame.rgb // 4) for frame in frames])
    assert dim["rgb_quality"].min() == 1
    assert dim["rgb"].float().mean() > 0.6 * encoded(frames)["rgb"].float().mean()


@pytest.mark.parametrize("depth_input", ["hha", "normals"])
def test_holes_lower_depths_quality(frames, depth_input):
    assert encoded(frames, depth_input)["depth_quality"].min() == 1
    holed = encoded([under("holes", "80%", frame) for frame in frames], depth_input)
    assert holed["depth_quality"].mean() == pytest.approx(0.2 / 0.7, abs=0.1)


def test_an_unknown_condition_is_named():
    with pytest.raises(UserError, match="'fog' is none of light"):
        parse_conditions("light, fog")
