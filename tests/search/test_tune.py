import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import depthscene
from depthscene.cli import app
from depthscene.cli.searching import print_tuning
from depthscene.data.dataset import Dataset
from depthscene.errors import RunError, UserError
from depthscene.methods.dmp import vocabulary
from depthscene.runs.folder import Run
from depthscene.runs.trials import read_trials
from depthscene.tracking import Store, find_run

HERE = {"scaling.workers": 0}
SMALL_DMP = HERE | {"method.codewords": 16, "method.svm_c": 1, "method.sift.image_side": 64}


def test_a_failed_trial_loses_nothing_and_a_weak_one_is_pruned(searched):
    diverging, first, rival, hopeless = (trial.status for trial in searched.trials)
    assert (diverging, first, hopeless) == ("failed", "finished", "pruned")
    assert rival in ("finished", "pruned")  # it is too close to the first to say
    assert searched.trials[0].score is None
    assert "method.learning_rate" in searched.trials[0].error
    assert searched.trials[3].rounds < 8


def test_the_objective_the_model_and_mlflow_agree(searched, mlflow_children):
    best = searched.trials[searched.best_trial]
    assert best.score == max(t.score for t in searched.trials if t.status == "finished")
    assert best.score == searched.validation.mean_class_accuracy

    client = Store.configured().client()
    parent, children = (
        client.get_run(searched.mlflow_run_id),
        mlflow_children(searched.mlflow_run_id),
    )
    assert parent.data.metrics["validation.mean_class_accuracy"] == best.score
    assert (
        float(parent.data.params["method.learning_rate"]) == best.settings["method.learning_rate"]
    )
    artifacts = {each.path for each in client.list_artifacts(searched.mlflow_run_id)}
    assert artifacts == {"best.yaml", "bundle", "plots", "report.html"}
    assert [child.info.status for child in children] == ["FAILED", *["FINISHED"] * 3]
    for trial, child in zip(searched.trials, children, strict=True):
        assert child.data.tags["depthscene.status"] == trial.status
        assert child.data.metrics.get("validation.mean_class_accuracy") == trial.score
        assert float(child.data.params["method.learning_rate"]) in trial.settings.values()
        assert len(client.get_metric_history(child.info.run_id, "loss")) == trial.rounds
    with pytest.raises(UserError, match="one trial of a search"):
        find_run(children[1].info.run_id)

    again = depthscene.train(searched.recipe)
    assert again.validation == searched.validation
    weights = [
        Path(each.run, "bundle/weights.safetensors").read_bytes() for each in (again, searched)
    ]
    assert weights[0] == weights[1]
    assert [entry["phase"] for entry in Run.find(searched.run).history()].count("refit") == 8


def test_when_every_trial_fails_the_first_cause_is_given(rooms):
    settings = HERE | {"name": "doomed", "search.space": {"method.learning_rate": [1e30, 1e31]}}
    with pytest.raises(RunError, match=r"None of the 2 trials.*trial 0.*1e\+30"):
        depthscene.tune("acm-tiny", rooms, settings)
    assert Run.find("doomed").record().status == "failed"
    before = read_trials(Run.find("doomed"))
    with pytest.raises(RunError, match="None of the 2 trials"):
        depthscene.resume("doomed")
    assert read_trials(Run.find("doomed"))[0].started > before[1].ended


def test_a_time_budget_ends_the_search_with_a_model(rooms):
    settings = HERE | {"method.epochs": 2, "search.time_budget_s": 0.001, "validation.refit": False}
    result = depthscene.tune("acm-tiny", rooms, settings)
    assert [trial.status for trial in result.trials] == ["finished"]
    assert result.validation.mean_class_accuracy == result.trials[0].score
    assert Path(result.run, "bundle/bundle.json").exists()


def test_dmp_learns_a_codebook_once_a_fold_and_never_reads_the_test_split(
    rooms, tmp_path, monkeypatch, capsys
):
    dataset = Dataset.open(shutil.copytree(rooms, tmp_path / "rooms"))
    for shard in dataset.shards("test"):
        next(tmp_path.rglob(f"{dataset.shard_rows(shard)[0]:07d}.parquet")).unlink()
    with pytest.raises((UserError, OSError)):
        dataset.read_shard(dataset.shards("test")[0])
    calls, cluster = [], vocabulary.cluster_descriptors
    monkeypatch.setattr(
        vocabulary, "cluster_descriptors", lambda *a: calls.append(a[1]) or cluster(*a)
    )
    words = [f"{path}={value}" for path, value in SMALL_DMP.items()]
    space = "search.space={method.depth_clusters: [1, 2, 3]}"
    app(
        [
            "tune",
            "dmp-paper",
            f"data={dataset.location}",
            space,
            "validation.folds=2",
            *words,
            "--json",
        ]
    )
    result = json.loads(capsys.readouterr().out)
    assert [t["settings"] for t in result["trials"]] == [
        {"method.depth_clusters": count} for count in (1, 2, 3)
    ]
    assert result["validation"]["count"] == 72
    assert len(calls) == 3  # two folds and the refit


def test_the_table_and_plots_show_the_trials(searched, capsys):
    from PIL import Image

    print_tuning(searched)
    output = capsys.readouterr().out
    assert all(word in output for word in ("failed", "pruned", "best", "best.yaml"))
    for name in ("curves", "setting-1"):
        assert np.asarray(Image.open(Path(searched.run, "plots", f"{name}.png"))).std() > 5
