"""Several Ray nodes on this machine, with a jobs server, for trying a job before it goes out."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from ray._private import services
from ray.cluster_utils import Cluster

from depthscene.runtime.cluster import on_loopback

QUICK_HEALTH_CHECKS = {"health_check_period_ms": 1000}


@dataclass(frozen=True)
class LocalCluster:
    address: str
    jobs_url: str


@contextmanager
def local_cluster(nodes: int, cpus: int, port: int) -> Iterator[LocalCluster]:
    """It listens on loopback alone and contacts nothing. Leaving the block ends it."""
    # Not under the user's TMPDIR, which may be too long for the path of a socket.
    with (
        TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as scratch,
        patch.dict(os.environ, RAY_TMPDIR=scratch),
        on_loopback(),
    ):
        each = {"num_cpus": cpus, "object_store_memory": 1 << 30, "metrics_export_port": 0}
        cluster = Cluster()
        try:
            with _dashboard_without_probes(Path(scratch)):
                cluster.add_node(
                    include_dashboard=True,
                    dashboard_host="127.0.0.1",
                    dashboard_port=port,
                    dashboard_agent_listen_port=0,
                    no_monitor=True,
                    _system_config=dict(QUICK_HEALTH_CHECKS),
                    **each,
                )
            for number in range(1, nodes):
                # Nodes that shared a folder would unpack a job's files over each other's.
                cluster.add_node(temp_dir=f"{scratch}/{number}", **each)
            yield LocalCluster(cluster.address, f"http://{cluster.webui_url}")
        finally:
            cluster.shutdown()


@contextmanager
def _dashboard_without_probes(home: Path) -> Iterator[None]:
    """The dashboard asks cloud metadata addresses who hosts it, unless its home says already.

    It also tells Ray's usage server that statistics are off, unless it has no address for that.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    token_file = os.environ.get("RAY_AUTH_TOKEN_PATH") or str(Path.home() / ".ray/auth_token")
    start = services.start_api_server

    def start_in_scratch_home(*arguments: Any, **options: Any) -> Any:
        token = {} if "RAY_AUTH_TOKEN" in os.environ else {"RAY_AUTH_TOKEN_PATH": token_file}
        with patch.dict(os.environ, token, HOME=str(home), RAY_USAGE_STATS_REPORT_URL=""):
            return start(*arguments, **options)

    with patch.object(services, "start_api_server", start_in_scratch_home):
        yield
