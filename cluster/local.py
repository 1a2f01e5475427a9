"""Run a Ray cluster of several nodes on this machine, until Ctrl-C."""

import argparse
import signal
from contextlib import suppress

from depthscene.runtime.local_cluster import local_cluster

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--nodes", type=int, default=2)
parser.add_argument("--cpus", type=int, default=1, help="of each node")
parser.add_argument("--port", type=int, default=8265, help="of the dashboard and jobs server")
args = parser.parse_args()

with local_cluster(args.nodes, args.cpus, args.port) as cluster, suppress(KeyboardInterrupt):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(
        f"export RAY_ADDRESS={cluster.address} RAY_API_SERVER_ADDRESS={cluster.jobs_url}",
        flush=True,
    )
    while True:
        signal.pause()
