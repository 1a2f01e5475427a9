"""The commands. Each takes its options and its help from the function of the same name."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, get_args

import cyclopts

import depthscene
from depthscene.cli.auditing import print_audit
from depthscene.cli.comparing import print_comparison
from depthscene.cli.datasets import print_summary
from depthscene.cli.housekeeping import print_cleaned, print_runs
from depthscene.cli.output import print_table
from depthscene.cli.predicting import print_csv, print_predictions
from depthscene.cli.searching import print_tuning
from depthscene.cli.training import print_evaluation, print_training
from depthscene.errors import UserError

Printer = Callable[[Any], None]


def train(recipe: str, *settings: str) -> Any:
    """Train a recipe on a data set.

    Parameters
    ----------
    recipe
        acm-text, acm-best, acm-fast, acm-frozen, acm, acm-paper, acm-tiny, dmp, dmp-paper, or a
        YAML file.
    settings
        data=DATASET, and any others as key=value, such as method.epochs=5. With no data, acm-text
        works from names alone: classes='[kitchen, corridor, office]'.
    """
    return depthscene.train(recipe, settings=_parsed(settings))


def tune(recipe: str, *settings: str) -> Any:
    """Search a recipe's settings on validation data, and fit the best.

    Parameters
    ----------
    recipe
        A shipped recipe or a YAML file, as for train.
    settings
        data=DATASET, and any others as key=value, such as search.trials=40 or
        search.space='{method.depth_clusters: [1,2,4,8]}'.
    """
    return depthscene.tune(recipe, settings=_parsed(settings))


def resume(run: str, *settings: str, workers: int | None = None) -> Any:
    """Continue an interrupted training run or search.

    Parameters
    ----------
    run
        A run's folder, name or MLflow run id.
    settings
        Where to go on, as key=value: scaling.*, checkpoints.*, or data if it has moved.
    workers
        Short for scaling.workers=N.
    """
    short = () if workers is None else (f"scaling.workers={workers}",)
    return depthscene.resume(run, _parsed(settings + short))


def _parsed(words: tuple[str, ...]) -> dict[str, Any]:
    from depthscene.config import parse_overrides

    return parse_overrides(words)


def _print_demo(result: Any) -> None:
    print_evaluation(result.test)
    print(f"Data set:  {result.dataset}\nReport:    {result.run}/report.html")
    print(f"Search:    {result.search}/report.html\nMLflow:    depthscene ui")


def _print_export(result: Any) -> None:
    print_table(["input", "type"], result.inputs.items())
    if check := result.validation:
        print(
            f"On {check.frames} validation frames the file is right on {check.file_accuracy:.1%} "
            f"and the bundle on {check.bundle_accuracy:.1%}, with {check.same_labels:.1%} of their "
            f"labels the same. The file calls {check.file_unknown:.1%} unknown, and the bundle "
            f"{check.bundle_unknown:.1%}."
        )
    print(f"Wrote {result.path}")
    if result.registered:
        print(f"Registered as {result.registered}")


def _print_embedded(result: Any) -> None:
    print(f"Wrote {result.width:,} features for each of {result.count:,} frame(s) to {result.path}")


def _print_json(result: Any) -> None:
    # JSON has no NaN, which stands for a figure with no frames to rest on.
    print(
        json.dumps(
            json.loads(json.dumps(asdict(result), default=str), parse_constant=lambda _: None)
        )
    )


def _printers(for_people: Printer) -> dict[str, Printer]:
    return {"": for_people, "json": _print_json}


def _until_ctrl_c(message: str) -> dict[str, Printer]:
    def wait(server: Any, line: str) -> None:
        with server, suppress(KeyboardInterrupt):
            print(line, flush=True)
            if server.is_ours:
                threading.Event().wait()

    return {
        "": lambda server: wait(server, message.format(server.url)),
        "json": lambda server: wait(server, json.dumps({"url": server.url})),
    }


PRINTERS: dict[Callable, dict[str, Printer]] = {
    depthscene.demo: _printers(_print_demo),
    depthscene.ingest: _printers(print_summary),
    depthscene.inspect: _printers(print_summary),
    train: _printers(print_training),
    tune: _printers(print_tuning),
    resume: _printers(print_training),
    depthscene.evaluate: _printers(print_evaluation),
    depthscene.compare: _printers(print_comparison),
    depthscene.audit: _printers(print_audit),
    depthscene.predict: _printers(print_predictions) | {"csv": print_csv},
    depthscene.embed: _printers(_print_embedded),
    depthscene.encode: _printers(lambda result: print(f"Encoded {result.count} depth map(s)")),
    depthscene.export: _printers(_print_export),
    depthscene.serve: _until_ctrl_c(
        "Serving at {0}/predict. The API is described at {0}/openapi.json"
    ),
    depthscene.ui: _until_ctrl_c("MLflow's UI is at {}"),
    depthscene.runs: _printers(print_runs),
    depthscene.clean: _printers(print_cleaned),
}
"""For each verb, how its result is printed by default and under each flag."""


def command(verb: Callable, printers: dict[str, Printer]) -> Callable:
    flags = list(filter(None, printers))

    @wraps(verb)
    def run(*arguments: Any, **options: Any) -> None:
        if len(chosen := [flag for flag in flags if options.pop(flag, False)]) > 1:
            raise UserError(f"Choose one of --{' and --'.join(chosen)}.")
        printers["".join(chosen)](verb(*arguments, **options))

    parameters = list(map(_typed_in_words, signature(verb).parameters.values()))
    if verb is depthscene.ingest:  # these two are Python's names for its positional arguments
        parameters = [each for each in parameters if each.name not in ("source", "dataset")]
    for flag in flags:
        switch = Annotated[bool, cyclopts.Parameter(help=f"Print {flag.upper()}.")]
        parameters.append(Parameter(flag, Parameter.KEYWORD_ONLY, default=False, annotation=switch))
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _typed_in_words(parameter: Parameter) -> Parameter:
    """What Python may give as a path, an array or numbers, a command line gives as text."""
    if isinstance(parameter.annotation, str) or str in get_args(parameter.annotation):
        parameter = parameter.replace(annotation=str | None if parameter.default is None else str)
    if parameter.kind == Parameter.POSITIONAL_OR_KEYWORD and parameter.default is Parameter.empty:
        parameter = parameter.replace(kind=Parameter.POSITIONAL_ONLY)
    return parameter
