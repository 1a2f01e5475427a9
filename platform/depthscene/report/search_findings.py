"""What a search's trials show: the winner, why the others stopped, and which settings mattered."""

import math
from contextlib import suppress
from dataclasses import dataclass

from depthscene.config import Experiment, with_settings
from depthscene.errors import UserError
from depthscene.report.effects import clear_effects
from depthscene.runs.trials import FIRST_RUNG_PERCENT, REDUCTION, Trial

RUNGS = (FIRST_RUNG_PERCENT, FIRST_RUNG_PERCENT * REDUCTION)


@dataclass(frozen=True)
class Stage:
    """Trials' scores at one point in their training. Only such scores can be compared."""

    title: str
    scores: list[tuple[Trial, float]]
    mattered: dict[str, bool | None]
    """By setting. None where the trials cannot tell."""


@dataclass(frozen=True)
class Stop:
    """Where a trial was pruned, and why. Both causes hold where its file fits either."""

    rounds: int
    """Those that it would have run."""
    behind: bool
    out_of_time: bool
    leader: float
    """The highest score of any trial at the same point."""


@dataclass(frozen=True)
class Findings:
    best: Trial
    trials: list[Trial]
    """The finished, best first, then the pruned, furthest first, then those that failed."""
    stops: dict[int, Stop]
    """By the number of a pruned trial."""
    stages: list[Stage]
    """The end of training and, if trials were pruned, the first point at which they could be."""


def findings_of(experiment: Experiment, trials: list[Trial], best: Trial) -> Findings:
    scored = [trial for trial in trials if trial.score is not None]
    rounds = {trial.number: _planned_rounds(experiment, trial) for trial in scored}

    def round_at(percent: int, trial: Trial) -> int:
        return math.ceil(rounds[trial.number] * percent / 100)

    reached = {
        percent: [
            (t, t.curve[at - 1]) for t in scored if (at := round_at(percent, t)) <= len(t.history)
        ]
        for percent in (*RUNGS, 100)
    }
    leaders = {percent: max(score for _, score in each) for percent, each in reached.items()}
    last_start = max(trial.started for trial in trials)

    def stop(trial: Trial) -> Stop:
        rungs = RUNGS if experiment.search.prune else ()
        rung = next((p for p in rungs if round_at(p, trial) == len(trial.history)), None)
        if not rung:
            return Stop(rounds[trial.number], behind=False, out_of_time=True, leader=0)
        # No trial starts once the time is spent.
        late = bool(experiment.search.time_budget_s) and (trial.ended or 0) >= last_start
        behind = not late or leaders[rung] > trial.curve[-1]
        return Stop(rounds[trial.number], behind, late, leaders[rung])

    def stage(title: str, percent: int) -> Stage:
        values = {path: [t.settings[path] for t, _ in reached[percent]] for path in best.settings}
        mattered = clear_effects(values, [score for _, score in reached[percent]])
        return Stage(title, reached[percent], mattered)

    stages = [stage("At the end of training", 100)]
    if len(reached[RUNGS[0]]) > len(reached[100]):
        early = f"round {round_at(RUNGS[0], best)} of {len(best.history)}"
        alike = len(set(rounds.values())) == 1
        stages.append(stage(f"After {early if alike else 'a quarter of the rounds'}", RUNGS[0]))
    stops = {trial.number: stop(trial) for trial in scored if trial.status == "pruned"}
    return Findings(best, sorted(trials, key=_standing), stops, stages)


def _planned_rounds(experiment: Experiment, trial: Trial) -> int:
    if trial.status == "finished":
        return len(trial.history)
    # These are now the winner's settings, which need not suit another trial's.
    with suppress(UserError):
        experiment = with_settings(experiment, trial.settings)
    return experiment.method.rounds


def _standing(trial: Trial) -> tuple[bool, bool, int, float]:
    rounds = len(trial.history) if trial.status == "pruned" else 0
    return trial.score is None, trial.status != "finished", -rounds, -(trial.score or 0)
