import os
import pty
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import depthscene
from depthscene import UserError, config, tracking
from depthscene.runs.folder import INHERITED, Run
from depthscene.runs.lock import sole_driver


@pytest.fixture
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("DEPTHSCENE_HOME", str(folder := tmp_path / "home"))
    (folder / "cache/encoded/encoder").mkdir(parents=True)
    (folder / "cache/encoded/encoder/block.parquet").write_bytes(b"12345")
    return folder


def new_run(name, status="finished", **settings):
    experiment = config.load("dmp", {"data": "/frames", "name": name} | settings)
    run = Run.create(experiment, "dmp", "train", "f00d", "")
    run.update(status=status)
    if status == "finished":
        (run.bundle / "weights.safetensors").write_bytes(b"weights")
    return run


def assert_refused(root, cause, *runs, **options):
    before = sorted(root.rglob("*"))
    with pytest.raises(UserError, match=cause):
        depthscene.clean(*runs, **{"yes": True} | options)
    assert sorted(root.rglob("*")) == before


def test_a_trained_run_is_listed_and_its_bundle_is_stored_once(trained, home):
    [listed] = [each for each in depthscene.runs().runs if each.name == Path(trained).name]
    assert (listed.status, listed.score) == ("finished", trained.validation.mean_class_accuracy)
    assert listed.bytes == sum(f.stat().st_size for f in Path(trained).rglob("*") if f.is_file())
    weights = "bundle/weights.safetensors"
    artifact = home / "mlartifacts" / trained.mlflow_run_id / "artifacts" / weights
    assert artifact.samefile(Path(trained, weights))


def test_the_score_of_repeats_is_their_mean_and_clean_takes_them_whole(rooms):
    settings = {"repeats": 2, "method.epochs": 1, "scaling.workers": 0, "name": "two-seeds"}
    run = depthscene.train("acm-tiny", rooms, settings)
    first, second = (each.validation.mean_class_accuracy for each in run.repeats)
    [listed] = [each for each in depthscene.runs().runs if each.name == "two-seeds"]
    assert listed.score == pytest.approx((first + second) / 2)
    assert_refused(Path(run), "only runs directly in", run.repeats[1].run)
    client = tracking.Store.configured().client()
    tag = f"tags.`mlflow.parentRunId` = '{run.mlflow_run_id}'"
    seeds = client.search_runs([client.get_run(run.mlflow_run_id).info.experiment_id], tag)
    assert len(seeds) == 2
    for seed in seeds:
        assert_refused(Path(run), "is one seed of two-seeds", seed.info.run_id)
    Run.find(run.repeats[1].run).update(status="running", started=time.time())  # after Ctrl-C
    assert depthscene.clean(run, yes=True).deleted == [run.run]


def test_runs_lists_the_newest_first_whatever_their_state(own_home):
    (new_run("damaged").folder / "run.json").write_bytes(b"{")
    new_run("vanished", "running").update(started=time.time() - 3600)
    new_run("starting", "running")
    (own_home / "runs/notes").mkdir()
    result = depthscene.runs()
    states = [("starting", "running"), ("vanished", "killed"), ("damaged", "unreadable")]
    assert [(each.name, each.status) for each in result.runs] == states
    assert result.cache_bytes == 5
    depthscene.clean("damaged", "vanished", yes=True)
    assert {folder.name for folder in own_home.glob("runs/*")} == {"starting", "notes"}


def test_clean_deletes_what_is_named_and_follows_no_link(own_home, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "precious").write_text("kept")
    new_run("old"), new_run("kept")
    for link in ("runs/old/link", "runs/old/bundle/link", "cache/encoded/link"):
        (own_home / link).symlink_to(outside)
    (own_home / "cache/notes").write_text("kept")
    result = depthscene.clean("old", own_home / "runs/old", cache=True, yes=True)
    assert result.deleted == [str(own_home / "runs/old"), str(own_home / "cache/encoded")]
    assert {each.name for each in own_home.glob("*/*")} == {"kept", "notes"}
    assert (outside / "precious").read_text() == "kept"


def test_nothing_outside_the_homes_runs_is_deleted(own_home, tmp_path, monkeypatch):
    run = Path(new_run("run").folder.path)
    for copy in (tmp_path / "copy", run / "repeats/seed-1"):
        shutil.copytree(run, copy)
    shutil.copy(run / "run.json", own_home)
    (own_home / "runs/away").symlink_to(tmp_path / "copy")
    (own_home / "runs/alias").symlink_to(run)
    monkeypatch.chdir(own_home / "runs")
    for reference in (
        "..",
        tmp_path / "copy",
        "../../copy",
        run / "repeats/seed-1",
        "away/../copy",
    ):
        assert_refused(tmp_path, "only runs directly in", "run", reference)
    for reference in ("away", "alias", "alias/."):
        assert_refused(tmp_path, "symbolic link", reference)
    assert_refused(tmp_path, "No run has", "run", "absent")
    monkeypatch.chdir(run)
    assert_refused(tmp_path, "Name the runs", "")
    assert_refused(tmp_path, "Name the runs")
    (own_home / "cache").rename(tmp_path / "disk")
    (own_home / "cache").symlink_to(tmp_path / "disk")
    assert_refused(tmp_path, "symbolic link", cache=True)


def test_a_data_set_and_what_an_unfinished_run_needs_are_kept(own_home):
    new_run("run"), new_run("first")
    dataset = Path(__file__).parents[1] / "formats/dataset-v1"
    for place in ("runs/run/data", "cache/encoded/data"):
        shutil.copytree(dataset, own_home / place)
    assert_refused(own_home, "holds a data set", "run")
    assert_refused(own_home, "holds a data set", cache=True)
    assert_refused(own_home, "No run has", own_home / "runs/run/data")

    new_run("second", "killed", **{"depth.estimator": str(own_home / "runs/first/bundle")})
    assert_refused(own_home, "second has not finished", "first")
    assert len(depthscene.clean("first", "second", yes=True).deleted) == 2


def test_a_running_run_keeps_its_folder_name_and_cache_until_it_is_killed(own_home):
    run = new_run("busy", "running")
    assert_refused(own_home, "is running", "busy")  # it has yet to take its lock
    script = f"""if True:
        from depthscene.runs.lock import Location, sole_driver
        with sole_driver(Location({str(run.drivers)!r})):
            input("locked\\n")
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as driver:
        assert driver.stdout.readline() == b"locked\n"
        assert_refused(own_home, "is running", "busy")
        assert_refused(own_home, "uses the cache", cache=True)
        with pytest.raises(UserError, match="exists"):
            new_run("busy")
        driver.kill()
    assert new_run("busy").status() == "finished"
    with sole_driver(run.drivers):  # as an audit holds a finished run
        assert_refused(own_home, "is running", "busy")
    assert len(depthscene.clean("busy", cache=True, yes=True).deleted) == 2


def test_a_name_is_free_again_only_if_its_run_did_no_work(own_home):
    new_run("name", "failed").update(error="no luck")
    (own_home / "runs/name" / INHERITED).touch()
    second = new_run("name", "failed", seed=2)
    assert (second.record().settings["seed"], second.record().error) == (2, None)
    second.write_history([{"round": 1}])
    with pytest.raises(UserError, match="exists"):
        new_run("name")
    assert second.history() == [{"round": 1}]


def test_clean_asks_first_and_needs_a_terminal_to_ask_on(own_home, monkeypatch, capsys):
    run = new_run("run")
    assert_refused(own_home, "no terminal", "run", yes=False)
    assert_refused(own_home, "True or False", "run", yes="no")
    keyboard, terminal = pty.openpty()
    with os.fdopen(terminal) as stdin, os.fdopen(keyboard, "wb", 0) as keys:
        monkeypatch.setattr(sys, "stdin", stdin)
        for answer, kept in ((b"\n", True), (b"no\n", True), (b"y\n", False)):
            keys.write(answer)
            assert bool(depthscene.clean("run").deleted) != kept == run.folder.exists()
            assert str(run.folder) in capsys.readouterr().err


def test_mlflow_forgets_a_cleaned_run_and_not_the_original_of_a_copy(home):
    with tracking.mirrored(run := new_run("to-forget")):
        pass
    client, number = tracking.Store.configured().client(), tracking.run_id(run)
    client.log_text(number, "the user's own", "notes.txt")
    child = client.create_run(
        client.get_run(number).info.experiment_id, tags={"mlflow.parentRunId": number}
    ).info.run_id
    shutil.copytree(run.folder.path, home / "runs/a-copy")
    assert tracking.find_run(number) == run
    depthscene.clean("a-copy", yes=True)
    assert [each.path for each in client.list_artifacts(number)] == ["bundle", "notes.txt"]

    depthscene.clean(number, yes=True)
    assert {client.get_run(each).info.lifecycle_stage for each in (number, child)} == {"deleted"}
    assert [each.path for each in client.list_artifacts(number)] == ["notes.txt"]
    with pytest.raises(UserError, match="No run has"):
        depthscene.evaluate(number)
