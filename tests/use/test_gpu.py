from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import depthscene

pytestmark = pytest.mark.gpu


def check_replay(run, captures):
    on_cpu, on_gpu = (depthscene.load(run, device=d, **captures.sensor) for d in ("cpu", "cuda"))
    before = torch.backends.cudnn.conv.fp32_precision

    def shares(predictions):
        return [list(each.probabilities.values()) for each in predictions]

    with ThreadPoolExecutor(3) as threads:
        one_by_one = shares(threads.map(lambda pair: on_gpu(*pair), captures.pairs))

    assert on_gpu.bundle._replayed._recordings
    assert torch.backends.cudnn.conv.fp32_precision == before
    np.testing.assert_allclose(one_by_one, shares(on_gpu.many(captures.pairs)), atol=1e-4)
    np.testing.assert_allclose(one_by_one, shares(on_cpu.many(captures.pairs)), atol=1e-3)
    colour_only = captures.pairs[0][0]
    np.testing.assert_allclose(*(shares([c(colour_only)]) for c in (on_gpu, on_cpu)), atol=1e-3)
    assert on_gpu.explain(*captures.pairs[0])


def test_replayed_graphs_on_threads_agree_with_the_cpu(trained, captures):
    check_replay(trained, captures)


@pytest.mark.parametrize(
    "settings",
    [
        {"backbone": "alexnet", "image_size": 256, "crop_size": 224},
        {"backbone": "test_vit", "crop_size": 64, "frozen": True, "weights": "pretrained"},
    ],
    ids=["alexnet", "frozen vit"],
)
def test_real_backbones_replay(untrained, captures, settings):
    check_replay(untrained(**settings), captures)
