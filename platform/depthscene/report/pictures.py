"""Frames and explanations as small pictures, to be embedded in a page."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from depthscene.contracts import Panel

LONGER_SIDE = 320
LARGEST_MARK = 9
KEY_HEIGHT = 36
HHA_KEY = (
    "red is horizontal disparity (nearness), green is height above the floor, "
    "and blue is the surface's angle with gravity"
)
COLOURS = ("#e5383b", "#ffb000", "#1ca9e6", "#7b4fd6", "#19a974", "#f06fb8", "#8c5a2b", "#f4f4f4")


@dataclass(frozen=True)
class Drawn:
    """A panel whose image and points have become one picture."""

    title: str
    picture: str | None
    legend: Sequence[str]
    bars: dict[str, float] | None


def drawn(panel: Panel) -> Drawn:
    if panel.image is None:
        return Drawn(panel.title, None, (), panel.bars)
    image = _fitted(panel.image)
    if panel.points is not None and len(panel.points):
        groups = panel.point_groups
        image = _marked(
            image, panel.points, np.zeros(len(panel.points)) if groups is None else groups
        )
    return Drawn(panel.title, _jpeg(image), panel.legend, panel.bars)


def colour_picture(rgb: NDArray[np.uint8]) -> str:
    return _jpeg(_fitted(rgb))


def depth_picture(depth: NDArray[np.float32]) -> str:
    """Bright is near, dark is far and black is a hole. A key along the bottom gives the metres."""
    small = _fitted(depth, cv2.INTER_NEAREST)
    near, far = np.percentile(small[small > 0], (1, 99)) if small.any() else (0, 1)
    nearness = ((far - small) / max(far - near, 1e-6)).clip(0, 1)
    picture = _viridis(nearness) * (small > 0)[..., None]
    if small.any():
        picture = np.vstack([picture, _depth_key(near, far, small.shape[1])])
    return _jpeg(picture)


def data_address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _viridis(shares: NDArray) -> NDArray[np.uint8]:
    return cv2.applyColorMap((255 * shares).astype(np.uint8), cv2.COLORMAP_VIRIDIS)[..., ::-1]


def _depth_key(near: float, far: float, width: int) -> NDArray[np.uint8]:
    key = _viridis(np.tile(np.linspace(1, 0, width), (KEY_HEIGHT, 1))).copy()
    key[:3] = 255
    for metres, side, ink in ((near, 0, (0, 0, 0)), (far, 1, (255, 255, 255))):
        text, font = f"{metres:.1f} m", cv2.FONT_HERSHEY_SIMPLEX
        (length, _), _ = cv2.getTextSize(text, font, 0.9, 2)
        corner = (6 + side * (width - 12 - length), KEY_HEIGHT - 7)
        cv2.putText(key, text, corner, font, 0.9, ink, 2, cv2.LINE_AA)
    return key


def _fitted(image: NDArray, interpolation: int | None = None) -> NDArray:
    scale = LONGER_SIDE / max(image.shape[:2])
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    if interpolation is None:
        interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return cv2.resize(image, size, interpolation=interpolation)


def _marked(image: NDArray[np.uint8], points: NDArray, groups: NDArray) -> NDArray[np.uint8]:
    """A few points are discs. A dense grid of them tints the image."""
    height, width = image.shape[:2]
    spacing = math.sqrt(height * width / len(points))
    dense = spacing < 2 * LARGEST_MARK
    radius = math.ceil(0.75 * spacing) if dense else LARGEST_MARK
    palette = [tuple(bytes.fromhex(colour[1:])) for colour in COLOURS]
    marked, centres = image.copy(), (points * (width, height)).astype(int).tolist()
    for centre, group in zip(centres, groups.astype(int).tolist(), strict=True):
        if not dense:
            cv2.circle(marked, centre, radius + 2, (255, 255, 255), -1, cv2.LINE_AA)
        cv2.circle(marked, centre, radius, palette[group % len(palette)], -1, cv2.LINE_AA)
    return cv2.addWeighted(marked, 0.45, image, 0.55, 0) if dense else marked


def _jpeg(rgb: NDArray[np.uint8]) -> str:
    _, content = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])
    return data_address("jpeg", content.tobytes())
