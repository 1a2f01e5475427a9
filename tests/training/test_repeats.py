"""A run of several seeds."""

import json
import os
import shutil
import signal
import statistics
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import depthscene
from cluster import processes
from depthscene import UserError, config
from depthscene.cli import app
from depthscene.numerics.seeds import mean_over_seeds
from depthscene.runs.folder import Run
from depthscene.runs.repeats import runs_by_seed
from depthscene.tracking import Store, run_id

QUICK = {"scaling.workers": 0, "method.epochs": 2}


def weights(run):
    return json.loads(Path(run, "bundle/bundle.json").read_bytes())["sha256"]


def mlflow_children(parent):
    store = Store.configured()
    condition = f"tags.`mlflow.parentRunId` = '{parent}'"
    found = store.client().search_runs([store.experiment_id(store.client())], condition)
    return sorted(found, key=lambda child: child.info.run_name)


@pytest.fixture(scope="module")
def repeated(rooms):
    return depthscene.train("acm-tiny", rooms, QUICK | {"seed": 5, "repeats": 2})


def test_a_repeat_is_the_run_of_its_seed_and_every_verb_gives_the_mean(repeated, rooms, capsys):
    first, second = repeated.repeats
    alone = depthscene.train("acm-tiny", rooms, QUICK | {"seed": 6})
    assert (first.seed, first.run, second.seed) == (5, repeated.run, 6)
    assert weights(first.run) != weights(second.run) == weights(alone)
    assert second.validation == alone.validation
    values = [each.validation.mean_class_accuracy for each in repeated.repeats]
    assert repeated.validation.over_seeds.mean_class_accuracy.sd == statistics.stdev(values)

    tested = depthscene.evaluate(repeated)
    spread = tested.over_seeds.mean_class_accuracy
    compared = depthscene.compare(alone, repeated, split="test")
    assert spread.values == [tested.mean_class_accuracy, compared.runs[0].mean_class_accuracy]
    assert compared.runs[1].mean_class_accuracy == pytest.approx(spread.mean)
    assert compared.differences[0].mean_class_accuracy == pytest.approx(
        spread.mean - spread.values[1]
    )
    assert any("has one seed" in note for note in compared.notes)
    app(["compare", repeated.run, alone.run])
    for text in (capsys.readouterr().out, Path(repeated, "report.html").read_text()):
        assert str(spread) in text

    children = mlflow_children(repeated.mlflow_run_id)
    assert [child.data.params["seed"] for child in children] == ["5", "6"]
    assert [child.data.metrics["test.mean_class_accuracy"] for child in children] == spread.values
    parent = Store.configured().client().get_run(repeated.mlflow_run_id)
    assert parent.data.metrics["test.mean_class_accuracy_mean"] == spread.mean
    assert depthscene.resume(children[1].info.run_id).run == repeated.run


def test_a_missing_seed_is_never_averaged_away(repeated, tmp_path):
    copy = shutil.copytree(repeated.run, tmp_path / "copy")
    shutil.rmtree(copy / "repeats")
    for verb in (depthscene.evaluate, lambda run: depthscene.compare(run, repeated)):
        with pytest.raises(UserError, match=r"every seed yet.*resume"):
            verb(copy)


def test_seeds_that_cannot_be_are_refused():
    with pytest.raises(UserError, match="last seed"):
        config.load("dmp", {"data": "x", "seed": 2**32 - 1, "repeats": 2})
    with pytest.raises(UserError, match="has no seeds"):
        config.load("acm-text", {"classes": ["a", "b"], "repeats": 2})


def test_an_interval_covers_the_seeds():
    values = [0.5, 0.6, 0.55]
    student = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_over_seeds((0.55, 0.55), values)[1] == pytest.approx(tuple(student))
    assert mean_over_seeds((0.4, 0.6), [0.5, 0.5]) == (0.5, pytest.approx((0.4, 0.6)))
    # Two runs that are alike but for their seeds, on rooms whose luck has a known spread.
    random, covered = np.random.default_rng(0), 0
    for _ in range(400):
        ours, theirs = random.normal(0.5, 0.03, (2, 3)) + np.array([[random.normal(0, 0.01)], [0]])
        gain = ours.mean() - theirs.mean()
        low, high = mean_over_seeds((gain - 0.0196, gain + 0.0196), [*ours], [*theirs])[1]
        covered += low < 0 < high
    assert covered > 0.95 * 400


@pytest.mark.ray
def test_seeds_train_side_by_side_and_resume_after_a_kill(rooms):
    settings = {"method.epochs": 40, "checkpoints.interval_s": 0, "scaling.device": "cpu"}
    words = [f"{path}={value}" for path, value in settings.items()]
    words += [f"data={rooms}", "repeats=2", "name=two-seeds", "scaling.cpus_per_worker=1"]
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("two seeds need two cores")
    run = processes.run_named("two-seeds")
    seeds = run, Run(run.folder / "repeats/seed-1")
    with processes.depthscene("train", "acm-tiny", *words) as command:
        command.until(lambda: min(map(processes.rounds_done, seeds)) >= 2 and run_id(run))
        command.family()
        os.killpg(command.pid, signal.SIGKILL)
    before = [each.history() for each in seeds]
    assert run.status() == "killed"
    assert max(map(len, before)) < 40, "one seed ended before the other began"

    result = depthscene.resume(run.name, {"scaling.workers": 0})
    assert [each.history()[0] for each in runs_by_seed(run).values()] == [h[0] for h in before]
    alone = depthscene.train("acm-tiny", rooms, settings | {"seed": 1, "scaling.workers": 0})
    assert weights(result.repeats[1].run) == weights(alone)
    statuses = [child.info.status for child in mlflow_children(result.mlflow_run_id)]
    assert statuses == ["FINISHED"] * 2
