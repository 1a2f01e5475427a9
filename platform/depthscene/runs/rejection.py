"""How well a model tells rooms of its own classes from others."""

import re

import numpy as np
from numpy.typing import NDArray

from depthscene.errors import UserError
from depthscene.results import Rejection


def are_known(names: NDArray[np.str_], classes: tuple[str, ...]) -> NDArray[np.bool_]:
    """Whether each frame's class is one of the model's, which are matched by name."""
    spelled = {_letters(name): name for name in classes}
    for name in sorted(set(names.tolist()) - set(classes)):
        if own := spelled.get(_letters(name)):
            raise UserError(
                f"The data set has the class {name!r} and the model has {own!r}. "
                "If they are one class, spell them alike. If not, rename the data set's."
            )
    return np.isin(names, classes)


def rejection_of(
    novelty: NDArray[np.floating], names: NDArray[np.str_], known: NDArray[np.bool_]
) -> Rejection:
    unknown = novelty > 0
    return Rejection(
        false_alarms=float(unknown[known].mean()) if known.any() else None,
        count=int((~known).sum()),
        caught=None if known.all() else float(unknown[~known].mean()),
        per_class={n: float(unknown[names == n].mean()) for n in np.unique(names[~known]).tolist()},
        auroc=auroc(novelty[~known], novelty[known]) if 0 < known.sum() < len(known) else None,
    )


def auroc(higher: NDArray[np.floating], lower: NDArray[np.floating]) -> float:
    """The chance that one of `higher` exceeds one of `lower`. A tie counts half."""
    rising = np.sort(lower)
    beaten = rising.searchsorted(higher, "left") + rising.searchsorted(higher, "right")
    return float(beaten.mean() / 2 / len(lower))


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()
