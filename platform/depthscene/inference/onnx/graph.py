"""Traces a bundle, with the preprocessing that training uses, into an ONNX graph."""

import logging
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from depthscene.errors import RunError
from depthscene.frames import FARTHEST_METRES
from depthscene.inference.bundle import Bundle
from depthscene.inference.camera import Camera
from depthscene.numerics.dead_sensors import is_out_of_reach
from depthscene.numerics.raw_frames import RawFrames

OPSET = 20
INPUTS = ("rgb", "depth", "intrinsics")
OUTPUTS = ("probabilities", "unknown", "sensors")


class FromCamera(nn.Module):
    def __init__(self, bundle: Bundle, camera: Camera) -> None:
        super().__init__()
        self.network, self.camera = bundle.network, camera

    def forward(self, rgb: Tensor, depth: Tensor, intrinsics: Tensor) -> tuple[Tensor, ...]:
        depth = torch.where((depth > 0) & (depth <= FARTHEST_METRES), depth, 0)  # NaN is a hole too
        depth = depth * ~is_out_of_reach(depth)[:, None, None]
        frames = RawFrames(rgb, depth, intrinsics, self.camera.intrinsics)
        prepared = self.network.encoder.prepare_raw(frames)
        scores, novelty = self.network(prepared)
        used, unused = self.network.model.sensors(prepared), torch.zeros_like(novelty).bool()
        sensors = torch.stack([used.get(name, unused) for name in ("rgb", "depth")], 1)
        return scores.softmax(1), novelty > 0, sensors


@torch.no_grad()
def trace(bundle: Bundle, camera: Camera) -> Any:
    """torch's ONNXProgram. The number of frames is left open."""
    module = FromCamera(bundle, camera).eval()
    example = (
        torch.zeros(2, *camera.rgb, 3, dtype=torch.uint8),
        torch.ones(2, *camera.depth),
        torch.tensor([camera.intrinsics] * 2, dtype=torch.float32),
    )
    bundle.network.encoder.prepare_raw(RawFrames(*example))  # a refusal keeps its own message
    for library in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.onnx.export(
                module,
                example,
                input_names=INPUTS,
                output_names=OUTPUTS,
                dynamic_shapes=({0: "frames"},) * len(INPUTS),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:300]
        raise RunError(f"torch cannot express this network in ONNX: {cause}") from error
