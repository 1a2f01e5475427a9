"""A run that starts from an earlier model."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import depthscene
from depthscene import UserError, config
from depthscene.api.starting import with_init_found
from depthscene.contracts import World
from depthscene.data.dataset import Dataset
from depthscene.inference.bundle import Bundle
from depthscene.runs.folder import Run
from depthscene.runs.predictions import Predictions
from depthscene.runs.seen_frames import (
    SAME_ROOMS,
    UNKNOWN_FRAMES,
    WITHOUT_INIT,
    doubts_of_frames,
    frames_behind,
)
from depthscene.runtime.stages.fill_cache import encode_experiment
from depthscene.storage import Location
from depthscene.training.feeds import open_shard
from depthscene.training.first_model import FirstModel
from depthscene.training.partition import Partition
from depthscene.training.preflight import preflight
from depthscene.training.weights import check_weights, pin_weights

HERE = {"scaling.workers": 0}
FORMATS = Path(__file__).parents[1] / "formats"


@pytest.fixture(scope="module")
def part(rooms_manifest, tmp_path_factory):
    """Some of the rooms as a data set. `place` takes a class's and a room's number to a split."""
    rows = list(csv.DictReader(rooms_manifest.read_text().splitlines()))
    classes = sorted({row["label"] for row in rows})

    def ingest(place, rename=str):
        folder = tmp_path_factory.mktemp("part")
        with (folder / "frames.csv").open("w", newline="") as file:
            (writer := csv.DictWriter(file, rows[0])).writeheader()
            for row in rows:
                if split := place(classes.index(row["label"]), int(row["group"][-3:])):
                    files = {key: rooms_manifest.parent / row[key] for key in ("rgb", "depth")}
                    writer.writerow(row | files | {"split": split, "label": rename(row["label"])})
        source = folder / "frames.csv"
        return depthscene.ingest(source, folder / "set", depth_unit="mm", workers=0).dataset

    return ingest


@pytest.fixture(scope="module")
def first(part):
    """Knows the last three classes, from four rooms of each."""
    data = part(lambda label, room: label > 0 and room < 4 and "train")
    return depthscene.train("acm-tiny", data, HERE | {"validation.refit": True})


def bundle_of(run):
    return Bundle.load(Location.of(run) / "bundle", torch.device("cpu"))


def checked(recipe, **settings):
    experiment = with_init_found(config.load(recipe, settings))
    return preflight(experiment, Dataset.open(experiment.data))


def test_a_class_is_added_and_seen_frames_are_never_scored(first, part, told):
    data = part(lambda label, room: "test" if room in (0, 7) else "train")
    run = depthscene.train("acm-tiny", data, HERE | {"init": first})
    dataset, (added, *kept) = Dataset.open(data), run.validation.classes
    assert f"Classes kept: 3. Added: {added}. Dropped: none" in told.text
    held_out = Predictions.load(Run.find(run).validation)
    assert all(int(g[-3:]) >= 4 or g.startswith(added) for g in held_out.groups)
    assert (run.validation.seen_in_training, len(run.validation.per_class)) == (27, 4)

    result = depthscene.evaluate(run)
    assert (result.count, result.seen_in_training) == (15, 9)
    assert run.validation.per_class[added] > 0.6
    assert np.mean([result.per_class[name] for name in kept]) > 0.6
    behind = frames_behind(Location.of(run))
    assert (behind.whole, behind.among(dataset, dataset.rows("test")).sum()) == (True, 9)


def test_an_added_class_is_known_before_any_step_and_gives_way_by_its_margin(first, rooms):
    dataset, world = Dataset.open(rooms), World(torch.device("cpu"))
    experiment, scores = checked("acm-tiny", data=rooms, init=first), []
    shard = open_shard(
        encode_experiment(experiment, dataset, here=True), dataset.rows("train"), world
    )
    for margin in (0, 0.5):
        method = experiment.method.model_copy(update={"new_class_margin": margin})
        learner = method.learner(shard, 4, world, seed=0)
        learner.start_from(FirstModel.of(experiment).start(dataset.classes))
        scores.append(learner.scores(shard).numpy())
    assert np.mean(scores[0].argmax(1)[shard.labels == 0] == 0) > 0.5
    assert (scores[1][:, 0] < scores[0][:, 0]).all()
    np.testing.assert_array_equal(scores[1][:, 1:], scores[0][:, 1:])


def test_classes_are_matched_by_name_and_validation_does_without_a_model_that_saw_it(first, part):
    old = bundle_of(first)
    swapped = {old.classes[1]: old.classes[1].lower(), old.classes[2]: old.classes[2].upper()}
    data = part(lambda label, room: label > 1 and room < 4 and "train", swapped.get)
    still = {"method.epochs": 1, "method.init_rate": 1e-9, "init": f"{first.run}/bundle"}
    run = depthscene.train("acm-tiny", data, HERE | still)
    new = bundle_of(run)
    places = [old.classes.index(name.lower()) for name in new.classes]
    for name, head in new.network.model.heads.items():
        torch.testing.assert_close(head.weight, old.network.model.heads[name].weight[places])
    assert "trained without it" in run.validation.notices[-1]
    assert new.network.temperature == old.network.temperature
    assert [each.score for each in depthscene.runs().runs if each.name == Path(run).name] == [None]
    with pytest.raises(UserError, match="no trial that starts from it can be judged"):
        depthscene.tune("acm-tiny", data, HERE | {"init": first})

    record = Run.find(run).record()
    Run.find(run).update(weights=dict.fromkeys(record.weights, "another"))
    with pytest.raises(UserError, match="have changed"):
        check_weights(Run.find(run), Run.find(run).experiment())


def test_other_views_of_a_seen_room_are_scored_with_a_notice(first, part):
    whole = Dataset.open(part(lambda label, room: label > 0 and room in (0, 7) and "test"))
    rows = whole.rows("test")
    run, tests = Run.find(first), whole.index["group"].to_pylist()
    old = np.array([group.endswith("000") for group in tests])
    assert doubts_of_frames(run, whole, rows[~old]) == []
    assert doubts_of_frames(run, whole, rows) == [SAME_ROOMS.format(old.sum())]


def test_a_run_that_validated_another_model_is_compared_on_test(first, part):
    data = part(lambda label, room: label > 0 and {0: "train", 1: "train", 7: "test"}.get(room))
    brief = HERE | {"method.epochs": 1}
    runs = [depthscene.train("acm-tiny", data, brief | more) for more in ({}, {"init": first})]
    assert depthscene.compare(*runs).split == "test"
    notes = depthscene.compare(*runs, split="validation").notes
    assert f"{Path(runs[1]).name}: {WITHOUT_INIT}" in notes


def test_mistakes_are_refused_with_what_to_do(first, part, rooms):
    only_new = part(lambda label, room: label == 0 and room < 2 and "train")
    for recipe, settings, message in [
        ("acm-tiny", {"data": only_new}, f"no training frames of .* ingest .*/set {only_new} "),
        ("acm-tiny", {"method.global_width": 8}, "or add: method.global_width=64$"),
        ("dmp", {}, "a model of the method acm"),
        ("acm-tiny", {"init": "no-such-run"}, "init: No run has"),
    ]:
        with pytest.raises(UserError, match=message):
            depthscene.train(recipe, rooms, HERE | {"init": first} | settings)


def test_a_copied_bundle_finds_its_run_or_says_that_it_cannot(first, rooms, tmp_path, monkeypatch):
    copy = shutil.copytree(Path(first, "bundle"), tmp_path / "copy")
    assert checked("acm-tiny", data=rooms, init=copy).init == first.run
    monkeypatch.setenv("DEPTHSCENE_HOME", str(tmp_path / "home"))
    partition = Partition.of_run(checked("acm-tiny", data=rooms, init=copy), Dataset.open(rooms), 1)
    assert partition.terms.notices == (UNKNOWN_FRAMES,)


def test_the_first_model_may_move_with_the_home(first, rooms, tmp_path, monkeypatch):
    monkeypatch.setenv("DEPTHSCENE_HOME", str(tmp_path / "old"))
    shutil.copytree(first, tmp_path / "old/runs/first")
    experiment = checked("acm-tiny", data=rooms, init="first", name="second")
    pin_weights(run := Run.create(experiment, "acm-tiny", "train", "f00d", ""), experiment)
    run.update(status="killed")
    pinned = run.record().weights
    monkeypatch.setenv("DEPTHSCENE_HOME", str((tmp_path / "old").rename(tmp_path / "new")))
    assert check_weights(Run.find("second"), experiment) == pinned
    with pytest.raises(UserError, match="second has not finished, and needs files of first"):
        depthscene.clean("first", yes=True)


@pytest.mark.parametrize("version", ["runs-v1", "runs-v2"])
def test_stored_runs_can_be_started_from(version, rooms):
    def recipe_for(name):
        method = Run.find(FORMATS / version / name).record().settings["method"]
        return {f"method.{k}": method[k] for k in method if k not in ("hha_floor", "embedding")}

    init = FORMATS / version / "search"
    experiment = checked("acm-tiny", data=rooms, init=init, **recipe_for("search"))
    assert (experiment.method.hha_floor == "lowest") == (version == "runs-v1")
    if version == "runs-v1":
        init = FORMATS / version / "dmp"
        run = depthscene.train("dmp", rooms, HERE | recipe_for("dmp") | {"init": init})
        old, new = (bundle_of(each).network.model for each in (init, run))
        assert torch.equal(old.codebook, new.codebook)
        assert torch.equal(old.planes, new.planes)
        assert run.validation.mean_class_accuracy > 0.4


@pytest.mark.ray
def test_a_search_starts_each_trial_from_the_model_and_repeats_its_winner(first, rooms, cluster):
    settings = {"init": first, "repeats": 2, "search.trials": 2, "method.epochs": 1}
    result = depthscene.tune("acm-tiny", rooms, settings)
    assert "method.graph_nodes" not in result.trials[0].settings
    assert [each.validation.seen_in_training for each in result.repeats] == [36, 36]
    assert (
        min(trial.score for trial in result.trials) > 0.55
    )  # one epoch from nothing is near chance
