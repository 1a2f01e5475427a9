"""How predictions are printed."""

import sys

from depthscene.api import predicting
from depthscene.cli.output import print_table
from depthscene.spreadsheets import write_csv


def print_predictions(result: predicting.Predicted) -> None:
    """A recording is shown by its stretches: --csv and --json have its frames."""
    rows = []
    for prediction in (each for each in result.predictions if not hasattr(each, "time")):
        likeliest = sorted(prediction.probabilities.items(), key=lambda item: -item[1])[:2]
        cells = [f"{name} {share:.1%}" for name, share in likeliest if prediction.sensors]
        cells = ["unknown", *cells][:2] if prediction.unknown else cells
        rows.append([prediction.rgb, "+".join(prediction.sensors) or "none", *cells])
    if rows:
        print_table(["image", "sensors", "label", "runner-up"], rows)
    if timed := len(result.predictions) - len(rows):
        stays = (
            [s.recording, "unknown" if s.unknown else s.label, f"{s.start:.1f}", f"{s.end:.1f}"]
            for s in result.stretches
        )
        print_table(["recording", "label", "from (s)", "to (s)"], stays)
        print(f"For the time and label of each of the {timed:,} frames, give --csv or --json.")


def print_csv(result: predicting.Predicted) -> None:
    classes = (f"p_{name}" for name in result.predictions[0].probabilities)
    timed = any(hasattr(each, "time") for each in result.predictions)
    more = ["time", "frame_label"] * timed
    write_csv(sys.stdout, [["rgb", "label", *classes, "unknown", "sensors", "notice", *more]])
    for each in result.predictions:
        names = (each.rgb or "", each.label)
        shares = (round(share, 6) for share in each.probabilities.values())
        remarks = (int(each.unknown), "+".join(each.sensors), each.notice or "")
        when = [getattr(each, "time", ""), getattr(each, "frame_label", each.label)]
        write_csv(sys.stdout, [[*names, *shares, *remarks, *when * timed]])
