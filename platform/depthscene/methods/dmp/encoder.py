"""Frames to dense SIFT, with each descriptor's place in the image and its depth."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from depthscene.contracts import Batch, Encoder
from depthscene.frames import Frame
from depthscene.methods.dmp.settings import SiftSettings
from depthscene.numerics import sift

PIXELS_AT_ONCE = {"cpu": 2**18, "cuda": 2**24}


class SiftEncoder(Encoder):
    """Gives `sift`, uint8 [B, N, 128], and `places`, float32 [B, N, 3].

    A place is x and y from 0 to 1, then the depth or 0. A mirrored descriptor's x is negative.
    Padding has y = 0, which tells it from a blank patch.
    """

    def __init__(self, settings: SiftSettings) -> None:
        super().__init__()
        self.settings = settings

    def prepare(self, frames: Sequence[Frame], device: torch.device) -> Batch:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            greys = list(pool.map(self._grey, frames))
        alike = defaultdict(list)
        for index, grey in enumerate(greys):
            alike[grey.shape].append(index)
        grids = {
            shape: sift.patch_centres(*shape, self.settings.patches, self.settings.step).numpy()
            for shape in alike
        }

        size = (len(frames), max(map(len, grids.values())))
        descriptors = torch.zeros((*size, sift.LENGTH), dtype=torch.uint8, device=device)
        places = torch.from_numpy(_places(frames, [grids[grey.shape] for grey in greys])).to(device)
        for (height, width), indices in alike.items():
            at_once = max(PIXELS_AT_ONCE[device.type] // (height * width), 1)
            for start in range(0, len(indices), at_once):
                some = indices[start : start + at_once]
                found = self._describe(
                    torch.from_numpy(np.stack([greys[i] for i in some])).to(device)
                )
                if self.settings.mirror:
                    found, mirrored = sift.face_right(found)
                    places[some, : found.shape[1], 0] *= 1 - 2 * mirrored
                descriptors[some, : found.shape[1]] = found
        return {"sift": descriptors, "places": places}

    def _grey(self, frame: Frame) -> NDArray[np.uint8]:
        grey = cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY)
        scale = min(self.settings.image_side / max(grey.shape), 1)
        # A side shorter than a patch is stretched to one, so that every image has a descriptor.
        height, width = (max(round(side * scale), *self.settings.patches) for side in grey.shape)
        return cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)

    def _describe(self, greys: Tensor) -> Tensor:
        settings = self.settings
        histograms = sift.dense_sift(greys, settings.patches, settings.step)
        return sift.to_bytes(histograms, root=settings.root, contrast_floor=settings.contrast_floor)


def _places(frames: Sequence[Frame], grids: Sequence[NDArray[np.float32]]) -> NDArray[np.float32]:
    places = np.zeros((len(frames), max(map(len, grids)), 3), np.float32)
    for frame, grid, place in zip(frames, grids, places, strict=True):
        place[: len(grid), :2] = grid
        if frame.depth is not None:
            height, width = frame.depth.shape
            rows, columns = (grid[:, 1] * height).astype(int), (grid[:, 0] * width).astype(int)
            place[: len(grid), 2] = frame.depth[rows, columns]
    return places
