"""Holds a verb's arguments to its annotations, so that a wrong type is a UserError."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import wraps
from inspect import Parameter, signature
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

from depthscene.errors import UserError

Verb = TypeVar("Verb", bound=Callable[..., Any])

CHECKED_AS_READ = ("intrinsics",)
"""It may be a file or an array too, and its reader explains every fault."""
NAMES: dict[Any, str] = {
    str: "a string",
    os.PathLike: "a path",
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    Mapping: "a dict",
    Sequence[str]: "a list of strings",
    Sequence[int]: "a list of whole numbers",
    NoneType: "None",
}


def type_checked(verb: Verb) -> Verb:
    """An annotation in quotes names types that are slow to import, and is left to the verb."""
    declared = signature(verb)

    @wraps(verb)
    def checked(*arguments: Any, **options: Any) -> Any:
        try:
            given = declared.bind(*arguments, **options).arguments
        except TypeError as error:
            known = ", ".join(declared.parameters) or "nothing"
            raise UserError(f"{verb.__name__}: {error}. It takes {known}.") from None
        for name, value in given.items():
            parameter = declared.parameters[name]
            kinds = [] if name in CHECKED_AS_READ else _kinds(parameter.annotation)
            for each in value if parameter.kind == Parameter.VAR_POSITIONAL else [value]:
                if kinds and not any(_fits(each, kind) for kind in kinds):
                    raise wrong_type(
                        verb.__name__, name, " or ".join(NAMES[k] for k in kinds), each
                    )
        return verb(*arguments, **options)

    checked.__module__ = "depthscene"  # where pickle will find it
    return cast(Verb, checked)


def wrong_type(verb: str, name: str, wanted: str, given: object) -> UserError:
    return UserError(f"{verb}: `{name}` takes {wanted}, and was given {type(given).__name__}.")


def _kinds(annotation: Any) -> list[Any]:
    """The keys of NAMES that it allows. None at all where it allows something else too."""
    parts = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    kinds = (part if part in NAMES else get_origin(part) for part in parts)
    known = [str if kind is Literal else kind for kind in kinds]
    return known if all(kind in NAMES for kind in known) else []


def _fits(value: Any, kind: Any) -> bool:
    """NumPy's numbers count as numbers, and True does not."""
    if kind in (int, float):
        return isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    if kind is bool:
        return type(value).__name__ == "bool"  # Python's or NumPy's
    if get_origin(kind) is Sequence:
        return isinstance(value, Collection) and all(_fits(v, *get_args(kind)) for v in value)
    return isinstance(value, kind)
