"""The `demo` command."""

import depthscene
from depthscene.api.demo import Demo
from depthscene.cli.output import AsJson, show
from depthscene.cli.training import print_evaluation


def demo(*, workers: int | None = None, as_json: AsJson = False) -> None:
    """Ingest, tune, train and evaluate on generated rooms, with no download.

    Parameters
    ----------
    workers
        Ray workers, or 0 for this process.
    """
    show(depthscene.demo(workers=workers), as_json, _print_demo)


def _print_demo(result: Demo) -> None:
    print_evaluation(result.test)
    print(f"Data set:  {result.dataset}")
    print(f"Report:    {result.run}/report.html")
    print(f"Search:    {result.search}/report.html")
    print("MLflow:    depthscene ui")
