"""Writes a graph with its learnt layers in fewer bits. Geometry and SIFT stay in float32."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript.optimizer import fold_constants

LEAST_WEIGHTS = 256
"""The windows of the preprocessing are smaller."""
BLOCK, INT8_ARITHMETIC = 128, 4


def fold_transposes(model: ir.Model) -> None:
    """torch leaves a large or shared weight behind a Transpose, where no quantiser looks."""
    common.CommonSubexpressionEliminationPass()(model)
    fold_constants(model, should_fold=lambda node: node.op_type == "Transpose" or None)
    common.RemoveUnusedNodesPass()(model)


def halve_layers(model: ir.Model) -> None:
    """As under autocast, each layer computes in float16 and all else in float32."""
    graph = model.graph
    for layer in _layers(model):
        for place, value in enumerate(layer.inputs):
            if value is None or value.dtype == ir.DataType.FLOAT16:
                continue
            name = f"{value.name}_half"
            if value.const_value is None or not value.is_initializer():
                graph.insert_before(layer, cast := _cast(value, ir.DataType.FLOAT16))
                layer.replace_input_with(place, cast.outputs[0])
                continue
            if name not in graph.initializers:
                half = ir.tensor(value.const_value.numpy().astype("float16"), name=name)
                graph.register_initializer(ir.val(name, const_value=half))
            layer.replace_input_with(place, graph.initializers[name])
        [output] = layer.outputs
        uses = list(output.uses())
        graph.insert_after(layer, cast := _cast(output, ir.DataType.FLOAT))
        for user, place in uses:
            user.replace_input_with(place, cast.outputs[0])
        output.dtype = ir.DataType.FLOAT16
    common.RemoveUnusedNodesPass()(model)


def write_in_bytes(model: ir.Model, file: Path) -> None:
    """Linear layers alone, with a scale for each block of weights and of activations.

    One scale for a whole tensor is a third faster, but on NYUv2 it doubles the error, and it makes
    a frame's answer depend on its batch.
    """
    with _root_logger_left_alone():
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    others = [node.name for node in set(model.graph) - set(_layers(model))]
    quantiser = MatMulNBitsQuantizer(
        ir.to_proto(model),
        bits=8,
        block_size=BLOCK,
        is_symmetric=True,
        accuracy_level=INT8_ARITHMETIC,
        nodes_to_exclude=others,
    )
    quantiser.model.replace_gemm_with_matmul()
    quantiser.process()
    quantiser.model.save_model_to_file(str(file))


def _layers(model: ir.Model) -> list[ir.Node]:
    def is_weight(value: ir.Value | None) -> bool:
        tensor = value.const_value if value else None
        return tensor is not None and tensor.size >= LEAST_WEIGHTS

    products = (node for node in model.graph if node.op_type in ("MatMul", "Gemm", "Conv"))
    return [node for node in products if is_weight(node.inputs[1]) > is_weight(node.inputs[0])]


def _cast(value: ir.Value, to: ir.DataType) -> ir.Node:
    return ir.node("Cast", [value], {"to": to.value})


@contextmanager
def _root_logger_left_alone() -> Iterator[None]:
    """Importing the quantiser would set up the whole program's logging, unless it has a handler."""
    logging.root.addHandler(handler := logging.NullHandler())
    logging.getLogger("onnxruntime.quantization").setLevel(logging.ERROR)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
