import json
import re
import shutil
import socket
from urllib.parse import urlsplit
from urllib.request import urlopen

import psutil
import pytest

import depthscene
from depthscene.errors import UserError


def test_the_ui_opens_on_the_scores_on_loopback_and_stops(searched, request, told):
    told.set_level("INFO", "depthscene")
    before = set(psutil.Process().children(recursive=True))
    with depthscene.ui(port=0) as server:
        started = [
            process
            for process in set(psutil.Process().children(recursive=True)) - before
            if "mlflow" in " ".join(process.cmdline())
        ]
        listening = [c.laddr.ip for p in started for c in p.net_connections() if not c.raddr]
        assert listening == ["127.0.0.1"]
        site, run_id = f"http://{urlsplit(server.url).netloc}", searched.mlflow_run_id
        run = json.load(urlopen(f"{site}/api/2.0/mlflow/runs/get?run_id={run_id}"))["run"]
        assert run["info"]["status"] == "FINISHED"
        plot = urlopen(f"{site}/get-artifact?path=plots/curves.png&run_uuid={run_id}").read()
        assert plot.startswith(b"\x89PNG")
        if shutil.which("chromium"):
            (page := request.getfixturevalue("page")).goto(server.url)
            cells = page.locator("[role=gridcell][col-id*='validation.mean_class_accuracy']")
            cells.filter(has_text=re.compile(r"\d")).first.wait_for(timeout=120_000)
    assert 'press "Model training"' in told.text
    alive = psutil.wait_procs(started, timeout=20)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_a_busy_port_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="--port"):
        depthscene.ui(port=taken.getsockname()[1])
