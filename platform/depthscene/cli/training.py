"""How the scores of a run are printed."""

from depthscene.cli.output import print_table
from depthscene.results import Evaluation, OverSeeds, Rejection, Training, UnderCondition

WIDEST_CONFUSION = 12


def print_training(result: Training) -> None:
    if result.validation:
        print("Validation, on training groups that the model had not seen:")
        print_evaluation(result.validation)
    print("Seconds:", ", ".join(f"{stage} {time:.1f}" for stage, time in result.seconds.items()))
    print(f"Run:     {result.run}\nReport:  {result.run}/report.html")


def print_evaluation(result: Evaluation) -> None:
    if result.count:
        _print_accuracy(result)
    if result.unknown:
        _print_rejection(result.unknown)
    if result.conditions:
        _print_conditions(result.conditions)
    if result.over_seeds:
        _print_seeds(result.over_seeds)


def _print_accuracy(result: Evaluation) -> None:
    """Each class's accuracy and, where it fits, its row of the confusion matrix."""
    columns = len(result.classes) if len(result.classes) <= WIDEST_CONFUSION else 0
    print_table(
        ["class", "accuracy", *(str(place + 1) for place in range(columns))],
        (
            [
                f"{place + 1} {name}",
                f"{result.per_class[name]:.1%}" if name in result.per_class else "-",
                *(count or "." for count in result.confusion[place][:columns]),
            ]
            for place, name in enumerate(result.classes)
        ),
    )
    spread = " (95% interval {:.1%} to {:.1%})".format(*result.interval) if result.interval else ""
    print(
        f"Mean-class accuracy {result.mean_class_accuracy:.1%}{spread}, "
        f"overall {result.overall_accuracy:.1%}, on {result.count} frames in {result.groups} "
        f"group(s){'' if spread else ', which are too few for an interval'}"
    )


def _print_rejection(result: Rejection) -> None:
    if result.per_class:
        rows = ([name, f"{share:.1%}"] for name, share in result.per_class.items())
        print_table(["class that the model lacks", "called unknown"], rows)
        print(f"Called unknown: {result.caught:.1%} of these classes' {result.count} frames")
    if result.false_alarms is not None:
        ranking = "" if result.auroc is None else f" (AUROC {result.auroc:.3f})"
        print(
            f"False alarms: {result.false_alarms:.1%} of known rooms were called unknown{ranking}"
        )


def _print_seeds(result: OverSeeds) -> None:
    print(f"That is seed {result.seeds[0]}, whose model is saved. The seeds differ as follows.")
    spreads = result.mean_class_accuracy, result.overall_accuracy
    rows = zip(result.seeds, *(map("{:.1%}".format, each.values) for each in spreads), strict=True)
    print_table(["seed", "mean-class", "overall"], rows)
    print(
        f"Mean and standard deviation of {len(result.seeds)} seeds: "
        "mean-class accuracy {}, overall {}".format(*spreads)
    )


def _print_conditions(conditions: list[UnderCondition]) -> None:
    rows = (
        [f"{each.kind} {each.level}"]
        + [f"{share:.1%}" for share in (each.mean_class_accuracy, *each.by_sensor.values())]
        for each in conditions
    )
    alone = (f"{sensor} alone" for sensor in conditions[0].by_sensor)
    print_table(["condition", "mean-class", *alone], rows)
