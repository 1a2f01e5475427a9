"""Open MLflow's UI."""

import logging

from depthscene.api.serving import Server

log = logging.getLogger(__name__)


def ui(*, port: int = 5000) -> Server:
    """Open MLflow's UI on the store that holds your runs.

    Runs that an outage left behind are sent first. A configured server's own address is given.

    Parameters
    ----------
    port
        On 127.0.0.1. 0 takes any free port.
    """
    from depthscene.runs.folder import Run
    from depthscene.storage import home
    from depthscene.tracking import Store, catch_up
    from depthscene.tracking.ui import start_ui

    for folder in (home() / "runs").children():
        catch_up(Run(folder))
    server = Server(*start_ui(store := Store.configured(), port), not store.is_server)
    scores = 'open "Views" and choose "Scores"' if server.is_ours else 'tick them under "Columns"'
    log.info('If MLflow hides the runs, press "Model training" at its top left.')
    log.info("If it hides their scores, %s.", scores)
    return server
