"""Tune's OptunaSearch and ASHAScheduler, brought up to date from the run's own trial files.

`Tuner.restore` would need Tune's pickles, which neither outlast a change of Ray's version nor stay
in step with the trials when the driver is killed.
"""

import math
import random
import warnings
from types import SimpleNamespace
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler
from ray.tune.search.optuna import OptunaSearch

from depthscene.config import Experiment, flatten, with_settings
from depthscene.config.search import Dimension
from depthscene.runs.trials import FIRST_RUNG_PERCENT, OBJECTIVE, REDUCTION, Trial
from depthscene.search.space import Point, Space
from depthscene.search.trial_fit import NUMBER, PROGRESS, Report
from depthscene.search.trial_log import TrialLog

LOST = "Its process was lost on every try."


class RecordedSearch(OptunaSearch):
    """Proposes unfinished trials first, then every point of a small grid or else TPE's points."""

    def __init__(self, experiment: Experiment, log: TrialLog) -> None:
        self.space, self.log, self.waiting = Space.of(experiment), log, log.unfinished
        self.total = int(min(experiment.search.trials, self.space.size))
        self.grid = self.space.corners() if self.space.size == self.total else None
        self.recipe = self.space.within(flatten(experiment.model_dump(mode="json")))
        self.distributions = {path: _distribution(d) for path, d in self.space.dimensions.items()}
        self.random_trials = min(10, max(4, self.total // 3))
        self.running: dict[str, Trial] = {}
        seed = (
            experiment.seed + len(log.trials)
        ) % 2**32  # or a resumed search would repeat itself
        self.random = random.Random(seed)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        tpe = optuna.samplers.TPESampler(seed=seed, n_startup_trials=self.random_trials)
        shared = {"sampler": tpe, "storage": optuna.storages.InMemoryStorage(), "study_name": "all"}
        super().__init__(self.distributions, OBJECTIVE, "max", **shared)
        self.study = optuna.load_study(**shared)  # type: ignore[arg-type]
        for trial in log.trials:
            if trial.score is not None:
                pruned, point = trial.status == "pruned", self._parameters(trial.settings)
                self.add_evaluated_point(
                    point, trial.score, pruned=pruned, intermediate_values=trial.curve
                )

    @property
    def trials_left(self) -> int:
        return self.total - len(self.log.trials) + len(self.waiting)

    def suggest(self, trial_id: str) -> Any:
        if not self.waiting and (self.log.out_of_time or not self.trials_left):
            return self.FINISHED
        again = self.waiting.pop(0) if self.waiting else None
        if chosen := again.settings if again else self._chosen_point():
            self.study.enqueue_trial(self._parameters(chosen))
        trial = self.log.start(self._point(super().suggest(trial_id)), again)
        self.running[trial_id] = trial
        return trial.settings | {NUMBER: trial.number}

    def on_trial_result(self, trial_id: str, result: Report) -> None:
        self.log.note(self.running[trial_id], result)
        with warnings.catch_warnings(action="ignore"):  # of a round that is done twice
            super().on_trial_result(trial_id, result | {"training_iteration": result["round"]})

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        trial, report = self.running.pop(trial_id), {"error": LOST} if error else result
        # These leave it unfinished, for a second pass or for `resume`.
        if not (report.get("needs_whole_gpu") or report.get("cluster_error")):
            self.log.end(trial, report)
        final = report if trial.status == "finished" else None
        super().on_trial_complete(trial_id, final, error=trial.score is None)

    def save(self, checkpoint_path: str) -> None:
        """The trial files are the record."""

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def _chosen_point(self) -> Point | None:
        """None leaves the choice to TPE."""
        taken = [trial.settings for trial in self.log.trials]
        if self.grid or not taken:  # the recipe's own values go first, as the ones to beat
            return self.grid[len(taken)] if self.grid else self.recipe
        if self.space.size == math.inf:
            return None
        # Among choices alone, TPE would propose its best point again and again.
        self.study.tell(asked := self.study.ask(self.distributions), state=TrialState.FAIL)
        point = self._point(asked.params)
        while point in taken:
            path, choices = self.random.choice(list(self.space.dimensions.items()))
            point[path] = self.random.choice(choices)  # type: ignore[arg-type]
        return point

    def _parameters(self, settings: Point) -> dict[str, Any]:
        """Optuna is given a choice's place, since it takes no lists or mappings."""
        return {
            path: each.index(settings[path]) if isinstance(each, list) else settings[path]
            for path, each in self.space.dimensions.items()
            if path in settings
        }

    def _point(self, parameters: dict[str, Any]) -> Point:
        return {
            path: each[parameters[path]] if isinstance(each, list) else parameters[path]
            for path, each in self.space.dimensions.items()
        }


def scheduler_after(earlier: list[Trial], experiment: Experiment) -> FIFOScheduler:
    """Rungs are shares of a trial's rounds, since the number of rounds may itself be searched."""
    if not experiment.search.prune:
        return FIFOScheduler()
    scheduler = ASHAScheduler(PROGRESS, OBJECTIVE, "max", 100, FIRST_RUNG_PERCENT, REDUCTION)
    for trial in (trial for trial in earlier if trial.score is not None):
        rounds = with_settings(experiment, trial.settings).method.rounds
        scheduler.on_trial_add(None, known := SimpleNamespace(trial_id=f"earlier-{trial.number}"))
        for entry in trial.history:
            report = entry["metrics"] | {PROGRESS: 100 * entry["round"] / rounds}
            scheduler.on_trial_result(None, known, report)
    return scheduler


def _distribution(dimension: Dimension) -> Any:
    if isinstance(dimension, list):
        return CategoricalDistribution(range(len(dimension)))
    kind = IntDistribution if isinstance(dimension.low, int) else FloatDistribution
    return kind(dimension.low, dimension.high, log=dimension.log)  # type: ignore[arg-type]
