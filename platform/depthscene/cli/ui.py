"""The `ui` command."""

import json
import signal
from contextlib import suppress

import depthscene
from depthscene.cli.output import AsJson


def ui(*, port: int = 5000, as_json: AsJson = False) -> None:
    """Open MLflow's UI on the store that holds your runs.

    Parameters
    ----------
    port
        On 127.0.0.1. 0 takes any free port.
    """
    from depthscene.tracking import Store

    with depthscene.ui(port=port) as server, suppress(KeyboardInterrupt):
        message = f"MLflow's UI is at {server.url}"
        print(json.dumps({"url": server.url}) if as_json else message, flush=True)
        if not Store.configured().is_server:
            signal.pause()
