"""Ray Train's trainer, less the helper processes that a run does not use.

Each helper is a process that imports Ray Train, which a run would have to wait for.
This leans on Train's internals, which is one reason why Ray's version is bounded.
"""

from typing import Any

import ray
from ray.train.backend import Backend, BackendConfig
from ray.train.v2._internal.callbacks import AcceleratorSetupCallback
from ray.train.v2._internal.callbacks.preemption_callback import PreemptionCallback
from ray.train.v2._internal.execution.controller import TrainController
from ray.train.v2._internal.execution.scaling_policy import FixedScalingPolicy
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

SECONDS_BETWEEN_POLLS = 0.1
SECONDS_TO_ABORT = 0.5
"""The abort goes on without us. `ray job stop` allows the driver 3 s in all."""


class PeerGpus(BackendConfig):
    """NCCL needs the workers of a node to see each other's GPUs."""

    class backend_cls(Backend):
        share_cuda_visible_devices = True


class LeanTrainer(DataParallelTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        return [AcceleratorSetupCallback(self.backend_config, self.scaling_config)]

    def _initialize_and_run_controller(self, **parts: Any) -> Any:
        """Without an environment of its own, the controller can take a process that is ready."""
        here = {ray._raylet.RAY_NODE_ID_KEY: ray.get_runtime_context().get_node_id()}
        parts["scaling_policy"] = _ByPlacementGroup(self.scaling_config)
        controller = ray.remote(num_cpus=0, label_selector=here)(_Controller).remote(**parts)
        try:
            ray.get(controller.run.remote())
        except BaseException:
            ray.wait([controller.abort.remote()], timeout=SECONDS_TO_ABORT)
            raise
        return ray.get(controller.get_result.remote())


class _Controller(TrainController):
    def __init__(self, **parts: Any) -> None:
        super().__init__(**parts)
        self._health_check_interval_s = SECONDS_BETWEEN_POLLS
        # Its watcher only passes notices of preemption to training loops that ask for them.
        callbacks = self._worker_group_callbacks_to_propagate
        callbacks[:] = [each for each in callbacks if not isinstance(each, PreemptionCallback)]


class _ByPlacementGroup(FixedScalingPolicy):
    """The workers' placement group tells the autoscaler all that Train's coordinator would."""

    def _send_resource_request(self) -> None: ...
    def _maybe_send_resource_request(self) -> None: ...
    def _cancel_resource_request(self) -> None: ...
