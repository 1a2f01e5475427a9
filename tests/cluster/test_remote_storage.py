"""A real S3 server and a real tracking server."""

import json
import os
import pickle
import shutil
import sys
import threading
import urllib.request
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from pyarrow import fs
from safetensors.torch import save as tensor_bytes
from scipy.io import savemat

import depthscene as api
from cluster.flaky_proxy import FAULTS, flaky_proxy
from cluster.processes import (
    PATIENCE_S,
    ROOT,
    Process,
    answers,
    depthscene,
    free_ports,
    rounds_done,
    run_named,
    within,
)
from data.captures import colour, ingested, millimetres, save, write_frames, write_manifest
from data.recordings import clip, write_bag, write_tum, write_video
from data.test_official import write_nyuv2
from depthscene import config
from depthscene.bucket_path import readable_path
from depthscene.data.dataset import Dataset
from depthscene.data.sources import SOURCES
from depthscene.data.sources.base import Choices
from depthscene.errors import RunError
from depthscene.estimator.files import locate
from depthscene.methods.acm.backbones.loading import TinyNet
from depthscene.model_folders import digest
from depthscene.runs.folder import Run
from depthscene.runs.trials import read_trials
from depthscene.s3 import is_outage
from depthscene.storage import Location
from depthscene.tables import read_table, write_table
from depthscene.tracking import Store, run_id

KEY, SECRET, PASSWORD = "test-key-7f3a", "test-secret/91c4e2", "test-password-55d0"
HERE = {"scaling.workers": 0, "scaling.device": "cpu", "method.epochs": 3}


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    weed = shutil.which("weed") or shutil.which("weed", path=ROOT / ".tools/bin")
    if not weed:
        pytest.skip("needs seaweedfs: micromamba create -p ./.tools -c conda-forge seaweedfs")
    folder = tmp_path_factory.mktemp("s3")
    users = [  # the server makes any bucket that its owner writes to, which AWS does not
        {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": actions}
        for key, actions in (("owner", ["Admin"]), (KEY, ["Read", "Write", "List"]))
    ]
    (folder / "users.json").write_text(json.dumps({"identities": users}))
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = ports | {
        "dir": folder,
        "ip": "127.0.0.1",
        "s3.config": folder / "users.json",
        "s3.port.iceberg": 0,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 32,
    }
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    words = [f"-{name}={value}" for name, value in options.items()]
    with (
        Process(weed, "server", "-s3", *words, cwd=folder) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        patch.setenv("AWS_ACCESS_KEY_ID", KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        server.until(lambda: answers(ports["s3.port"]))
        owner = fs.S3FileSystem(
            access_key="owner",
            secret_key=SECRET,
            endpoint_override=endpoint,
            region="us-east-1",
            allow_bucket_creation=True,
        )
        owner.create_dir("scenes")
        yield Location("s3://scenes")


@pytest.fixture
def proxy(bucket, monkeypatch):
    with flaky_proxy(os.environ["AWS_ENDPOINT_URL"]) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy


@pytest.fixture
def prefix(bucket, tmp_path, monkeypatch):
    """This test's own part of the bucket."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return bucket / tmp_path.name


@pytest.fixture
def remote_home(prefix, home, monkeypatch):
    store = Store.configured()
    store.experiment_id(store.client())  # made now, it keeps its artifacts in the tests' home
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.uri)
    monkeypatch.setenv("DEPTHSCENE_HOME", f"{prefix}/home")


def upload(folder, target):
    for file in filter(Path.is_file, Path(folder).rglob("*")):
        (target / file.relative_to(folder).as_posix()).write_bytes(file.read_bytes())
    return target


def tiny_weights(file, seed):
    torch.manual_seed(seed)
    file.write_bytes(tensor_bytes(TinyNet().state_dict()))
    return {"method.weights": str(file), "method.frozen": True}


def curve(run):
    return [entry["metrics"] for entry in run.history()]


@contextmanager
def tracking_server(folder, port):
    words = [
        "server",
        "--port",
        port,
        "--workers=1",
        f"--backend-store-uri=sqlite:///{folder}/mlflow.db",
    ]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}

    def healthy():
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
            return True

    with Process(sys.executable, "-m", "mlflow", *words, env=quiet, cwd=folder) as server:
        server.until(healthy)
        yield


@pytest.mark.ray
def test_a_run_lives_in_s3_and_outlasts_an_outage_and_its_tracking_server(
    bucket, proxy, rooms_manifest, tmp_path, monkeypatch
):
    [port] = free_ports(1)
    monkeypatch.setenv("DEPTHSCENE_HOME", f"{bucket}/home")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://someone:{PASSWORD}@127.0.0.1:{port}")
    api.ingest(rooms_manifest, f"{bucket}/rooms", depth_unit="mm", workers=0)
    run = run_named("remote")
    train = ["acm-tiny", f"data={bucket}/rooms", "name=remote", "scaling.resident_gb=0"]
    train += ["scaling.workers=1"]
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    proxy.fail("PUT", "history.json", times=2, after=8)

    with tracking_server(tmp_path, port):
        command = depthscene("train", *train, "method.epochs=16", "checkpoints.interval_s=0.5")
        command.until(lambda: rounds_done(run) >= 2 and run_id(run))
    with command:
        assert run.status() == "running"
        output = command.finish()
    assert "Going on from what was saved (failure 1 of 3)" in output
    assert "does not have all of this run yet" in output
    assert (run.status(), rounds_done(run)) == ("finished", 16)

    with tracking_server(tmp_path, port):
        result = api.resume(run.name)
        client = Store.configured().client()
        tracked = client.get_run(result.mlflow_run_id)
        losses = {m.step: m.value for m in client.get_metric_history(result.mlflow_run_id, "loss")}
        assert losses == {entry["round"]: entry["metrics"]["loss"] for entry in run.history()}
        assert tracked.info.status == "FINISHED"
        assert api.evaluate(result.mlflow_run_id, workers=0).mean_class_accuracy > 0.5

    with (bucket / "home").as_local_folder() as home:
        assert list(home.glob("cache/encoded/*/*.parquet"))
        assert (home / "runs/remote/report.html").exists()
        files = [
            file for folder in (home, tmp_path) for file in folder.rglob("*") if file.is_file()
        ]
        written = b"".join(map(Path.read_bytes, files)) + output.encode()
    assert not [secret for secret in (KEY, SECRET, PASSWORD) if secret.encode() in written]


def test_runs_in_s3_are_listed_and_cleaned(prefix, remote_home):
    for name in ("run", "run", "run-2"):  # the first fails before any work
        experiment = config.load("dmp", {"data": "/frames", "name": name})
        (run := Run.create(experiment, "dmp", "train", "f00d", "")).update(status="failed")
    (prefix / "home/cache/encoded/encoder/block.parquet").write_bytes(b"12345")
    assert api.runs().cache_bytes == 5
    api.clean("run", cache=True, yes=True)
    left = api.runs()
    assert ([each.name for each in left.runs], left.cache_bytes) == ([run.name], 0)


def test_wrong_keys_give_a_clear_error_without_them(bucket):
    wrong = {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    with depthscene("inspect", f"{bucket}/rooms", env=wrong) as command:
        output = command.finish(2)
    assert "s3://scenes/rooms cannot be read" in output
    assert "not-the-secret" not in output


@pytest.mark.parametrize(
    "address", [f"s3://{KEY}:{SECRET}@scenes/rooms", f"s3://scenes/rooms?secret_key={SECRET}"]
)
def test_an_address_with_credentials_is_refused_and_not_repeated(address):
    with pytest.raises(api.UserError, match="AWS_SECRET_ACCESS_KEY") as refusal:
        Location.of(address)
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize("rows", [1, 5000])
def test_a_file_that_is_rewritten_as_it_is_read_is_never_torn(proxy, prefix, rows):
    def rewritten_once_its_size_is_known(read):
        def fault(method, path):
            if method == "GET" and path.endswith(file.name) and pending:
                write_table(pending.pop(), file)

        write_table(pa.table({"n": range(100)}), file)
        pending, proxy.fault = [new], fault
        return read()

    def copied():
        with prefix.as_local_folder() as folder:
            return read_table(Location.of(folder) / file.name)

    file, new = prefix / "table.parquet", pa.table({"n": range(rows)})
    assert rewritten_once_its_size_is_known(file.read_bytes) == file.read_bytes()
    for read in (lambda: read_table(file), lambda: read_table(file, ["n"]), copied):
        assert rewritten_once_its_size_is_known(read) == new


def test_a_file_that_is_deleted_as_it_is_read_is_missing(proxy, prefix):
    (file := prefix / "driver.json").write_json({})
    proxy.fault = lambda method, path: (
        file.remove() if method == "GET" and "json" in path[-4:] else None
    )
    with pytest.raises(FileNotFoundError):
        file.read_json()


@pytest.mark.parametrize("fault", FAULTS)
def test_the_client_that_ray_is_sent_outlasts_a_run_of_faults(proxy, prefix, fault):
    (file := prefix / "file").write_bytes(content := b"content" * 100)
    pickled, faults = pickle.dumps(file.filesystem), [fault] * 4
    proxy.fault = lambda method, path: faults.pop() if faults and method == "GET" else None
    with pickle.loads(pickled).open_input_file(file.path) as opened:
        assert (opened.read(), faults) == (content, [])
    assert KEY.encode() not in pickled and SECRET.encode() not in pickled


def test_a_file_shorter_than_the_servers_error_is_asked_for_again(proxy, prefix):
    (file := prefix / "run.json").write_json({"status": "running"})
    reads = proxy.fail("GET", file.name, times=4)
    assert (file.read_json(), len(reads)) == ({"status": "running"}, 5)


def test_an_outage_costs_training_one_of_its_failures(proxy, remote_home, rooms, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    settings = HERE | {"scaling.max_failures": 1, "checkpoints.interval_s": 0}
    writes = proxy.fail("PUT", "history.json", times=2, after=2)
    api.train("acm-tiny", rooms, settings | {"name": "once"})
    assert len(writes) == 3 + 2, "it did not go on from its checkpoint"

    writes = proxy.fail("PUT", "history.json", times=100, after=1)
    with pytest.raises(RunError, match=r"(?s)SLOW_DOWN.*depthscene resume"):
        api.train("acm-tiny", rooms, settings | {"name": "lasting"})
    assert (len(writes), run_named("lasting").status()) == (1 + 2 * 2, "failed")
    proxy.fail("PUT", "", times=0)
    api.resume("lasting")
    assert curve(run_named("lasting")) == curve(run_named("once"))


def test_a_trial_that_meets_an_outage_is_tried_again(proxy, remote_home, rooms, monkeypatch, told):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    proxy.fail("PUT", "0001.parquet", times=2)
    space = {"search.space": {"method.graph_nodes": [0, 4]}, "search.prune": False}
    result = api.tune("acm-tiny", rooms, HERE | space)
    assert [(trial.status, trial.rounds) for trial in result.trials] == [("finished", 3)] * 2
    assert "Trying the trial again (failure 1 of 3)" in told.text


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("DEPTHSCENE_HOME", "s3://absent/home", "in bucket 'absent'"),
        ("AWS_ACCESS_KEY_ID", "not-the-key", "ACCESS_DENIED"),
    ],
)
def test_a_fault_that_will_not_pass_is_not_tried_again(
    proxy, remote_home, rooms, monkeypatch, variable, value, cause
):
    monkeypatch.setenv(variable, value)
    with within(10), pytest.raises(OSError, match=cause) as refusal:
        api.train("acm-tiny", rooms, HERE)
    assert not is_outage(refusal.value)


@pytest.mark.ray
def test_eight_trials_at_once_lose_none_when_one_request_in_20_fails(
    proxy, prefix, remote_home, rooms_manifest, rooms, tmp_path
):
    def fault(method, path):
        if method == "PUT" and "/trials/" in path and path.endswith(".parquet"):
            last_rounds.add(path)  # each waits for the others, so all eight are running at once
            if len(last_rounds) == 8:
                together.set()
            together.wait(PATIENCE_S)
        number, rest = divmod(next(requests), 20)
        return None if rest else FAULTS[number % len(FAULTS)]

    source = upload(rooms_manifest.parent, prefix / "captures")
    settings = tiny_weights(prefix / "tiny.safetensors", 0) | {
        "name": "flaky",
        "method.epochs": 3,
        "scaling.device": "cpu",
        "scaling.max_failures": 0,
        "search.space": {"method.learning_rate": [n / 1000 for n in range(1, 9)]},
        "search.concurrency": 8,
        "search.prune": False,
    }
    script = f"""if True:
        import depthscene
        depthscene.ingest("{source}", "{prefix}/rooms", depth_unit="mm", workers=1)
        depthscene.tune("acm-tiny", "{prefix}/rooms", {settings})
    """
    last_rounds, together, requests, proxy.fault = set(), threading.Event(), count(1), fault
    with Process(sys.executable, "-c", script, env={"RAY_OVERRIDE_RESOURCES": '{"CPU": 8}'}) as job:
        job.finish()
    assert together.is_set() and next(requests) > 20 * 20
    assert [trial.status for trial in read_trials(run_named("flaky"))] == ["finished"] * 8
    assert Dataset.open(prefix / "rooms").fingerprint == Dataset.open(rooms).fingerprint


def a_manifest(folder):
    rows = write_frames(folder)
    write_manifest(
        folder / "lists", [[f"../{a.upper()}", f"..\\{b}", *rest] for a, b, *rest in rows]
    )
    return "lists/manifest.csv", {"depth_unit": "mm"}


def class_folders(folder):
    for n in range(8):
        name = f"download/{('train', 'test')[n > 5]}/{('café', 'hall #1?')[n % 2]}/{n}"
        save(folder / f"{name}.png", colour(n))
        save(folder / f"{name}_d.png", millimetres(n))
    save(folder / "download/train/.hidden/9.png", colour(9))
    save(folder / "notes.txt", b"")
    return "", {"depth_unit": "mm"}


def nyuv2(folder):
    metres = np.float32([millimetres(n, (24, 32)) for n in range(3)]) / 1000
    rooms = ["kitchen_0001", "office_0001", "office_0002"]
    write_nyuv2(folder, [colour(n) for n in range(3)], metres, rooms)
    savemat(folder / "splits.mat", {"trainNdxs": [[1], [2]], "testNdxs": [[3]]})
    return "", {}


def sunrgbd(folder):
    for n, scene in enumerate([b"office", b"lab"]):
        frame = folder / f"SUNRGBD/kv1/NYUdata/{n}"
        save(frame / "image/x.jpg", colour(n))
        save(frame / "depth_bfx/y.png", millimetres(n) << 3)
        save(frame / "scene.txt", scene)
        save(frame / "intrinsics.txt", b"30 0 16 0 29 12 0 0 1")
    names = np.array([f"/SUNRGBD/kv1/NYUdata/{n}" for n in range(3)], object)
    savemat(folder / "allsplit.mat", {"alltrain": names[:1], "alltest": names[1:]})
    return "SUNRGBD", {"skip_bad": True}


def mit67(folder):
    for n, name in enumerate(["bar/a b.jpg", "gym/c.jpg"]):
        save(folder / "Images" / name, colour(n))
    save(folder / "TrainImages.txt", b"bar/a b.jpg\r\nbar/gone.jpg")
    save(folder / "TestImages.txt", b"gym/c.jpg")
    return "", {"skip_bad": True}


def sun397(folder):
    for n in range(10):
        court = ("indoor", "outdoor")[n % 2]
        save(folder / f"SUN397/v/volleyball_court/{court}/sun_{n}.jpg", colour(n))
    return "", {}


def recordings(folder):
    write_bag(folder / "hall/a.bag", clip(0, 2))
    write_bag(folder / "hall/mcap", clip(2, 2))
    write_tum(folder / "den/seq1", clip(4, 2))
    write_video(folder / "den/walk.mp4", [rgb for rgb, _ in clip(6, 2)])
    return "", {"depth_unit": "mm"}


@pytest.mark.parametrize(
    "layout", [a_manifest, class_folders, recordings, nyuv2, sunrgbd, mit67, sun397]
)
def test_a_source_in_s3_gives_what_its_local_copy_does(prefix, tmp_path, layout):
    (folder := tmp_path / "source").mkdir()
    inside, options = layout(folder)
    local = ingested(folder / inside, tmp_path / "local", **options)
    remote = ingested(f"{upload(folder, prefix)}/{inside}", tmp_path / "remote", **options)
    assert (remote.fingerprint, remote.origin) == (local.fingerprint, local.origin)
    assert remote.index == local.index


def test_a_manifest_may_mix_addresses_with_paths(prefix, tmp_path):
    rows = write_frames(folder := tmp_path / "source")
    local = ingested(write_manifest(folder, rows), tmp_path / "local", depth_unit="mm")
    write_manifest(folder, [[f"{prefix}/{a}", f"{folder}/{b}", *rest] for a, b, *rest in rows])
    for number, source in enumerate([folder, upload(folder, prefix)]):
        mixed = ingested(str(source), tmp_path / f"mixed-{number}", depth_unit="mm")
        assert mixed.fingerprint == local.fingerprint


def test_listing_class_folders_fetches_only_the_heads_of_files(proxy, prefix, tmp_path):
    files = [save(tmp_path / f"{n % 2}/{n}.png", colour(n, (300, 400))) for n in range(4)]
    source = readable_path(str(upload(tmp_path, prefix)))
    assert len(SOURCES["folders"].listing(source, Choices()).entries) == 4
    assert proxy.bytes_read < sum(file.stat().st_size for file in files) / 10


def test_an_outage_is_not_taken_for_a_bad_file(proxy, prefix, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    class_folders(tmp_path / "source")
    source = str(upload(tmp_path / "source", prefix / "source"))
    ingest = partial(ingested, source, prefix / "set", depth_unit="mm", skip_bad=True)
    for earlier_reads in (0, 1):  # to tell colour from depth, and then to store it
        proxy.fail("GET", "/0.png", times=1, after=earlier_reads)
        with pytest.raises((OSError, api.UserError), match="AWS Error") as refusal:
            ingest()
        assert "--skip-bad" not in str(refusal.value)
    dataset = ingest()
    proxy.fail("GET", ".parquet", times=1)
    # The error lands in a buffer of the file's size. Stale bytes after it hide its own code.
    with pytest.raises(OSError, match=r"SLOW_DOWN|SERVICE_UNAVAILABLE"):
        dataset.read_stored(0)


def test_a_source_that_is_absent_or_forbidden_is_named(bucket, tmp_path, monkeypatch):
    for source in (f"{bucket}/absent", "s3://absent", "s3://absent/captures"):
        with pytest.raises(api.UserError, match=f"The source {source} does not exist"):
            api.ingest(source, tmp_path / "set")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "not-the-key")
    with pytest.raises(api.UserError, match=f"{bucket}/captures cannot be read.*ACCESS_DENIED"):
        api.ingest(f"{bucket}/captures", tmp_path / "set")


def test_weights_in_s3_are_fetched_once_and_known_by_their_content(proxy, prefix, rooms, tmp_path):
    local, remote = tmp_path / "tiny.safetensors", prefix / "tiny.safetensors"
    with pytest.raises(api.UserError, match=f"there is no file {remote}"):
        api.train("acm-tiny", rooms, HERE | {"method.weights": str(remote)})
    fetches = proxy.fail("GET", remote.name, times=0)
    runs = [
        Run.find(api.train("acm-tiny", rooms, HERE | tiny_weights(file, 0)).run)
        for file in (local, remote)
    ]
    assert curve(runs[0]) == curve(runs[1]) and len(fetches) == 1
    assert runs[1].record().weights == {str(remote): runs[0].record().weights[str(local)]}

    runs[1].update(status="killed")
    tiny_weights(remote, 1)
    with pytest.raises(api.UserError, match=f"The weights {remote} have changed"):
        api.resume(runs[1].name)


def test_an_estimator_in_s3_is_that_of_its_local_copy(prefix, tmp_path):
    for name in ("config.json", "model.safetensors", "README.md"):
        save(tmp_path / "estimator" / name, name.encode())
    remote = upload(tmp_path / "estimator", prefix)
    assert digest(locate(str(remote))) == digest(tmp_path / "estimator")
    with pytest.raises(api.UserError, match=r"has no \.safetensors file"):
        locate(f"{prefix}/absent")
