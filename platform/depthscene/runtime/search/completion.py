"""Takes a new or interrupted search as far as its best model's bundle."""

from dataclasses import replace

from depthscene.cache.encoders import cache_root
from depthscene.config import Experiment
from depthscene.data.dataset import Dataset
from depthscene.progress import progress
from depthscene.runs.folder import Run
from depthscene.runtime import is_one_machine
from depthscene.runtime.resources import (
    LEAST_CPUS,
    Allocation,
    allocate,
    gpu_share,
    nodes_for,
    when_free,
)
from depthscene.runtime.search.searcher import RecordedSearch
from depthscene.runtime.search.tuner import run_here, run_on_tune
from depthscene.runtime.stages.fill_cache import encode_experiment
from depthscene.runtime.train import complete_training
from depthscene.search.space import Space, experiment_at
from depthscene.search.trial_fit import SearchPlan
from depthscene.search.trial_log import TrialLog
from depthscene.search.winner import adopt_winner
from depthscene.training.weights import pin_weights

TRIALS_PER_GPU = 3
"""One trial's set-up and validation leave the GPU idle, and another's steps fill the gap."""
MOST_CPUS_PER_WORKER = 8
"""Up to here a trial gets the threads that `train` would, and so the same score."""


def complete_search(run: Run, dataset: Dataset) -> None:
    base = run.experiment()
    if run.record().best_trial is None:
        with run.timing("encode"):
            _encode(run, base, dataset)
        plan = SearchPlan(base, dataset, cache_root(), run)
        total = int(min(base.search.trials, Space.of(base).size))
        with run.timing("search"), progress("Trials", total) as show:
            _run_trials(plan, TrialLog(run, base.search.time_budget_s, show))
        adopt_winner(run, dataset)
    # On one machine, one more fit does not repay Ray Train's start.
    workers = base.scaling.workers
    complete_training(run, dataset, here=workers in (None, 1) and is_one_machine())


def trial_shares(
    experiment: Experiment, at_once: int, *, share_gpus: bool = True
) -> tuple[Allocation, int]:
    """What a trial gets, and how many run together. The others queue."""
    scaling, wanted = experiment.scaling, experiment.search.concurrency
    each = allocate(scaling.workers or 1, scaling.device, scaling.cpus_per_worker)
    if not scaling.cpus_per_worker:
        each = replace(each, cpus=min(each.cpus, MOST_CPUS_PER_WORKER))
    together = min(wanted or at_once, experiment.search.trials)
    sharing = each.gpus and each.workers == 1 and share_gpus
    if sharing:
        together = min(together, wanted or each.places() * TRIALS_PER_GPU)
        each = replace(each, gpus=gpu_share(together))
    if (sharing or wanted) and not scaling.cpus_per_worker:
        each = each.narrowed_for(together * each.workers, LEAST_CPUS if wanted else 1)
    together = max(1, min(together, each.places(nodes_for(each.gpus)) // each.workers))
    return replace(each, gpus=gpu_share(together)) if sharing else each, together


def _run_trials(plan: SearchPlan, log: TrialLog) -> None:
    searcher = RecordedSearch(plan.base, log)
    if plan.base.scaling.workers == 0:
        run_here(plan, searcher)
        return
    # A second pass gives a whole GPU to trials that ran out of memory on a shared one.
    for share_gpus in (True, False):
        if left := searcher.trials_left if share_gpus else len(searcher.waiting):
            # TPE learns only from trials that have ended.
            at_once = left if searcher.grid else min(left, searcher.random_trials)
            each, concurrency = trial_shares(plan.base, at_once, share_gpus=share_gpus)
            run_on_tune(plan, searcher, when_free(each), concurrency)
            searcher = RecordedSearch(plan.base, log)


def _encode(run: Run, base: Experiment, dataset: Dataset) -> None:
    """Each distinct encoding once, before any actor holds the cluster.

    Where there are more of them than trials, each trial encodes what it turns out to need.
    """
    experiments = [experiment_at(point, base, dataset) for point in Space.of(base).probes()]
    distinct = {repr([e.depth, e.method.encoding(), e.method.fetch()]): e for e in experiments}
    for experiment in distinct.values():
        pin_weights(run, experiment)
        if len(distinct) <= base.search.trials:
            encode_experiment(experiment, dataset)
