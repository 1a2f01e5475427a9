import shutil
from pathlib import Path

import numpy as np
import pytest

from depthscene import config
from depthscene.report.effects import clear_effects
from depthscene.report.page import write_report
from depthscene.report.search_findings import findings_of
from depthscene.runs.folder import Run
from depthscene.runs.trials import OBJECTIVE, Trial, best_trial


def test_the_first_screen_names_the_winner_and_the_table_gives_each_fate(searched, page, tmp_path):
    run = Run.find(shutil.copytree(searched.run, tmp_path / "copy"))
    Trial.load(run, 0).end(run, "failed", "<img src=x>")
    write_report(run)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(Path(run.report.path).as_uri())
    best = searched.trials[searched.best_trial]
    heading = page.get_by_text(f"Trial {best.number} won, with {best.score:.1%}")
    assert heading.bounding_box()["y"] < 400
    verdict = page.inner_text(".verdict")
    for part in ("method.learning_rate", "for trailing", "1 failed", "too few trials to say"):
        assert part in verdict

    rows = [row.split("\t") for row in page.locator(".trials tr").all_inner_texts()[1:]]
    assert len(rows) == len(searched.trials)
    for number, final, outcome, _ in rows:
        trial = searched.trials[int(number)]
        assert final.strip() == (f"{trial.score:.1%}" if trial.status == "finished" else "-")
        pruned = f"Pruned after round {trial.rounds} of 8, at {trial.score or 0:.1%}: it trailed"
        assert (pruned in outcome) == (trial.status == "pruned")
    assert rows[-1][2].strip() == "Failed: <img src=x>"
    assert page.locator(".plots img").count() == len(list(Path(searched.run, "plots").iterdir()))
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def trial(number, curve, epochs=8, ended=0.5):
    history = [{"metrics": {OBJECTIVE: score}} for score in curve]
    status = "finished" if len(curve) == epochs else "pruned"
    settings = {"method.epochs": epochs}
    return Trial(number, settings, number, number + ended, status, curve[-1], None, history)


def findings(trials, settings):
    experiment = config.load("acm-tiny", settings | {"data": "/frames"})
    return findings_of(experiment, trials, best_trial(trials))


def test_a_pruned_trial_is_compared_only_with_trials_that_had_come_as_far():
    trials = [trial(0, np.linspace(0.2, 0.9, 8)), trial(1, [0.1, 0.15, 0.2, 0.25], epochs=16)]
    final, early = (found := findings(trials, {})).stages
    assert [score for _, score in final.scores] == [0.9]
    assert [score for _, score in early.scores] == pytest.approx([0.3, 0.25])
    assert (found.stops[1].rounds, found.stops[1].leader) == (16, pytest.approx(0.3))


@pytest.mark.parametrize(
    ("curve", "ended", "settings", "behind", "out_of_time"),
    [
        ([0.1] * 2, 9, {}, True, False),
        ([0.1] * 6, 0.5, {"search.time_budget_s": 1}, True, False),  # another started afterwards
        ([0.1] * 2, 9, {"search.time_budget_s": 1}, True, True),
        ([0.9] * 2, 9, {"search.time_budget_s": 1}, False, True),
        ([0.1] * 3, 9, {"search.time_budget_s": 1}, False, True),
        ([0.1] * 2, 9, {"search.time_budget_s": 1, "search.prune": False}, False, True),
    ],
)
def test_why_a_trial_was_pruned(curve, ended, settings, behind, out_of_time):
    trials = [trial(0, [0.5] * 8), trial(1, curve, ended=ended), trial(2, [0.5] * 8)]
    stop = findings(trials, settings).stops[1]
    assert (stop.behind, stop.out_of_time) == (behind, out_of_time)


def test_a_peak_and_a_choice_matter_and_a_setting_that_only_follows_them_does_not():
    random = np.random.default_rng(0)
    rate, kind = random.random(40), random.integers(3, size=40)
    scores = -8 * (rate - 0.5) ** 2 + 0.5 * (kind == 1) + random.normal(0, 0.1, 40)
    follower = abs(rate - 0.5) + random.normal(0, 0.1, 40)
    values = {"follower": list(follower), "kind": [[k] for k in kind], "rate": list(rate)}
    assert clear_effects({"follower": values["follower"]}, scores) == {"follower": True}
    assert list(clear_effects(values, scores).items()) == [
        ("rate", True),
        ("kind", True),
        ("follower", False),
    ]


def test_noise_seldom_matters():
    searches = np.random.default_rng(0).random((200, 4, 20))
    verdicts = [clear_effects(dict(zip("abc", s, strict=False)), s[3]) for s in searches]
    assert sum(any(each.values()) for each in verdicts) <= 0.05 * len(searches)


def test_what_the_trials_cannot_tell_is_not_called_no_effect():
    assert clear_effects({"a": range(9)}, range(9)) == {"a": None}
    values = {"same": [1] * 10, "each its own": list("abcdefghij"), "varied": range(10)}
    assert list(clear_effects(values, [0.5] * 10).values()) == [None, None, False]
