import math
from types import SimpleNamespace

import numpy as np
import pytest

import depthscene
from depthscene import config
from depthscene.data.dataset import Dataset
from depthscene.errors import UserError
from depthscene.runs.folder import Run
from depthscene.runs.trials import OBJECTIVE, Trial, best_trial
from depthscene.runtime.search.searcher import RecordedSearch, scheduler_after
from depthscene.search.space import with_checked_space
from depthscene.search.trial_fit import PROGRESS
from depthscene.search.trial_log import TrialLog
from depthscene.storage import Location


def checked(rooms, *words, recipe="acm-tiny"):
    overrides = config.parse_overrides([f"data={rooms}", *words])
    return with_checked_space(config.load(recipe, overrides), Dataset.open(rooms), overrides)


def scored(number, settings, *curve, status="finished"):
    history = [{"round": n, "metrics": {OBJECTIVE: value}} for n, value in enumerate(curve, 1)]
    return Trial(number, settings, 0, 1, status, curve[-1], history=history)


def searcher_in(folder, experiment):
    return RecordedSearch(experiment, TrialLog(Run(Location.of(folder)), None, lambda *_: None))


def try_next(searcher, score_of):
    point = searcher.suggest(name := str(len(searcher.log.trials)))
    report = {OBJECTIVE: score_of(point), "figures": [OBJECTIVE], "round": 1, PROGRESS: 100}
    searcher.on_trial_complete(name, report)
    return searcher.log.trials[-1].settings


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("{method.graph_node: [4, 9]}", "Did you mean 'method.graph_nodes'"),
        ("{method.graph_nodes: [4, 400]}", "(?s)only 49 cells.*graph_nodes=400"),
        ("{method.graph_nodes: {low: 4, high: 400}}", "only 49 cells"),
        ("{method.graph_nodes: [4, 36], method.crop_size: [32, 56]}", "only 16 cells"),
        ("{method.graph_nodes: {low: 4.5, high: 9}}", "method.graph_nodes is 4.5"),
        ("{method.dropout: {low: 0.5, high: 0.1}}", "low must be below high"),
        ("{method.dropout: {low: 0, high: 0.5, log: true}}", "must start above 0"),
        ("{method.dropout: {min: 0, max: 0.5}}", "Write a list of choices"),
        ("{method.dropout: 0.5}", "Write a list of choices"),
        ("{method.flip: {low: 0, high: 1}}", "not a number"),
        ("{method.dropout: []}", "Write a list of choices"),
        ("{scaling.workers: [1, 2]}", "no setting of the model"),
        ("{seed: [0, 1, 2]}", "would report the luckiest.* repeats=3"),
        ("{validation: {seed: [0, 1]}}", "would report the luckiest"),
        ("{validation: [{seed: 0}, {seed: 1}]}", "would report the luckiest"),
        ("{repeats: [1, 2]}", "no setting of the model"),
        ("{}", "nothing to search"),
    ],
)
def test_a_bad_space_is_refused_before_anything_is_written(rooms, home, space, message):
    before = set(home.glob("runs/*"))
    with pytest.raises(UserError, match=message):
        depthscene.tune("acm-tiny", rooms, config.parse_overrides([f"search.space={space}"]))
    assert set(home.glob("runs/*")) == before


def test_values_take_their_settings_types(rooms):
    space = (
        "{method: {learning_rate: [1e-3, 0.001, 1], weight_decay: {low: 0, high: 1},"
        " epochs: {low: 1, high: 4}, backbone_rate: {low: 1e-2, high: 1, log: true}}}"
    )
    assert repr(checked(rooms, f"search.space={space}").search.space) == repr(
        {
            "method.learning_rate": [0.001, 1.0],
            "method.weight_decay": {"low": 0.0, "high": 1.0, "log": False},
            "method.epochs": {"low": 1, "high": 4, "log": False},
            "method.backbone_rate": {"low": 0.01, "high": 1.0, "log": True},
        }
    )


def test_the_recipes_own_value_need_not_suit_the_data_where_it_is_searched(rooms):
    words = ("method.crop_size=24", "search.space={method.graph_nodes: [4, 9]}")
    assert checked(rooms, *words).method.graph_nodes == 4


def test_a_setting_that_is_given_leaves_the_default_space(rooms):
    space = checked(rooms, "method.codewords=16", recipe="dmp").search.space
    assert {"method.depth_clusters", "method.svm_c"} <= set(space)
    assert "method.codewords" not in space


@pytest.mark.parametrize(("trials", "expected"), [(50, 12), (12, 12), (11, 11)])
def test_choices_are_never_repeated_even_across_a_resume(rooms, tmp_path, trials, expected):
    space = "{method.epochs: [1, 2, 3, 4], method.modalities: [[rgb], [depth], [rgb, depth]]}"
    experiment = checked(rooms, f"search.space={space}", f"search.trials={trials}")
    for stop_at in (5, expected):
        searcher = searcher_in(tmp_path, experiment)
        while len(searcher.log.trials) < stop_at:
            try_next(searcher, lambda point: point["method.epochs"] / 10)
    assert len({repr(trial.settings) for trial in searcher.log.trials}) == expected
    assert searcher.suggest("one more") == searcher.FINISHED


def test_tpe_starts_from_the_recipe_and_closes_in_on_a_peak(rooms, tmp_path):
    space = "{method.learning_rate: {low: 1e-6, high: 1, log: true}, method.flip: [false, true]}"
    searcher = searcher_in(tmp_path, checked(rooms, f"search.space={space}", "search.trials=40"))

    def miss(point):
        return abs(math.log10(point["method.learning_rate"]) + 5)

    points = [try_next(searcher, lambda point: 1 - miss(point) / 6) for _ in range(40)]
    assert points[0] == {"method.learning_rate": 0.005, "method.flip": True}
    assert np.median(list(map(miss, points[20:]))) < 0.8  # random draws miss by 2


@pytest.mark.parametrize(
    ("percent", "score", "verdict"),
    [(25, 0.55, "STOP"), (25, 0.65, "CONTINUE"), (20, 0, "CONTINUE")],
)
def test_only_the_best_third_passes_a_rung_even_after_a_resume(rooms, percent, score, verdict):
    earlier = [scored(n, {}, value, 0.99) for n, value in enumerate((0.2, 0.4, 0.6, 0.8))]
    scheduler = scheduler_after(earlier, checked(rooms, "method.epochs=4"))
    scheduler.on_trial_add(None, trial := SimpleNamespace(trial_id="new"))
    assert scheduler.on_trial_result(None, trial, {PROGRESS: percent, OBJECTIVE: score}) == verdict


def test_only_a_finished_trial_wins():
    trials = [scored(0, {}, 0.9, status="pruned"), scored(1, {}, 0.5), scored(2, {}, 0.5)]
    assert best_trial(trials).number == 1
