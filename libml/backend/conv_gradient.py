"""Mends a gradient that oneDNN gets wrong, for every network and every method's own layers.

On AVX2 processors, the oneDNN of TensorFlow 2.22 gives a wrong kernel gradient for a 1x1
convolution with a stride and fewer than 8 input channels, and can write outside its memory. Without
the stride it is right.
"""

from typing import Any

_NARROW = 16  # Channels.


def mend_narrow_convolutions(tf: Any) -> None:
    """Call it once, with TensorFlow."""
    from tensorflow.python.framework.ops import gradient_registry

    usual = gradient_registry.lookup("Conv2D")

    def gradient(op: Any, upstream: Any) -> Any:
        images, kernel = op.inputs
        strides, padding = op.get_attr("strides"), op.get_attr("padding")
        narrow = kernel.shape[:2] == (1, 1) and (kernel.shape[2] or _NARROW) < _NARROW
        if not narrow or max(strides) == 1 or padding == b"EXPLICIT":
            return usual(op, upstream)
        common = {"out_backprop": upstream, "padding": "VALID"}
        common["data_format"] = op.get_attr("data_format")
        used = images[tuple(slice(None, None, stride) for stride in strides)]
        return [
            tf.raw_ops.Conv2DBackpropInput(
                input_sizes=tf.shape(images), filter=kernel, strides=strides, **common
            ),
            tf.raw_ops.Conv2DBackpropFilter(
                input=used, filter_sizes=tf.shape(kernel), strides=[1, 1, 1, 1], **common
            ),
        ]

    gradient_registry._registry["Conv2D"]["type"] = gradient  # noqa: SLF001
