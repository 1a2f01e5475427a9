"""The camera that an ONNX graph is made for."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import torch

from depthscene.data.dataset import Dataset
from depthscene.data.splits import TRAIN
from depthscene.errors import UserError
from depthscene.frames import Frame, Intrinsics
from depthscene.numerics.geometry import resize_depth
from depthscene.numerics.resizing import resize_by_area

FRAMES_SAMPLED = 5
SIDES = range(16, 8193)

Shape = tuple[int, int]
"""Height and width."""


class Camera(NamedTuple):
    rgb: Shape
    depth: Shape
    intrinsics: Intrinsics

    def resized(self, rgb: Shape | None, depth: Shape | None) -> "Camera":
        """With another colour size, depth has that size too unless it is given."""
        depth, rgb = depth or rgb or self.depth, rgb or self.rgb
        scale = max(rgb) / max(self.rgb)
        fx, fy, (height, width) = scale * self.intrinsics.fx, scale * self.intrinsics.fy, rgb
        centred = Intrinsics(fx, fy, (width + 1) / 2, (height + 1) / 2)
        return Camera(rgb, depth, self.intrinsics if rgb == self.rgb else centred)

    def view(self, frame: Frame) -> Frame:
        """The frame at this camera's sizes. Missing depth is all holes."""
        rgb = resize_by_area(torch.tensor(frame.rgb)[None], self.rgb)[0].round().byte().contiguous()
        depth = torch.zeros(self.depth)
        if frame.depth is not None:
            depth = resize_depth(torch.tensor(frame.depth), self.depth)
        return Frame(
            rgb.numpy(), depth.numpy(), frame.intrinsics.resized(frame.rgb.shape, self.rgb)
        )


VGA = Camera((480, 640), (480, 640), Intrinsics.assumed(480, 640))


def usual_camera(dataset: Dataset) -> Camera:
    """That of most of a few training frames."""
    rows = dataset.rows(TRAIN)
    frames = dataset.read_rows(rows[np.linspace(0, len(rows) - 1, FRAMES_SAMPLED, dtype=int)])
    frames = [frame for frame in frames if frame.depth is not None] or frames
    sizes = [(f.rgb.shape[:2], (f.rgb if f.depth is None else f.depth).shape[:2]) for f in frames]
    [(usual, _)] = Counter(sizes).most_common(1)
    return Camera(*usual, frames[sizes.index(usual)].intrinsics)


def parse_size(size: object, option: str) -> Shape | None:
    if size is None:
        return None
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    match = re.fullmatch(r"\s*(\d{1,5})\s*[xX,]\s*(\d{1,5})\s*", text)
    if not match or not all(int(side) in SIDES for side in match.groups()):
        raise UserError(
            f"{option} is {size!r}. Give the width and the height, each from {SIDES[0]} to "
            f"{SIDES[-1]} pixels, as in 1280x720."
        )
    return int(match[2]), int(match[1])
