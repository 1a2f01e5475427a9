"""Reads recipes and overrides. All of them are dotted paths until they are validated."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from depthscene.config.experiment import Experiment
from depthscene.errors import UserError, suggestion
from depthscene.methods import method_class
from depthscene.settings import flatten
from depthscene.storage import local_path

RECIPES = Path(__file__).with_name("recipes")
TEXT_SETTINGS = {"data", "name", "init"}
NO_DATA = "No data set is named. Add data=DATASET, the output of `depthscene ingest`."


def recipe_names() -> list[str]:
    return sorted(file.stem for file in RECIPES.glob("*.yaml"))


def load(
    recipe: str | os.PathLike[str], overrides: Mapping[str, Any] | Iterable[str] = ()
) -> Experiment:
    """`recipe` is a shipped name or a YAML file. Overrides are a mapping or `key=value` words."""
    settings = overrides if isinstance(overrides, Mapping) else parse_overrides(overrides)
    return _validate(_read_recipe(os.fspath(recipe), Path(), ()) | flatten(settings))


def with_settings(experiment: Experiment, settings: Mapping[str, Any]) -> Experiment:
    return _validate(flatten(experiment.model_dump(mode="json")) | flatten(settings))


def parse_overrides(words: Iterable[str]) -> dict[str, Any]:
    settings = {}
    for word in words:
        path, equals, text = word.partition("=")
        if not equals:
            raise UserError(f"{word!r} is not a setting. Write key=value, as in seed=1.")
        settings[path] = text if path in TEXT_SETTINGS else _parse_yaml(text, word)
    return settings


def fields(group: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every setting under a group, by dotted path."""
    for name, field in group.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from fields(type(field.default), f"{prefix}{name}.")
        elif name != "method" and not field.exclude:
            yield f"{prefix}{name}", field


def _parse_yaml(content: str | bytes, source: object) -> Any:
    try:
        return yaml.safe_load(content)
    except yaml.YAMLError as error:
        # Without the lines that quote the text, which may be cut in the middle of a secret.
        cause = " ".join(line.strip() for line in str(error).splitlines() if line[:4] != " " * 4)
        raise UserError(f"{source} is not valid YAML: {cause}") from None


def _read_recipe(reference: str, folder: Path, chain: tuple[Path, ...]) -> dict[str, Any]:
    shipped = reference in recipe_names()
    file = RECIPES / f"{reference}.yaml" if shipped else folder / local_path(reference, "A recipe")
    file = file.resolve()
    if not file.is_file():
        raise UserError(
            f"{reference!r} is neither a file nor a shipped recipe ({', '.join(recipe_names())}). "
            + suggestion(reference, recipe_names())
        )
    if file in chain:
        raise UserError(f"{file} extends itself.")
    content = _parse_yaml(file.read_bytes(), file)
    if not isinstance(content, dict):
        raise UserError(f"{file} must hold a mapping of settings, such as `extends: acm-frozen`.")
    base = content.pop("extends", None)
    return (_read_recipe(str(base), file.parent, (*chain, file)) if base else {}) | flatten(content)


def _validate(flat: Mapping[str, Any]) -> Experiment:
    method = method_class(flat.get("method.name"))
    known = dict([*fields(Experiment), *fields(method, "method.")])
    if unknown := [path for path in flat if path not in known]:
        raise UserError("\n".join(f"Unknown setting {p!r}. {_nearest(p, known)}" for p in unknown))
    if not (flat.get("data") or flat.get("classes")):
        raise UserError(NO_DATA)
    nested: dict[str, Any] = {}
    for path, value in flat.items():
        *groups, name = path.split(".")
        group = nested
        for key in groups:
            group = group.setdefault(key, {})
        group[name] = value
    try:
        return Experiment(**nested)
    except ValidationError as error:
        raise UserError("\n".join(_describe(problem) for problem in error.errors())) from None


def _nearest(path: str, known: Iterable[str]) -> str:
    """A setting written without its group is the commonest slip, so it is looked for first."""
    return suggestion(path, [name for name in known if name.endswith(f".{path}")] or known)


def _describe(problem: Mapping[str, Any]) -> str:
    path = ".".join(part for part in problem["loc"] if isinstance(part, str))
    value = "" if isinstance(problem["input"], dict) else f" is {problem['input']!r}"
    return f"{path}{value}: {problem['msg'].removeprefix('Value error, ')}."
