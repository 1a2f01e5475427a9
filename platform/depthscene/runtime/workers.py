"""Runs a function on Ray Train workers that form one World."""

import signal
import threading
import uuid
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import ray.train
from ray import cloudpickle
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from depthscene.errors import RunError, UserError
from depthscene.runtime.cluster import hush
from depthscene.runtime.resources import Allocation
from depthscene.storage import Location

if TYPE_CHECKING:
    from depthscene.contracts import World

Result = TypeVar("Result")


def run_on_workers(
    work: Callable[["World"], Result], allocation: Allocation, scratch: Location, max_failures: int
) -> Result:
    """Returns rank 0's result. After a lost worker or node, `work` is called again on a new group."""
    trainer_class = DataParallelTrainer
    if allocation.workers > 1:  # alone, a worker needs no process group, nor its controller torch
        from ray.train.torch import TorchTrainer

        trainer_class = TorchTrainer
    hush()
    scratch = scratch / f"ray-{uuid.uuid4().hex[:8]}"  # Train would resume a name that it knows
    trainer = trainer_class(
        _work_as_rank,
        # As bytes, so that only the workers import what the work needs.
        train_loop_config={"work": cloudpickle.dumps(work), "allocation": allocation},
        scaling_config=ray.train.ScalingConfig(
            num_workers=allocation.workers,
            use_gpu=allocation.gpus > 0,
            resources_per_worker={"CPU": allocation.cpus, "GPU": allocation.gpus},
        ),
        run_config=ray.train.RunConfig(
            name=scratch.name,
            storage_path=str(scratch.parent),
            failure_config=ray.train.FailureConfig(max_failures=max_failures),
        ),
    )
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        result = trainer.fit().return_value
    except SystemExit:  # how Train ends after Ctrl-C, with status 0
        raise KeyboardInterrupt from None
    except ray.train.TrainingFailedError as error:
        raise RunError(
            f"The workers failed {max_failures + 1} times. The last:\n{error}"
        ) from error
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)
        scratch.remove()
    if isinstance(result, Exception):
        raise result
    return result


def _work_as_rank(config: dict[str, Any]) -> Any:
    import torch

    from depthscene.contracts import World

    allocation, context = config["allocation"], ray.train.get_context()
    torch.set_num_threads(allocation.threads)
    device = torch.device("cpu")
    if allocation.gpus:
        from ray.train.torch import get_device

        torch.cuda.set_device(device := get_device())
    world = World(device, context.get_world_rank(), context.get_world_size())
    try:
        return cloudpickle.loads(config["work"])(world)
    except (UserError, RunError, OSError) as error:  # another try would only repeat these
        return error
