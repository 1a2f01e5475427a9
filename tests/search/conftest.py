import pytest

from depthscene.tracking import Store


@pytest.fixture(scope="session")
def mlflow_children():
    """A search's child runs, in the order of its trials."""

    def children(mlflow_run_id):
        store = Store.configured()
        condition = f"tags.`mlflow.parentRunId` = '{mlflow_run_id}'"
        found = store.client().search_runs([store.experiment_id(store.client())], condition)
        return sorted(found, key=lambda child: int(child.data.tags["depthscene.trial"]))

    return children


@pytest.fixture(scope="session")
def searched(rooms):
    """A grid in this process: one rate diverges, two learn, and the last is too slow to be kept."""
    import depthscene

    space = {"method.learning_rate": [1e30, 0.005, 0.01, 1e-9]}
    settings = {"scaling.workers": 0, "method.epochs": 8, "search.space": space}
    return depthscene.tune("acm-tiny", rooms, settings)
