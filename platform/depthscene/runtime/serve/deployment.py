"""Runs the HTTP app on Ray Serve, whose replicas classify waiting uploads as one batch."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import ray
from ray import serve

from depthscene.errors import ClusterError, RunError, UserError
from depthscene.machine import usable_cores
from depthscene.ports import free_port
from depthscene.runtime import cluster_address
from depthscene.runtime.cluster import connect, quieten_ray_logs
from depthscene.runtime.deadline import Deadline
from depthscene.runtime.gpus import check_granted_gpu
from depthscene.runtime.parcel import Parcel
from depthscene.runtime.quiet_start import keep_grpc_on_loopback
from depthscene.runtime.resources import (
    CPUS_PER_GPU,
    LEAST_CPUS,
    Allocation,
    allocate,
    gpu_share,
    launchable_nodes,
    uses_gpus,
    when_free,
)
from depthscene.runtime.shared_storage import check_nodes
from depthscene.storage import Location

if TYPE_CHECKING:
    from depthscene.inference.classifier import Sensor
    from depthscene.inference.prediction import Prediction
    from depthscene.runtime.serve.routes import Upload

log = logging.getLogger(__name__)

LARGEST_BATCH = 16
BATCHES_AT_ONCE = 2
"""One decodes while the other computes."""
REQUESTS_PER_REPLICA = 2 * BATCHES_AT_ONCE * LARGEST_BATCH
MOST_WAITING = 512
"""Past this many, Serve answers 503."""


def start_server(
    bundle: Location, sensor: "Sensor", host: str, port: int, replicas: int, device: str
) -> tuple[str, Callable[[], None]]:
    """Returns the server's address, and what stops it."""
    if not cluster_address() or port == 0:  # a cluster listens on its head node
        port = free_port(host, port)
    if host not in ("127.0.0.1", "localhost", "::1"):
        log.warning("Anyone who can reach %s can use this server: it asks for no password.", host)
    connect()
    quieten_ray_logs()
    logging.getLogger("ray.serve").setLevel(logging.ERROR)
    if serve.status().proxies:
        raise UserError("Ray Serve already runs on this cluster. Stop that server first.")
    check_nodes(reads=[bundle])
    share = replica_shares(replicas, device)
    # No CPU is reserved, so that a notebook can train or evaluate while it serves. An autoscaler
    # needs to see a request, though, or every replica would run on the head.
    reserved = when_free(share, exact=True).cpus if launchable_nodes() else 0
    deployment = serve.deployment(
        serve.ingress(_replicas_app)(Replica),
        name="depthscene",
        num_replicas=replicas,
        max_ongoing_requests=REQUESTS_PER_REPLICA,
        max_queued_requests=MOST_WAITING,
        max_constructor_retry_count=1,
        graceful_shutdown_wait_loop_s=0.1,
        ray_actor_options={"num_cpus": reserved, "num_gpus": share.gpus},
    )
    quiet = {"log_level": "WARNING", "enable_access_log": False}
    try:
        serve.start("HeadOnly", {"host": host, "port": port}, logging_config=quiet)
        app = deployment.bind(Parcel((bundle, sensor)), share)
        with Deadline(share).enforced_by(serve.shutdown):
            serve.run(app, logging_config=quiet)
    except (RuntimeError, ray.exceptions.RayError) as error:
        try:
            cause = _replicas_error() or error
        finally:
            serve.shutdown()
        raise RunError(f"The server did not start: {cause}") from error
    except BaseException:
        serve.shutdown()
        raise
    return f"http://{f'[{host}]' if ':' in host else host}:{port}", serve.shutdown


def replica_shares(replicas: int, device: str) -> Allocation:
    gpus = gpu_share(replicas) if uses_gpus(device) else 0
    if device == "cuda" and not gpus:
        raise UserError("A GPU was asked for, but the cluster has none. Use --device cpu or auto.")
    share = replace(allocate(replicas, "cpu"), gpus=gpus)
    if not launchable_nodes():
        return share
    return replace(share, cpus=CPUS_PER_GPU).narrowed_for(replicas, LEAST_CPUS)


def _replicas_error() -> str:
    """Serve's own error says only that the deployment failed."""
    apps = serve.status().applications.values()
    said = "\n".join(each.message for app in apps for each in app.deployments.values())
    return said.rpartition(f"{ClusterError.__name__}: ")[2].strip()  # ours needs no traceback


def _replicas_app() -> Any:
    """Serve calls this in a replica's own process, once the replica is made."""
    return Replica.app


class Replica:
    app: Any

    def __init__(self, parcel: Parcel, share: Allocation) -> None:
        import torch

        from depthscene.inference.bundle import Bundle
        from depthscene.inference.classifier import Classifier
        from depthscene.numerics.devices import local_device
        from depthscene.runtime.serve.routes import build_app

        keep_grpc_on_loopback()
        check_granted_gpu()
        bundle, sensor = parcel.open()
        torch.set_num_threads(min(share.threads, usable_cores()))
        device = local_device("cuda" if share.gpus else "cpu")
        self.classifier = Classifier(Bundle.load(bundle, device), sensor)
        Replica.app = build_app(self.classifier, self.classify)

    @serve.batch(
        max_batch_size=LARGEST_BATCH,
        batch_wait_timeout_s=0,  # a lone request waits for no other
        max_concurrent_batches=BATCHES_AT_ONCE,
    )
    async def classify(self, uploads: "list[Upload]") -> "list[Prediction | Exception]":
        return await asyncio.to_thread(self._classify, uploads)

    def _classify(self, uploads: "list[Upload]") -> "list[Prediction | Exception]":
        """A bad upload gets its error, and the rest of its batch their answers."""
        classifier, errors = self.classifier, {}

        def readable() -> Iterator[Any]:
            for place, upload in enumerate(uploads):
                try:
                    reading = classifier.read(upload.rgb, upload.depth, upload.sensor)
                    yield replace(reading, name=upload.name)
                except UserError as error:
                    errors[place] = error

        try:
            answers = iter(classifier.classify(readable()))
        except Exception as error:  # whatever one frame causes must not fail the others
            if len(uploads) > 1:
                return [self._classify([upload])[0] for upload in uploads]
            log.exception("A frame could not be classified.")
            return [RunError(f"The frame could not be classified: {error}")]
        return [errors.get(place) or next(answers) for place in range(len(uploads))]
