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
from depthscene.numerics.dead_sensors import is_blank, is_out_of_reach
from depthscene.numerics.raw_frames import RawFrames

OPSET = 20
INPUTS = ("rgb", "depth", "intrinsics")
OUTPUTS = ("probabilities", "unknown", "sensors")
NO_READING_METRES = FARTHEST_METRES - 0.0005
"""65535 mm marks a hole, however its division by 1000 was rounded."""


class FromCamera(nn.Module):
    def __init__(self, bundle: Bundle, camera: Camera) -> None:
        super().__init__()
        self.network, self.camera = bundle.network, camera
        self.estimator = bundle.estimator
        self.usual_intrinsics = nn.Buffer(torch.tensor(camera.intrinsics, dtype=torch.float32))
        self.depth_network = bundle.estimator and bundle.estimator.model  # so that torch finds it

    def forward(self, rgb: Tensor, depth: Tensor, intrinsics: Tensor) -> tuple[Tensor, ...]:
        if self.estimator:
            depth, useless = self.estimator.depth_of(rgb[0])[None], is_blank(rgb)
        else:
            depth = torch.where((depth > 0) & (depth < NO_READING_METRES), depth, 0)  # NaN too
            useless = is_out_of_reach(depth)
        # An uncalibrated driver gives zeros. Depth is then left out, as `sensors` shows.
        calibrated = (intrinsics[:, :2] > 1).all(1) & (intrinsics.abs() < torch.inf).all(1)
        intrinsics = torch.where(calibrated[:, None], intrinsics, self.usual_intrinsics)
        useless = useless | ~calibrated
        depth = depth * ~useless[:, None, None]
        frames = RawFrames(rgb, depth, intrinsics, self.camera.intrinsics)
        prepared = self.network.encoder.prepare_raw(frames)
        scores, novelty = self.network(prepared)
        used, unused = self.network.model.sensors(prepared), torch.zeros_like(novelty).bool()
        colour, measured = used.get("rgb", unused), used.get("depth", unused)
        sensors = [colour | measured, unused] if self.estimator else [colour, measured]
        return scores.softmax(1), novelty > 0, torch.stack(sensors, 1)


@torch.no_grad()
def trace(bundle: Bundle, camera: Camera) -> Any:
    """torch's ONNXProgram. The number of frames is open, but a depth estimator takes one."""
    module, frames = FromCamera(bundle, camera).eval(), 1 if bundle.estimator else 2
    example = (
        torch.zeros(frames, *camera.rgb, 3, dtype=torch.uint8),
        torch.ones(frames, *camera.depth),
        torch.tensor([camera.intrinsics] * frames, dtype=torch.float32),
    )
    # A refusal keeps its own message here. And a tensor that a library caches at its first call,
    # as transformers' image processors do, would be a fake one if that call were traced.
    module(*example)
    for library in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.onnx.export(
                module,
                example,
                input_names=INPUTS,
                output_names=OUTPUTS,
                dynamic_shapes=None if frames == 1 else ({0: "frames"},) * len(INPUTS),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:300]
        raise RunError(f"torch cannot express this network in ONNX: {cause}") from error
