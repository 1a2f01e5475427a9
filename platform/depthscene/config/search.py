"""The settings of a search."""

from typing import Any

from pydantic import PositiveInt

from depthscene.settings import Settings


class Search(Settings):
    trials: PositiveInt = 20
    """How many settings to try."""
    space: dict[str, Any] | None = None
    """Dotted path to a list of choices or a range. Unset: the method's own space."""
