"""The base of every group of settings, and their dotted paths."""

import os
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict

WHOLE_MAPPINGS = {"search.space", "method.descriptions"}


class Settings(BaseModel):
    """Frozen and strict about names. A field's docstring is its description in the manual."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as dotted paths."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        path = f"{prefix}{key}"
        if isinstance(value, Mapping) and path not in WHOLE_MAPPINGS:
            flat |= flatten(value, f"{path}.")
        else:
            flat[path] = os.fspath(value) if isinstance(value, os.PathLike) else value
    return flat
