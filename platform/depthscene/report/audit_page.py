"""An audit as a CSV of every ranked frame, and a page with pictures of the worst."""

import io
from collections.abc import Iterator

import numpy as np

from depthscene.data.dataset import Dataset
from depthscene.report.page import write_page
from depthscene.report.pictures import colour_picture
from depthscene.runs.audit import Audit, Copy
from depthscene.spreadsheets import write_csv
from depthscene.storage import Location

MOST_SUSPECTS, MOST_SETS, MOST_COPIES = 100, 30, 4


def write_audit(audit: Audit, run: str, dataset: Dataset) -> None:
    _write_table(audit)
    suspects = audit.disputed[:MOST_SUSPECTS]
    sets = [(len(copies), _each_label_first(copies)) for copies in audit.duplicates[:MOST_SETS]]
    rows = [each.row for each in suspects] + [each.row for _, shown in sets for each in shown]
    content = {"suspects": suspects, "sets": sets, "pictures": dict(_pictures(dataset, rows))}
    title = f"Labels to check in {dataset.location.name}"
    write_page(Location(audit.page), "audit.html", title=title, run=run, audit=audit, **content)


def _pictures(dataset: Dataset, rows: list[int]) -> Iterator[tuple[int, str]]:
    """A shard at a time, so that each is read once and few whole frames are in memory."""
    shards = dataset.index["shard"].to_numpy()[rows]
    for shard in np.unique(shards):
        own = np.array(rows)[shards == shard].tolist()
        for row, frame in zip(own, dataset.read_rows(own), strict=True):
            yield row, colour_picture(frame.rgb)


def _write_table(audit: Audit) -> None:
    """Near copies that are not ranked, such as test frames, follow the ranked frames."""
    sets = {each.row: number for number, own in enumerate(audit.duplicates, 1) for each in own}
    rows: list[list[object]] = [
        ["rgb", "label", "suggested", "score", "group", "split", "duplicate_set"]
    ]
    rows += (
        [
            each.rgb,
            each.label,
            each.suggested,
            each.score,
            each.group,
            "train",
            sets.pop(each.row, ""),
        ]
        for each in audit.suspects
    )
    unranked = (each for copies in audit.duplicates for each in copies if each.row in sets)
    rows += ([each.rgb, each.label, "", "", "", each.split, sets[each.row]] for each in unranked)
    write_csv(text := io.StringIO(), rows)
    Location(audit.csv).write_bytes(text.getvalue().encode(errors="replace"))


def _each_label_first(copies: list[Copy]) -> list[Copy]:
    """The few that are shown must show the disagreement."""
    one_of_each = {each.label: each for each in copies}.values()
    return list(dict.fromkeys([*one_of_each, *copies]))[:MOST_COPIES]
