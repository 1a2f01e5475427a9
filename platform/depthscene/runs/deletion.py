"""What `clean` may delete. Each check raises UserError, or gives the bytes that would go."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from depthscene.data import schema
from depthscene.errors import UserError
from depthscene.runs.folder import DAMAGED, RECORD, Run, place_of_init, runs_at_home
from depthscene.runs.lock import live_drivers
from depthscene.settings import flatten
from depthscene.storage import Location, NewerFormat, home
from depthscene.trees import file_sizes, is_link, resolved


def check_run(run: Run, going: Iterable[Run]) -> int:
    """`going` are all the runs that are to be deleted."""
    for folder in (run.folder, run.drivers):
        if is_link(folder):
            raise _refusal(f"{folder} is a symbolic link, and clean follows none.")
    real, runs = resolved(run.folder), resolved(home()) / "runs"
    if real.parent != runs or real.name in (".", ".."):
        raise _refusal(f"{run.name} lies at {real}, and clean takes only runs directly in {runs}.")
    try:
        run.record()
    except NewerFormat as error:  # this release cannot tell whether it is running
        raise _refusal(str(error)) from None
    except DAMAGED:
        pass  # a damaged run is one to delete
    sizes = file_sizes(real)
    if _is_active(real, sizes):
        raise _refusal(f"{run.name} is running. Stop it, or wait until it ends.")
    gone = {resolved(each.folder) for each in going}
    for other in runs_at_home():
        if resolved(other.folder) not in gone and _needs(other, real):
            raise _refusal(
                f"{other.name} has not finished, and needs files of {run.name}. Finish it, or "
                "clean it too."
            )
    return _bytes_without_data(real, sizes)


def check_cache(cache: Location) -> int:
    if is_link(cache) or is_link(cache.parent):
        raise _refusal(f"A symbolic link leads the cache to {resolved(cache)}. Clean follows none.")
    for run in runs_at_home():
        if _is_active(run.folder, file_sizes(run.folder)):
            raise _refusal(f"{run.name} is running, and uses the cache. Wait until it ends.")
    return _bytes_without_data(cache, file_sizes(cache))


def _is_active(folder: Location, files: Iterable[Path]) -> bool:
    """Whether the run is, or a run inside it, such as one of its repeats."""
    inner = (file.parent for file in files if file.name == RECORD and file.parent.name)
    return Run(folder).is_active() or any(
        live_drivers(Run(folder / str(path)).drivers) for path in inner
    )


def _needs(run: Run, folder: Location) -> bool:
    """Whether a run that may yet go on has a setting, such as its weights, inside the folder."""
    with suppress(*DAMAGED):
        record = run.record()
        texts = [each for each in flatten(record.settings).values() if isinstance(each, str)]
        texts += [str(place_of_init(init))] if (init := record.settings.get("init")) else []
        places = (resolved(Location(text)) for text in texts if text.startswith(("/", "s3://")))
        inside = any(f"{place}/".startswith(f"{folder}/") for place in places)
        return inside and (record.status != "finished" or run.is_active())
    return False


def _bytes_without_data(folder: Location, sizes: dict[Path, int]) -> int:
    for file in sizes:
        # An ingest that is under way has written frames, and no header yet.
        if file.name == schema.HEADER or schema.FOLDER_NAME.fullmatch(file.parent.name):
            raise _refusal(f"{folder} holds a data set, with {file}. Move that out first.")
    return sum(sizes.values())


def _refusal(cause: str) -> UserError:
    return UserError(f"{cause} Nothing was deleted.")
