"""Settles each frame's depth unit and intrinsics, from its source and the user's options."""

from depthscene.data.decoding.camera import Calibration
from depthscene.data.decoding.depth import DepthUnit, parse_depth_unit
from depthscene.data.recordings.bags.bag import Bag
from depthscene.data.sources.base import Listing
from depthscene.errors import UserError
from depthscene.frames import Intrinsics


def settle_unit(listing: Listing, declared: DepthUnit | None) -> float | None:
    """Returns the units per metre that all new depth shares, if there is one such."""
    units = None if declared is None else parse_depth_unit(declared)
    entries = [entry for entry in listing.entries if entry.depth]
    if not entries and units is not None and listing.ignored_depth and not listing.mistakes:
        listing.mistakes.append(
            f"--depth-unit was given, but {listing.ignored_depth[0]} is not read as depth. "
            "If it holds the sensor's own values, name it `depth` and save it as 16-bit PNG, "
            "TIFF or .npy. Otherwise leave --depth-unit out, to use colour alone."
        )
    elif not entries and units is not None:
        listing.notices.append("--depth-unit was given, but the source has no depth files.")

    # The option is for depth that has no unit. Only where none lacks one does it overrule ROS's.
    lacking = [entry for entry in entries if entry.units_per_metre is None]
    usual = [entry for entry in entries if entry.recording and not entry.recording.unit_is_stated]
    for entry in lacking or (usual if units else ()):
        entry.units_per_metre = units or parse_depth_unit(None)
    others = [entry for entry in entries if units not in (None, entry.units_per_metre)]
    if others and not lacking and not others[0].recording:
        raise UserError(
            f"This format has {others[0].units_per_metre:g} depth units per metre, "
            f"not {units:g}. Leave --depth-unit out."
        )
    if others:
        listing.notices.append(
            f"{others[0].name} and its like keep their own {others[0].units_per_metre:g} depth "
            "units per metre, despite --depth-unit."
        )
    used = {entry.units_per_metre for entry in entries}
    return used.pop() if len(used) == 1 else None


def check_rotation(listing: Listing, degrees: int) -> None:
    """A data set's frames are copied as they are stored."""
    if degrees % 360 and (stored := sum(bool(entry.stored) for entry in listing.entries)):
        if stored == len(listing.entries):
            raise UserError("--rotate does not turn a data set. Ingest its own sources with it.")
        listing.notices.append(f"{stored:,} stored frames are not turned, despite --rotate.")


def settle_intrinsics(listing: Listing, camera: Intrinsics | None) -> None:
    """The option is for frames with no camera. Only if all have one does it overrule files."""
    if camera is None:
        return
    entries = listing.entries
    lacking = [entry for entry in entries if entry.intrinsics is None and not entry.stored]
    filed = [
        entry
        for entry in entries
        if isinstance(entry.intrinsics, Calibration) and not isinstance(entry.recording, Bag)
    ]
    if filed and not lacking:
        listing.notices.append("--intrinsics is used in place of the camera files.")
    if own := len(entries) - len(lacking or filed):
        what = "frames or recordings" if any(entry.recording for entry in entries) else "frames"
        listing.notices.append(f"{own:,} {what} keep their own intrinsics, despite --intrinsics.")
    for entry in lacking or filed:
        entry.intrinsics = camera
