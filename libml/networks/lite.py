"""A frozen backbone with 8-bit weights, in LiteRT. Only making it needs TensorFlow."""

import contextlib
import io
import os
import queue
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from libml.backend.tensorflow import native_stderr_closed, tf
from libml.networks.classifier import Classifier
from libml.networks.embedding import in_threads
from libml.utils.errors import explained

_BATCH = 4  # Larger batches are no faster.
_MOST_INTERPRETERS = 8  # Each has its own copy of the weights.


def quantized(classifier: Classifier) -> bytes:
    """A LiteRT model from a batch of stored images to their embeddings.

    Before a product, each token is rounded to 8 bits by its own range. So an image's features do
    not depend on the others in its batch.
    """
    from libml.networks.plain_keras import without_head  # It loads TensorFlow.

    model = without_head(classifier)
    images = tf.TensorSpec((_BATCH, *classifier.form.stored), tf.uint8)
    graph = tf.function(lambda pixels: model(pixels), autograph=False).get_concrete_function(images)
    # The converter cannot read the variables of Keras 3, but reads TensorFlow's from a saved model.
    # As constants in the graph, those of SigLIP would take it 9 GB in place of 3.
    holder = tf.Module()
    holder.own = [variable.value for variable in model.variables]
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    with (
        explained(
            "Cannot make the 8-bit model in the temporary folder (see --noquantize)",
            tf.errors.OpError,
        ),
        tempfile.TemporaryDirectory() as scratch,
        native_stderr_closed(),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        tf.saved_model.save(holder, scratch, graph, options)
        converter = tf.lite.TFLiteConverter.from_saved_model(scratch)
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        return converter.convert()


class LiteModel:
    """A `quantized` model. One batch on each core is faster than all cores on one batch."""

    def __init__(self, model: bytes) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self._count = min(cores := _cores(), _MOST_INTERPRETERS)
        self._idle = queue.SimpleQueue[Any]()
        with native_stderr_closed():
            for _ in range(self._count):
                interpreter = Interpreter(model_content=model, num_threads=cores // self._count)
                interpreter.allocate_tensors()
                self._idle.put(interpreter)

    def embedded(self, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The embedding of each image."""
        return in_threads(self._embed, images, _BATCH, self._count)

    def _embed(self, images: np.ndarray) -> np.ndarray:
        interpreter = self._idle.get()
        try:
            (given,), (found,) = interpreter.get_input_details(), interpreter.get_output_details()
            interpreter.set_tensor(given["index"], np.resize(images, given["shape"]))
            interpreter.invoke()
            return interpreter.get_tensor(found["index"])[: len(images)]
        finally:
            self._idle.put(interpreter)


def _cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
