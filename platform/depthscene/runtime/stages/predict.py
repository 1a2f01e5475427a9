"""Classifies frames on disk: in this process or, where there are very many, as a Ray Data stage."""

import logging
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from depthscene.data.ingest.task_frames import frames_of
from depthscene.data.ingest.tasks import Part, tasks_for, unpaired_notices
from depthscene.data.recordings.base import Shot
from depthscene.data.sources.base import Entry
from depthscene.errors import UserError
from depthscene.inference.bundle import FRAMES_AT_ONCE, Bundle
from depthscene.inference.classifier import Classifier, Reading, Sensor
from depthscene.inference.prediction import Prediction, Stretch
from depthscene.inference.smoothing import Smoother, stretches_of
from depthscene.numerics.devices import local_device
from depthscene.runtime.stages.execution import Stage
from depthscene.storage import Location

log = logging.getLogger(__name__)

MOST_WITHOUT_RAY = 2000


@dataclass
class _Classified:
    places: list[tuple[int, float | None]] = field(default_factory=list)
    """Each frame's part, by its position, and its time."""
    predictions: list[Prediction] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    unpaired: int = 0


def predict_entries(
    bundle: Location,
    entries: list[Entry],
    reads: list[Location],
    every: float,
    rotate: int,
    device: str,
    workers: int | None,
) -> tuple[list[Prediction], list[Stretch]]:
    tasks = tasks_for(entries, every, FRAMES_AT_ONCE)
    make_worker = partial(_task_classifier, bundle, rotate, device)
    if len(tasks) == 1 and not workers:
        results = [make_worker()(pickle.dumps(tasks[0]))]
    else:
        stage = stage_for("Classifying", bundle, entries, reads, device, workers)
        results = stage.map(make_worker, list(map(pickle.dumps, tasks)))
    notices = unpaired_notices(entries, sum(result.unpaired for result in results))
    for notice in dict.fromkeys([*(line for each in results for line in each.notices), *notices]):
        log.warning(notice)

    entry_at = {part.position: id(part.entry) for task in tasks for part in task}
    found = defaultdict(list)
    for result in results:
        for (position, time), prediction in zip(result.places, result.predictions, strict=True):
            found[entry_at[position]].append((prediction, time or 0.0))
    predictions: list[Prediction] = []
    stretches: list[Stretch] = []
    for entry in entries:
        if not (own := found[id(entry)]):
            raise UserError(entry.lack_of_frames())
        if entry.recording:
            smoother = Smoother()
            predictions += (timed := [smoother(*each) for each in own])
            stretches += stretches_of(entry.name, timed)
        else:
            predictions.append(own[0][0])
    return predictions, stretches


def stage_for(
    title: str,
    bundle: Location,
    entries: list[Entry],
    reads: list[Location],
    device: str,
    workers: int | None,
) -> Stage:
    frames = sum(entry.recording.frames if entry.recording else 1 for entry in entries)
    workers = 0 if workers is None and frames <= MOST_WITHOUT_RAY else workers
    return Stage(title, workers, device != "cpu", 2, [bundle, *reads])


def _task_classifier(folder: Location, rotate: int, device: str) -> Callable[[bytes], _Classified]:
    classifier = Classifier(Bundle.load(folder, local_device(device)), Sensor(), quiet=True)

    def classify(task: bytes) -> _Classified:
        parts: list[Part] = pickle.loads(task)
        result = _Classified(notices=classifier.notices)
        unpaired: list[Shot] = []

        def readings() -> Iterator[Reading]:
            for each in frames_of(parts, rotate, unpaired):
                result.places.append((each.position, each.time))
                yield classifier.examine(each.frame, each.name, each.calibrated)

        result.predictions, result.unpaired = classifier.classify(readings()), len(unpaired)
        return result

    return classify
