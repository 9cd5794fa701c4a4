"""Converts a Keras model to ONNX. It needs the extra `onnx`."""

from typing import Any

import onnx
import tf2onnx
from tf2onnx.handler import tf_op

from libml.backend.tensorflow import tf

_OPSET = 17


def as_onnx(model: tf.keras.Model) -> bytes:
    """The file's contents, with the input `images` and the output `probabilities`."""
    serve = tf.function(lambda images: {"probabilities": model(images)})
    pixels = tf.TensorSpec(model.input_shape, tf.uint8, "images")
    converted, _ = tf2onnx.convert.from_function(serve, [pixels], opset=_OPSET)
    onnx.checker.check_model(converted)  # The converter only logs an op that it lacks.
    return converted.SerializeToString()


@tf_op("Erfc")
class _Erfc:
    """TensorFlow's GELU uses it, and tf2onnx lacks it: erfc(x) = 1 - erf(x)."""

    @classmethod
    def version_9(cls, graph: Any, node: Any, **_: Any) -> None:
        one = graph.make_node("Constant", [], {"value_float": 1.0})
        erf = graph.make_node("Erf", node.input[:1])
        node.type = "Sub"
        graph.replace_inputs(node, [one.output[0], erf.output[0]])
