"""Users' own methods and backbones, named as `package.module:name` or installed as entry points."""

import os
import pkgutil
import re
import sys
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from depthscene.errors import UserError

METHOD_GROUP, VARIABLE = "depthscene.methods", "DEPTHSCENE_PLUGINS"
SETTINGS = ("name", "backbone", "depth_backbone")
"""Those of a method that may name a plug-in."""

loaded: dict[str, Any] = {}
"""What this process's user has named. It is sent to Ray's workers with their work."""


def is_reference(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"[\w.]+:[\w.]+", name))


def installed_methods() -> dict[str, str]:
    return {point.name: point.value for point in entry_points(group=METHOD_GROUP)}


def load(reference: str) -> Any:
    if reference not in loaded:
        if (here := str(Path.cwd())) not in sys.path:  # as `python -m` would have it
            sys.path.append(here)
        try:
            loaded[reference] = pkgutil.resolve_name(reference)
        except (ImportError, AttributeError, ValueError) as error:
            raise UserError(f"The plug-in {reference} cannot be imported: {error}.") from None
    return loaded[reference]


def check_trusted(names: Iterable[object], stored: object) -> None:
    """Importing runs code, so a stored file's word is never enough."""
    for reference in {str(name) for name in names if is_reference(name)} - set(loaded):
        installed = (re.split("[.:]", value)[0] for value in installed_methods().values())
        allowed = [*installed, *re.findall(r"[\w.:]+", os.environ.get(VARIABLE, ""))]
        if not any(re.match(rf"{re.escape(each)}([.:]|$)", reference) for each in allowed):
            raise UserError(
                f"{stored} needs the plug-in {reference}. If you trust that code, name it: "
                f"{VARIABLE}={reference.partition(':')[0]}"
            )
