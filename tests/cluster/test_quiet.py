"""By default the product contacts nothing, and listens on loopback alone."""

import os
import socketserver
import sys
import threading

import psutil
import pytest

from cluster.processes import Process, depthscene, listening_addresses, titled

pytestmark = pytest.mark.ray
QUIETENING = ("RAY_", "MLFLOW_", "GLOO_", "NCCL_", "HF_", "AWS_", "PYTEST_", "CI", "DO_NOT_TRACK")


@pytest.fixture
def as_a_new_user(tmp_path):
    """An environment with a fresh home and a proxy, and the requests that reach the proxy."""
    interfaces = [name for name, state in psutil.net_if_stats().items() if state.isup]
    if interfaces != ["lo"]:
        pytest.skip("a failure could reach the network: run it where there is only loopback")
    requests = []

    class Recorder(socketserver.StreamRequestHandler):
        def handle(self):
            requests.append(self.rfile.readline().decode().strip())
            self.wfile.write(b"HTTP/1.0 403 Forbidden\r\n\r\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Recorder) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{proxy.server_address[1]}"
        proxies = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": "127.0.0.1"}
        environment = {name: None for name in os.environ if name.startswith(QUIETENING)}
        environment |= proxies | {name.upper(): value for name, value in proxies.items()}
        environment |= {"HOME": str(tmp_path), "DEPTHSCENE_HOME": None, "XDG_CONFIG_HOME": None}
        yield environment, requests
        proxy.shutdown()


def assert_on_loopback(addresses):
    assert {address.ip.removeprefix("::ffff:") for address in addresses} <= {"127.0.0.1", "::1"}


def test_the_proxy_hears_what_a_library_asks_for(as_a_new_user):
    environment, requests = as_a_new_user
    code = "import requests; requests.get('http://control.invalid/')"
    with Process(sys.executable, "-c", code, env=environment) as control:
        control.finish()
    assert requests == ["GET http://control.invalid/ HTTP/1.1"]


def test_training_on_two_workers_is_quiet(as_a_new_user, many_rooms):
    environment, requests = as_a_new_user
    settings = ["scaling.workers=2", "scaling.device=cpu", "method.epochs=4"]
    everyone, workers = set(), set()
    with depthscene(
        "train", "acm-tiny", f"data={many_rooms}", *settings, env=environment
    ) as command:
        while command.poll() is None:
            family = command.family()
            everyone.update(listening_addresses(family))
            workers.update(listening_addresses(titled(family, "ray::RayTrainWorker")))
            threading.Event().wait(0.3)
        output = command.finish()
    assert requests == []
    assert len(workers) >= 5, "Ray and gloo listen in each worker, and torch's store in the first"
    assert_on_loopback(everyone)
    assert ".cc:" not in output
    assert "Warning" not in output


def test_the_local_cluster_is_quiet_though_it_has_a_dashboard(as_a_new_user):
    environment, requests = as_a_new_user
    with Process(
        sys.executable, "cluster/local.py", "--nodes=1", "--port=0", env=environment
    ) as cluster:
        cluster.until(lambda: "export" in cluster.output)
        url = cluster.output.split("RAY_API_SERVER_ADDRESS=")[1].split()[0]
        with Process(
            "ray", "job", "submit", "--address", url, "--", "true", env=environment
        ) as job:
            job.finish()
        assert_on_loopback(listening_addresses(cluster.family()))
        cluster.terminate()
        cluster.finish()
    assert requests == []
