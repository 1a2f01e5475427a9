"""Redraws depth as the colour camera sees it."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from depthscene.data.decoding.camera import Calibration
from depthscene.data.decoding.depth import DepthMap
from depthscene.data.decoding.files import BadFileError

SAME_VIEW = 0.02
"""As a share of the image's side."""
OVERLAP = 1.2
"""Each depth pixel is drawn this much too large, so that slanted surfaces do not crack."""
MOST_MAGNIFIED = 2.5
"""Past this the result is made smaller than the colour image: it would hold nothing more."""


class Lens(NamedTuple):
    camera: Calibration
    shape: tuple[int, int]
    distortion: tuple[float, ...] = ()
    """OpenCV's coefficients."""

    @property
    def matrix(self) -> NDArray[np.float64]:
        fx, fy, cx, cy = self.camera.at(self.shape)
        return np.array([[fx, 0, cx - 1], [0, fy, cy - 1], [0, 0, 1]])

    def sees_as(self, other: "Lens") -> bool:
        ours, theirs = (
            lens.camera.at(lens.shape).resized(lens.shape, (1, 1)) for lens in (self, other)
        )
        return np.allclose(ours, theirs, rtol=0, atol=SAME_VIEW)


@dataclass(frozen=True)
class Registration:
    depth: Lens
    colour: Lens
    transform: tuple[float, ...]
    """A 4x4 matrix, by rows, from the depth camera's axes to the colour camera's, in metres."""

    def __call__(self, depth: DepthMap) -> DepthMap:
        if depth.values.shape != self.depth.shape:
            raise BadFileError("changes its size, so its calibration no longer holds.")
        rays, reach, target = _geometry(self)
        seen = np.flatnonzero(depth.values)
        shift = np.array(self.transform[3:12:4], np.float32)[:, None] * depth.units_per_metre
        points = rays.take(seen, 1) * depth.values.ravel()[seen] + shift
        with np.errstate(divide="ignore", invalid="ignore"):
            centres = _projected(points, target)
            half, sides = reach.take(seen, 1), np.array(target.shape[::-1], np.float32)[:, None]
            low, high = (
                np.ceil(centres - half).clip(0),
                np.floor(centres + half).clip(None, sides - 1),
            )
            drawn = np.flatnonzero((low <= high).all(0) & (points[2] > 0))
        (left, top), (right, bottom) = (edge.take(drawn, 1).astype(np.intp) for edge in (low, high))
        z, nearest = points[2, drawn], np.full(math.prod(target.shape), np.inf, np.float32)
        for down in range((bottom - top).max(initial=0) + 1):
            rows = np.minimum(top + down, bottom) * target.shape[1]
            for across in range((right - left).max(initial=0) + 1):
                np.minimum.at(nearest, rows + np.minimum(left + across, right), z)
        nearest[nearest > (np.finfo(np.float32).max if depth.values.itemsize > 2 else 65534)] = 0
        values = nearest if depth.values.itemsize > 2 else np.rint(nearest).astype(np.uint16)
        return DepthMap(values.reshape(target.shape), depth.units_per_metre)


def registration_for(
    depth: Lens | None, colour: Lens | None, transform: NDArray[Any] | None, *, apart: bool
) -> Registration | None:
    """None for depth that is registered already. `apart` says that there are two cameras."""
    alike = not (depth and colour) or depth.sees_as(colour)
    in_place = not apart if transform is None else np.allclose(transform, np.eye(4), atol=1e-4)
    if alike and in_place:
        return None
    if depth and colour and transform is not None:
        return Registration(depth, colour, tuple(transform.ravel().tolist()))
    needs = {
        "the depth camera's calibration": depth,
        "the colour camera's calibration": colour,
        "the transform between the two cameras": transform,
    }
    raise BadFileError(
        "has depth that is not registered to its colour, and lacks "
        f"{' and '.join(name for name, found in needs.items() if found is None)}, which "
        "registering it needs. Record that too, or record aligned depth."
    )


@lru_cache(maxsize=4)
def _geometry(pair: Registration) -> tuple[NDArray[np.float32], NDArray[np.float32], Lens]:
    """Each depth pixel's ray in the colour camera's axes, half its size there, and that camera."""
    depth, colour = pair.depth, pair.colour
    shrink = math.ceil(colour.matrix[0, 0] / depth.matrix[0, 0] / MOST_MAGNIFIED)
    shape = (colour.shape[0] // shrink, colour.shape[1] // shrink)
    target = Lens(
        Calibration.sized(colour.camera.at(colour.shape), colour.shape), shape, colour.distortion
    )
    pixels = np.indices(depth.shape, np.float32)[::-1].reshape(2, -1).T.reshape(-1, 1, 2)
    flat = cv2.undistortPoints(pixels, depth.matrix, np.array(depth.distortion or [0.0] * 4))
    rotation = np.reshape(pair.transform, (4, 4))[:3, :3]
    rays = (rotation @ np.vstack([flat.reshape(-1, 2).T, np.ones(len(flat))])).astype(np.float32)
    far = _projected(rays, target).reshape(2, *depth.shape)
    size = np.abs(np.gradient(far, axis=(1, 2))).sum(0)
    reach = np.nan_to_num(size * OVERLAP / 2).clip(0.5, 2 * MOST_MAGNIFIED)
    return rays, reach.reshape(2, -1), target


def _projected(points: NDArray[np.float32], lens: Lens) -> NDArray[np.float32]:
    """As cv2.projectPoints, which also works out a Jacobian and takes many times as long."""
    flat, matrix = points[:2] / points[2], lens.matrix.astype(np.float32)
    if any(lens.distortion):
        k1, k2, p1, p2, k3, k4, k5, k6 = (*lens.distortion, *[0.0] * 8)[:8]
        x, y = flat
        r = x * x + y * y
        radial = (1 + r * (k1 + r * (k2 + r * k3))) / (1 + r * (k4 + r * (k5 + r * k6)))
        tangential = [2 * p1 * x * y + p2 * (r + 2 * x * x), p1 * (r + 2 * y * y) + 2 * p2 * x * y]
        # Far outside the image the polynomial turns back, and would fold points into it.
        corner = np.sum((np.array(lens.shape[::-1]) / 2 / matrix.diagonal()[:2]) ** 2)
        flat = np.where(r < 2 * corner, flat * radial + tangential, np.float32("nan"))
    return np.asarray(flat * matrix.diagonal()[:2, None] + matrix[:2, 2:], np.float32)
