"""The methods, by the name that `method.name` gives."""

from typing import Any

from depthscene import plugins
from depthscene.contracts import Method
from depthscene.errors import UserError
from depthscene.methods.acm import Acm
from depthscene.methods.dmp import Dmp

METHODS: dict[str, type[Method]] = {"acm": Acm, "dmp": Dmp}


def upgraded(settings: dict[str, Any]) -> dict[str, Any]:
    """A method's settings as version 1 of runs and bundles stored them, with the same meaning."""
    return settings | (
        {"hha_floor": "lowest", "embedding": False} if settings["name"] == "acm" else {}
    )


def method_class(name: Any) -> type[Method]:
    if isinstance(name, str) and name in METHODS:
        return METHODS[name]
    installed = plugins.installed_methods()
    if not plugins.is_reference(reference := installed.get(str(name), name)):
        known = ", ".join([*METHODS, *installed])
        raise UserError(f"method.name is {name!r}. Set it to {known} or package.module:Class.")
    if not (isinstance(found := plugins.load(reference), type) and issubclass(found, Method)):
        raise UserError(f"method.name: {reference} is no subclass of depthscene.contracts.Method.")
    return found
