"""Writes a bundle's ONNX file, with what a program needs to know of it in its metadata."""

import json
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx_ir.passes.common import ClearMetadataAndDocStringPass

from depthscene.inference.bundle import Bundle
from depthscene.inference.camera import Camera
from depthscene.inference.onnx.graph import trace
from depthscene.inference.onnx.precision import fold_transposes, halve_layers, write_in_bytes


def write_onnx(bundle: Bundle, camera: Camera, precision: str, file: Path) -> dict[str, str]:
    """Returns each input's type and shape."""
    program = trace(bundle, camera)
    model = program.model
    fold_transposes(model)
    ClearMetadataAndDocStringPass()(model)  # stack traces, with this machine's paths
    model.metadata_props["classes"] = json.dumps(bundle.classes)
    model.metadata_props["method"] = bundle.method.model_dump_json()
    model.metadata_props["precision"] = precision
    if bundle.notices:
        model.metadata_props["notice"] = " ".join(bundle.notices)
    if precision == "fp16":
        halve_layers(model)
    if precision == "int8":
        write_in_bytes(model, file)
    else:
        program.save(file)
    return {
        each.name: f"{each.dtype.numpy()} [{', '.join(map(str, each.shape))}]"
        for each in model.graph.inputs
    }


def is_exported_graph(file: Path) -> bool:
    try:
        model = onnx.load(file, "protobuf", load_external_data=False)
    except (DecodeError, OSError):
        return False
    return {"classes", "method"} <= {entry.key for entry in model.metadata_props}
