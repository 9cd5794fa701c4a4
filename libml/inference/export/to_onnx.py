"""Writes ONNX. It needs the extra `onnx`."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tf2onnx
from onnx import helper, numpy_helper
from tf2onnx.handler import tf_op

from libml.backend.tensorflow import tf

_OPSET = 17
_FEWEST_PACKED = 1024  # Weights. A smaller array is not worth a further node.


def write_onnx(
    serve: Callable[..., Any], images: tf.TensorSpec, path: Path, quantize: bool
) -> None:
    """With the input `images` and the output `probabilities`."""
    function = tf.function(lambda images: {"probabilities": serve(images)}, autograph=False)
    # Otherwise it copies all the weights before each of its passes, in case that one fails.
    os.environ["TF2ONNX_CATCH_ERRORS"] = "FALSE"
    model, _ = tf2onnx.convert.from_function(function, [images], opset=_OPSET)
    if quantize:
        model = _with_8_bit_products(model, path)
    _pack(model.graph, quantize)
    onnx.checker.check_model(model)  # The converter only logs an op that it lacks.
    path.write_bytes(model.SerializeToString())


def _with_8_bit_products(model: onnx.ModelProto, scratch: Path) -> onnx.ModelProto:
    """A transformer's products run faster so. The last layer and the detector stay exact."""
    from onnxruntime.quantization import quantize_dynamic

    products = [node.name for node in model.graph.node if node.op_type == "MatMul"]
    if not (inner := [name for name in products if "/block" in name]):
        return model
    logging.disable(logging.WARNING)  # It advises a step that only static quantisation needs.
    try:
        quantize_dynamic(model, scratch, ["MatMul"], per_channel=True, nodes_to_quantize=inner)
    finally:
        logging.disable(logging.NOTSET)
    return onnx.load(scratch)


def _pack(graph: onnx.GraphProto, quantize: bool) -> None:
    """Store weights in fewer bits, which a runtime widens as it loads them.

    Those that 16 bits hold exactly lose nothing. To `quantize`, kernels get 8 bits and a scale for
    each filter. Rounding their inputs too would cost a MobileNet accuracy.
    """
    kernels = {node.input[1] for node in graph.node if node.op_type == "Conv" and quantize}
    widening = []
    for stored in list(graph.initializer):
        name, array = stored.name, numpy_helper.to_array(stored)
        if array.dtype != np.float32 or array.size < _FEWEST_PACKED:
            continue
        widen = helper.make_node("Cast", [f"{name}/packed"], [name], to=onnx.TensorProto.FLOAT)
        if name in kernels:
            scales = np.abs(array).max(axis=(1, 2, 3), keepdims=True).clip(1e-30) / 127
            packed, widen.output[0] = np.rint(array / scales).astype(np.int8), f"{name}/whole"
            graph.initializer.append(numpy_helper.from_array(scales, f"{name}/scales"))
            widening += [
                widen,
                helper.make_node("Mul", [widen.output[0], f"{name}/scales"], [name]),
            ]
        elif np.array_equal(packed := array.clip(-6e4, 6e4).astype(np.float16), array):
            widening.append(widen)
        else:
            continue
        stored.CopyFrom(numpy_helper.from_array(packed, f"{name}/packed"))
    nodes = [*widening, *graph.node]
    del graph.node[:]
    graph.node.extend(nodes)


@tf_op("Erfc")
class _Erfc:
    """TensorFlow's GELU uses it, and tf2onnx lacks it: erfc(x) = 1 - erf(x)."""

    @classmethod
    def version_9(cls, graph: Any, node: Any, **_: Any) -> None:
        one = graph.make_node("Constant", [], {"value_float": 1.0})
        erf = graph.make_node("Erf", node.input[:1])
        node.type = "Sub"
        graph.replace_inputs(node, [one.output[0], erf.output[0]])
