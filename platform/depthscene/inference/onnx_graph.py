"""A bundle's network as an ONNX graph: prepared tensors in, probabilities out."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from depthscene.contracts import Batch
from depthscene.errors import RunError, missing_extra
from depthscene.frames import Frame, Intrinsics
from depthscene.inference.bundle import Bundle
from depthscene.inference.network import Network
from depthscene.results import UNVALIDATED

OPSET = 20
OUTPUT = "probabilities"
TOLERANCE = 1e-3


class _Probabilities(nn.Module):
    def __init__(self, network: Network, names: list[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, *tensors: Tensor) -> Tensor:
        return self.network(dict(zip(self.names, tensors, strict=True))).softmax(1)


def write_onnx(bundle: Bundle, file: Path) -> dict[str, str]:
    """Export, then check the file in ONNX Runtime. Returns each input's type and shape."""
    try:
        import onnxruntime
        import onnxscript  # noqa: F401
        from onnx_ir.passes.common import ClearMetadataAndDocStringPass
    except ImportError:
        raise missing_extra("Export to ONNX", "onnx") from None

    traced, other = _example(bundle, 2, (96, 128)), _example(bundle, 3, (120, 80))
    module = _Probabilities(bundle.network, list(traced)).eval()
    program = _export(module, traced, other)
    ClearMetadataAndDocStringPass()(program.model)  # stack traces, with this machine's paths
    program.model.metadata_props["classes"] = json.dumps(bundle.classes)
    program.model.metadata_props["method"] = bundle.method.model_dump_json()
    if not bundle.validated:
        program.model.metadata_props["notice"] = UNVALIDATED
    program.save(file)

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    (found,) = session.run([OUTPUT], {name: tensor.numpy() for name, tensor in other.items()})
    difference = np.abs(found - module(*other.values()).numpy()).max()
    if not difference <= TOLERANCE:
        raise RunError(f"The ONNX graph's probabilities are off by {difference:.2g}.")
    return {
        each.name: f"{traced[each.name].numpy().dtype} [{', '.join(map(str, each.shape))}]"
        for each in session.get_inputs()
    }


def is_exported_graph(file: Path) -> bool:
    try:
        import onnx
        from google.protobuf.message import DecodeError
    except ImportError:
        raise missing_extra("Export to ONNX", "onnx") from None
    try:
        model = onnx.load(file, "protobuf", load_external_data=False)
    except (DecodeError, OSError):
        return False
    return {"classes", "method"} <= {entry.key for entry in model.metadata_props}


def _export(module: nn.Module, traced: Batch, other: Batch) -> Any:
    """An axis is left free where the two examples differ in it."""
    free = tuple(
        {
            axis: f"{name}_length" if axis else "frames"
            for axis, size in enumerate(tensor.shape)
            if size != other[name].shape[axis]
        }
        for name, tensor in traced.items()
    )
    for library in ("torch.onnx", "onnxscript"):
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.onnx.export(
                module,
                tuple(traced.values()),
                input_names=list(traced),
                output_names=[OUTPUT],
                dynamic_shapes=(free,),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:300]
        raise RunError(f"torch cannot express this network in ONNX: {cause}") from error


def _example(bundle: Bundle, count: int, shape: tuple[int, int]) -> Batch:
    random = np.random.default_rng(count)
    frames = [
        Frame(
            random.integers(0, 256, (*shape, 3), dtype=np.uint8),
            (2 + random.normal(0, 0.02, shape).cumsum(0)).astype(np.float32),
            Intrinsics.assumed(*shape),
        )
        for _ in range(count)
    ]
    return bundle.network.encoder.prepare(frames, bundle.device)
