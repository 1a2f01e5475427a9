"""The frames that a report shows: its worst mistakes, and where the model looks."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from pydantic import TypeAdapter, ValidationError
from safetensors.torch import load

from depthscene.data.dataset import Dataset
from depthscene.errors import UserError
from depthscene.frames import Frame
from depthscene.inference.bundle import Bundle
from depthscene.report.pictures import Drawn, colour_picture, depth_picture, drawn
from depthscene.runs.folder import Run
from depthscene.runs.predictions import Predictions

MOST_MISTAKES = 8
MOST_EXPLAINED = 4


@dataclass(frozen=True)
class Mistake:
    name: str
    label: str
    predicted: str
    confidence: float
    pictures: list[str]


@dataclass(frozen=True)
class Explanations:
    by_class: dict[str, list[Drawn]]
    over_training: list[dict[str, dict[int, Drawn]]]
    """For each watched frame: a panel's title, to that panel after each watched round."""


def confident_mistakes(predictions: Predictions) -> list[Mistake]:
    confidence, predicted = predictions.probabilities.max(1), predictions.predicted
    wrong = np.flatnonzero(predicted != predictions.labels)
    worst = wrong[np.argsort(-confidence[wrong], kind="stable")][:MOST_MISTAKES]
    frames = _frames(predictions, predictions.rows[worst].tolist())
    return [
        Mistake(
            predictions.names[index],
            predictions.classes[predictions.labels[index]],
            predictions.classes[predicted[index]],
            float(confidence[index]),
            _pictures(frames[place]) if frames else [],
        )
        for place, index in enumerate(worst)
    ]


def explanations(run: Run, validation: Predictions) -> Explanations | None:
    """They are drawn once and kept. None where the frames were gone by then."""
    stored = TypeAdapter(Explanations)
    with suppress(FileNotFoundError, ValidationError):
        return stored.validate_json(run.explanations.read_bytes())
    if drawn_now := _draw_explanations(run, validation):
        run.explanations.write_bytes(stored.dump_json(drawn_now))
    return drawn_now


def _draw_explanations(run: Run, validation: Predictions) -> Explanations | None:
    """The clearest frame of each of the commonest classes."""
    labels, probabilities = validation.labels, validation.probabilities
    present, counts = np.unique(labels, return_counts=True)
    commonest = present[np.argsort(-counts, kind="stable")][:MOST_EXPLAINED]
    clearest = [np.where(labels == c, probabilities[:, c], -1).argmax() for c in commonest]
    if not (frames := _frames(validation, validation.rows[clearest].tolist())):
        return None
    bundle = Bundle.load(run.bundle, torch.device("cpu"))
    by_class = {
        validation.classes[label]: list(map(drawn, bundle.explain(frame)[0]))
        for label, frame in zip(commonest, frames, strict=True)
    }
    return Explanations(by_class, _over_training(run, validation, bundle))


def _over_training(
    run: Run, validation: Predictions, bundle: Bundle
) -> list[dict[str, dict[int, Drawn]]]:
    files = [file for file in run.attention.children() if file.name.startswith("round-")]
    if len(files) < 2:
        return []
    rounds = [int(file.name.removeprefix("round-").partition(".")[0]) for file in files]
    saved = [load(file.read_bytes()) for file in files]
    if all(torch.equal(each[name], first) for each in saved for name, first in saved[0].items()):
        return []  # as on a frozen backbone
    # A run resumed on another number of workers may have watched other frames before.
    rows = sorted(set.intersection(*(set(each["row"].tolist()) for each in saved)))
    strips = []
    for row, frame in zip(rows, _frames(validation, rows), strict=False):
        attentions = [{k: v[each["row"] == row] for k, v in each.items()} for each in saved]
        strip: dict[str, dict[int, Drawn]] = {}
        for number, panels in zip(rounds, bundle.explain(frame, attentions), strict=True):
            for panel in panels:
                if panel.points is not None:
                    strip.setdefault(panel.title, {})[number] = drawn(panel)
        strips.append(strip)
    return [strip for strip in strips if strip]


def _frames(predictions: Predictions, rows: Sequence[int]) -> list[Frame]:
    """None at all where the data set has moved or changed, since rows would name other frames."""
    try:
        dataset = Dataset.open(predictions.data)
        return dataset.read_rows(rows) if dataset.fingerprint == predictions.fingerprint else []
    except (UserError, OSError):
        return []


def _pictures(frame: Frame) -> list[str]:
    depth = [] if frame.depth is None else [depth_picture(frame.depth)]
    return [colour_picture(frame.rgb), *depth]
