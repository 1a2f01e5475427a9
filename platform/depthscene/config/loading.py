"""Reads recipes and overrides. All of them are dotted paths until they are validated."""

import json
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

Recipe = str | os.PathLike[str] | Mapping[str, Any]

INLINE = "The recipe"
RECIPES = Path(__file__).with_name("recipes")
TEXT_SETTINGS = {"data", "name", "init"}
NO_DATA = "No data set is named. Add data=DATASET, the output of `depthscene ingest`."


def recipe_names() -> list[str]:
    return sorted(file.stem for file in RECIPES.glob("*.yaml"))


def recipe_text(recipe: Recipe) -> str:
    """As a command takes it: a name, a path, or a mapping as one line of YAML."""
    if not isinstance(recipe, Mapping):
        return os.fspath(recipe)
    return yaml.safe_dump(
        plain(recipe), default_flow_style=True, sort_keys=False, width=1e9
    ).strip()


def recipe_name(recipe: Recipe) -> str:
    """What a run that has no name is called after."""
    if _is_inline(text := recipe_text(recipe)):
        text = str(_parse_yaml(text, INLINE).get("extends") or "recipe")
    return Path(text).stem


def plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as YAML could have given them. In Python they may hold paths and NumPy's numbers."""

    def convert(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if hasattr(value, "tolist"):
            return value.tolist()
        if isinstance(value, Mapping | range):
            return dict(value) if isinstance(value, Mapping) else list(value)
        raise TypeError(f"a {type(value).__name__} is no text, number, list or dict")

    converted = {}
    for key, value in settings.items():
        try:
            converted[str(key)] = json.loads(json.dumps(value, default=convert))
        except (TypeError, ValueError) as error:
            raise UserError(f"The setting {key} cannot be used: {error}.") from None
    return converted


def load(recipe: Recipe, overrides: Mapping[str, Any] | Iterable[str] = ()) -> Experiment:
    """A recipe is a shipped name, a YAML file or a mapping. Overrides may be `key=value` words."""
    settings = overrides if isinstance(overrides, Mapping) else parse_overrides(overrides)
    return _validate(_read_recipe(recipe_text(recipe), Path(), ()) | flatten(settings))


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


def _is_inline(reference: str) -> bool:
    return reference.startswith("{") and reference.endswith("}")


def _read_recipe(reference: str, folder: Path, chain: tuple[Path, ...]) -> dict[str, Any]:
    if _is_inline(reference):
        return _extended(_parse_yaml(reference, INLINE), INLINE, folder, chain)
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
    return _extended(_parse_yaml(file.read_bytes(), file), file, file.parent, (*chain, file))


def _extended(
    content: Any, source: object, folder: Path, chain: tuple[Path, ...]
) -> dict[str, Any]:
    if not isinstance(content, dict):
        raise UserError(f"{source} must hold a mapping of settings, such as `extends: acm-frozen`.")
    base = content.pop("extends", None)
    return (_read_recipe(str(base), folder, chain) if base else {}) | flatten(content)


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
