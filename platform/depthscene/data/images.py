"""Frames from raw files or arrays: the same steps and checks for ingest, predict and serve."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from depthscene.data.camera import TURNS, IntrinsicsLike, check_camera, parse_intrinsics
from depthscene.data.colour import decode_colour
from depthscene.data.depth import (
    FRAME_MEDIAN_METRES,
    DepthMap,
    DepthUnit,
    check_scale,
    decode_depth,
    depth_from_array,
    parse_depth_unit,
    registered,
)
from depthscene.data.files import UPRIGHT, BadFileError, File, check_size, naming, read_content
from depthscene.frames import Frame, Intrinsics

COLOUR, DEPTH = "The colour image", "The depth map"


def read_frame(
    rgb: File,
    depth: File | None = None,
    *,
    depth_unit: DepthUnit | None = None,
    intrinsics: IntrinsicsLike | None = None,
) -> Frame:
    """Decode a pair, given as paths or as the files' content. Raises UserError at any fault."""
    with naming(rgb, COLOUR):
        pixels, orientation = decode_colour(read_content(rgb))
        camera = upright_camera(parse_intrinsics(intrinsics), pixels.shape[:2], orientation)
    if depth is None:
        return Frame(pixels, None, camera)
    with naming(depth, DEPTH):
        decoded = decode_depth(read_content(depth), parse_depth_unit(depth_unit))
        return Frame(pixels, paired_depth(decoded, pixels.shape[:2], orientation).metres, camera)


def read_depth(source: File, depth_unit: DepthUnit | None) -> NDArray[np.float32]:
    """A depth map alone, in metres, with 0 at holes."""
    with naming(source, DEPTH):
        depth = decode_depth(read_content(source), parse_depth_unit(depth_unit))
        check_scale(depth.median, depth.units_per_metre, FRAME_MEDIAN_METRES)
    return depth.metres


def frame_from_arrays(
    rgb: NDArray[Any],
    depth: NDArray[Any] | None = None,
    *,
    depth_unit: DepthUnit | None = None,
    intrinsics: IntrinsicsLike | None = None,
) -> Frame:
    """As `read_frame`, for 8-bit grey, RGB or RGBA pixels and a depth array."""
    with naming(None, COLOUR):
        pixels = np.atleast_3d(rgb)
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4):
            raise BadFileError(
                f"is {pixels.dtype} of shape {np.shape(rgb)}. Give uint8, height x width x 3."
            )
        check_size(*pixels.shape[:2])
        pixels = pixels.repeat(3, 2) if pixels.shape[2] == 1 else pixels[..., :3].copy()
        camera = upright_camera(parse_intrinsics(intrinsics), pixels.shape[:2], UPRIGHT)
    if depth is None:
        return Frame(pixels, None, camera)
    with naming(None, DEPTH):
        decoded = depth_from_array(np.asarray(depth), parse_depth_unit(depth_unit))
        return Frame(pixels, paired_depth(decoded, pixels.shape[:2], UPRIGHT).metres, camera)


def upright_camera(
    stored: Intrinsics | None, shape: tuple[int, int], orientation: int
) -> Intrinsics:
    """The camera of the upright image of this shape, from that of its pixels as they are stored."""
    if stored is None:
        return Intrinsics.assumed(*shape)
    turn = TURNS[orientation]
    check_camera(stored, *turn.shape(shape))
    return turn.camera(stored, shape)


def paired_depth(depth: DepthMap, colour_shape: tuple[int, int], orientation: int) -> DepthMap:
    depth = registered(depth, colour_shape, orientation)
    check_scale(depth.median, depth.units_per_metre, FRAME_MEDIAN_METRES)
    return depth
