"""How an audit is printed."""

from typing import TYPE_CHECKING

from depthscene.cli.output import print_table

if TYPE_CHECKING:
    from depthscene.runs.audit import Audit

MOST_PRINTED = 10


def print_audit(result: "Audit") -> None:
    disputed = result.disputed
    print(f"{len(disputed):,} of {len(result.suspects):,} training labels are disputed.")
    if worst := disputed[:MOST_PRINTED]:
        rows = ([each.rgb, each.label, each.suggested, f"{each.score:.4f}"] for each in worst)
        print_table(["most doubtful", "label", "suggested", "score"], rows)
    print(f"{len(result.duplicates):,} set(s) of near copies have different labels.")
    print(f"Pictures:  {result.page}\nRanking:   {result.csv}")
