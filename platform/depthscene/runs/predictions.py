"""A model's scores for labelled frames, and the figures that follow from them."""

import json
from dataclasses import asdict, dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from depthscene.data.dataset import Dataset
from depthscene.data.leaks import group_notices
from depthscene.numerics.intervals import Intervals, intervals_of_mean
from depthscene.numerics.metrics import accuracies, class_accuracies, confusion_matrix, log_softmax
from depthscene.results import Evaluation, Rejection
from depthscene.storage import Location
from depthscene.tables import read_table, write_table


@dataclass(frozen=True)
class Predictions:
    classes: tuple[str, ...]
    """The model's. `labels` and the columns of `scores` follow them."""
    data: str
    fingerprint: str
    rows: NDArray[np.int64]
    names: list[str]
    groups: list[str]
    labels: NDArray[np.int64]
    scores: NDArray[np.float32]
    notices: list[str] = field(default_factory=list)
    seen_in_training: int = 0
    unknown: Rejection | None = None

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        rows: NDArray[np.int64],
        scores: NDArray[np.float32],
        classes: tuple[str, ...],
    ) -> "Predictions":
        index = dataset.index.take(rows)
        names, groups = index["name"].to_pylist(), index["group"].to_pylist()
        labels = _labels_among(classes, dataset, rows)
        source = str(dataset.location), dataset.fingerprint
        return cls(classes, *source, rows, names, groups, labels, scores, group_notices(dataset))

    @property
    def predicted(self) -> NDArray[np.int64]:
        return self.scores.argmax(1)

    @property
    def probabilities(self) -> NDArray[np.floating]:
        return np.exp(log_softmax(self.scores))

    def evaluation(self, *, intervals: bool = True) -> Evaluation:
        """Without `intervals` it is much quicker."""
        spread = Intervals(len(set(self.groups)))
        if intervals and self.groups:
            spread = intervals_of_mean(self.predicted == self.labels, self.labels, self.groups)
        confusion = confusion_matrix(self.labels, self.predicted, len(self.classes))
        overall = accuracies(confusion)
        return Evaluation(
            count=len(self.labels),
            mean_class_accuracy=overall["mean_class_accuracy"],
            overall_accuracy=overall["overall_accuracy"],
            per_class={
                name: float(accuracy)
                for name, accuracy in zip(self.classes, class_accuracies(confusion), strict=True)
                if not np.isnan(accuracy)
            },
            classes=list(self.classes),
            confusion=confusion.tolist(),
            groups=spread.groups,
            interval=spread.mean_class,
            overall_interval=spread.overall,
            seen_in_training=self.seen_in_training,
            notices=self.notices,
            unknown=self.unknown,
        )

    def save(self, file: Location) -> None:
        kept = ("classes", "data", "fingerprint", "notices", "seen_in_training")
        header = {name: getattr(self, name) for name in kept}
        header["unknown"] = self.unknown and asdict(self.unknown)
        columns = {"row": self.rows, "name": self.names, "group": self.groups, "label": self.labels}
        scores = pa.FixedSizeListArray.from_arrays(self.scores.ravel(), len(self.classes))
        table = pa.table(columns | {"scores": scores}, metadata={"depthscene": json.dumps(header)})
        write_table(table, file)

    @classmethod
    def load(cls, file: Location) -> "Predictions":
        table = read_table(file)
        header = json.loads(table.schema.metadata[b"depthscene"])
        return cls(
            tuple(header["classes"]),
            header["data"],
            header["fingerprint"],
            table["row"].to_numpy(),
            table["name"].to_pylist(),
            table["group"].to_pylist(),
            table["label"].to_numpy(),
            table["scores"].combine_chunks().flatten().to_numpy().reshape(len(table), -1),
            header.get("notices", []),
            header.get("seen_in_training", 0),
            Rejection(**header["unknown"]) if header.get("unknown") else None,
        )


def _labels_among(
    classes: tuple[str, ...], dataset: Dataset, rows: NDArray[np.int64]
) -> NDArray[np.int64]:
    """The rows' labels as indices into a model's classes, which are matched by name."""
    labels = dataset.index["label"].to_numpy()[rows]
    places = {name: place for place, name in enumerate(classes)}
    return np.array([places.get(name, -1) for name in dataset.classes])[labels]
