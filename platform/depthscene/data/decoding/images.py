"""Frames from raw files or arrays: the same steps and checks for ingest, predict and serve."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from depthscene.data.decoding.camera import (
    TURNS,
    Calibration,
    IntrinsicsLike,
    check_camera,
    parse_intrinsics,
    parse_rotation,
)
from depthscene.data.decoding.colour import decode_colour
from depthscene.data.decoding.depth import (
    DepthMap,
    DepthUnit,
    check_scale,
    depth_from_array,
    parse_depth_unit,
    read_depth_file,
    registered,
)
from depthscene.data.decoding.files import (
    UPRIGHT,
    BadFileError,
    File,
    check_size,
    naming,
    read_content,
)
from depthscene.frames import FRAME_MEDIAN_METRES, Frame, Intrinsics

COLOUR, DEPTH = "The colour image", "The depth map"
MOST_ELONGATED = 50

Limits = tuple[float, float]
"""Of a frame's median depth, in metres."""


def read_frame(
    rgb: File,
    depth: File | None = None,
    *,
    depth_unit: DepthUnit | None = None,
    intrinsics: IntrinsicsLike | None = None,
    limits: Limits = FRAME_MEDIAN_METRES,
) -> Frame:
    """Decode a pair, given as paths or as the files' content. Raises UserError at any fault."""
    return assembled_frame(
        lambda: decode_colour(read_content(rgb)),
        None if depth is None else lambda: read_depth_file(depth, parse_depth_unit(depth_unit)),
        parse_intrinsics(intrinsics),
        (rgb, depth),
        limits,
    )


def assembled_frame(
    colour: Callable[[], tuple[NDArray[np.uint8], int]],
    depth: Callable[[], DepthMap] | None,
    intrinsics: Intrinsics | None,
    files: tuple[File | None, File | None],
    limits: Limits,
) -> Frame:
    """`colour` gives upright pixels and their orientation. Faults are laid to `files`."""
    with naming(files[0], COLOUR):
        pixels, orientation = colour()
        camera = upright_camera(intrinsics, shape := pixels.shape[:2], orientation)
    if depth is None:
        return Frame(pixels, None, camera)
    with naming(files[1], DEPTH):
        return Frame(pixels, paired_depth(depth(), shape, orientation, limits).metres, camera)


def read_depth(source: File, depth_unit: DepthUnit | None) -> NDArray[np.float32]:
    """A depth map alone, in metres, with 0 at holes."""
    with naming(source, DEPTH):
        depth = read_depth_file(source, parse_depth_unit(depth_unit))
        return paired_depth(depth, depth.values.shape[:2], UPRIGHT).metres


def frame_from_arrays(
    rgb: NDArray[Any],
    depth: NDArray[Any] | None = None,
    *,
    depth_unit: DepthUnit | None = None,
    intrinsics: IntrinsicsLike | None = None,
    limits: Limits = FRAME_MEDIAN_METRES,
) -> Frame:
    """As `read_frame`, for 8-bit grey, RGB or RGBA pixels and a depth array."""

    def colour() -> tuple[NDArray[np.uint8], int]:
        pixels = np.atleast_3d(rgb)
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4):
            raise BadFileError(
                f"is {pixels.dtype} of shape {np.shape(rgb)}. Give uint8, height x width x 3."
            )
        check_size(*pixels.shape[:2])
        return pixels.repeat(3, 2) if pixels.shape[2] == 1 else pixels[..., :3].copy(), UPRIGHT

    def measured() -> DepthMap:
        return depth_from_array(np.asarray(depth), parse_depth_unit(depth_unit))

    camera = parse_intrinsics(intrinsics)
    return assembled_frame(
        colour, None if depth is None else measured, camera, (None, None), limits
    )


def upright_camera(
    stored: Intrinsics | None, shape: tuple[int, int], orientation: int
) -> Intrinsics:
    """The camera of the upright image of this shape, from that of its pixels as they are stored."""
    if max(shape) > MOST_ELONGATED * min(shape):
        raise BadFileError(f"is {shape[1]}x{shape[0]}: a strip, and not a view of a scene.")
    if stored is None:
        return Intrinsics.assumed(*shape)
    turn = TURNS[orientation]
    if isinstance(stored, Calibration):
        stored = stored.at(turn.shape(shape))
    check_camera(stored, *turn.shape(shape))
    return turn.camera(stored, shape)


def paired_depth(
    depth: DepthMap,
    colour_shape: tuple[int, int],
    orientation: int,
    limits: Limits = FRAME_MEDIAN_METRES,
) -> DepthMap:
    depth.check_byte_order()
    depth = registered(depth, colour_shape, orientation)
    check_scale(depth.median, depth.units_per_metre, limits)
    return depth


def rotated(frame: Frame, degrees: int) -> Frame:
    """The frame turned clockwise, with its camera."""
    turn = parse_rotation(degrees)
    rgb = np.ascontiguousarray(turn.pixels(frame.rgb))
    depth = None if frame.depth is None else np.ascontiguousarray(turn.pixels(frame.depth))
    return Frame(rgb, depth, turn.camera(frame.intrinsics, rgb.shape[:2]))
