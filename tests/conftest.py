import logging
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import depthscene

# Ray lowers its workers' priority, and on a busy machine tests would then time out.
os.environ.setdefault("RAY_worker_niceness", "0")
# Tests run side by side, and threads that wait for each other crawl on a busy machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_data") and not os.environ.get("DEPTHSCENE_TEST_DATA"):
        pytest.skip("DEPTHSCENE_TEST_DATA is not set")
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def real_data():
    return Path(os.environ["DEPTHSCENE_TEST_DATA"]).absolute()


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """One home for the session, so that caches and MLflow's schema are made once."""
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEPTHSCENE_HOME", str(folder))
        for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
            patch.delenv(name, raising=False)
        yield folder


@pytest.fixture
def told(caplog, monkeypatch):
    """What the package logs, even after a command has run in this process."""
    monkeypatch.setattr(logging.getLogger("depthscene"), "propagate", True)
    return caplog


@pytest.fixture(scope="session")
def rooms_manifest(tmp_path_factory):
    """96 generated frames in 4 classes: 72 to train on and 24 to test."""
    from depthscene.data.rooms import write_rooms

    return write_rooms(tmp_path_factory.mktemp("captures"))


@pytest.fixture(scope="session")
def rooms(rooms_manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("datasets") / "rooms"
    depthscene.ingest(rooms_manifest, folder, depth_unit="mm", workers=0)
    return folder


QUICK_SETTINGS = {
    "acm-tiny": {"method.epochs": 8},
    "dmp": {"method.codewords": 16, "method.depth_clusters": 2, "method.svm_c": 1},
}


@pytest.fixture(scope="session", params=list(QUICK_SETTINGS))
def trained(request, rooms, home):
    """A finished run of each method, trained in this process."""
    settings = QUICK_SETTINGS[request.param] | {"scaling.workers": 0}
    return depthscene.train(request.param, rooms, settings)


@pytest.fixture(scope="session")
def cluster():
    """The product's own local Ray, shared by every test that runs in this process."""
    import ray

    from depthscene.runtime.cluster import connect

    connect()
    yield
    ray.shutdown()


@pytest.fixture
def page():
    """A tab in Chromium. `page.requested` lists the addresses that it asked for."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no chromium on PATH")
    from playwright.sync_api import sync_playwright

    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
        tab.requested = []
        tab.on("request", lambda request: tab.requested.append(request.url))
        yield tab
