import os
from pathlib import Path

import pytest
from hypothesis import settings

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
