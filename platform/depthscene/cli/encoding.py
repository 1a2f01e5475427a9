"""The `encode` command."""

from depthscene.api import encoding
from depthscene.cli.output import AsJson, show


def encode(
    depth: str,
    out: str,
    /,
    *,
    depth_unit: str | None = None,
    intrinsics: str | None = None,
    overwrite: bool = False,
    as_json: AsJson = False,
) -> None:
    """Turn depth into HHA pictures: disparity, height and angle with gravity.

    Parameters
    ----------
    depth
        A 16-bit PNG, TIFF or .npy file, or a folder of them.
    out
        A .png file or a folder.
    depth_unit
        mm, cm, m or a number of units per metre.
    intrinsics
        fx,fy,cx,cy at the depth's size, or at the colour images' if the folder holds those too.
    overwrite
        Replace pictures that exist.
    """
    result = encoding.encode(
        depth, out, depth_unit=depth_unit, intrinsics=intrinsics, overwrite=overwrite
    )
    show(result, as_json, lambda _: print(f"Encoded {result.count} depth map(s) to {out}"))
