"""How the list of runs is printed, and what was deleted."""

from rich.filesize import decimal

from depthscene.api.housekeeping import Cleaned, Runs
from depthscene.cli.output import print_table


def print_runs(result: Runs) -> None:
    rows = [
        [
            run.name,
            run.status,
            "-" if run.score is None else f"{run.score:.1%}",
            run.started[:16].replace("T", " ") if run.started else "-",
            decimal(run.bytes),
        ]
        for run in result.runs
    ]
    if rows:
        print_table(["run", "status", "score", "started", "size"], rows)
        print("The score is mean-class accuracy in validation.")
    print(f"{len(rows)} run(s) in {result.home}. The cache takes {decimal(result.cache_bytes)}.")


def print_cleaned(result: Cleaned) -> None:
    for folder in result.deleted:
        print(f"Deleted {folder}")
    print(f"That was {decimal(result.bytes)}." if result.deleted else "Nothing was deleted.")
