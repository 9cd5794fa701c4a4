"""A frozen backbone in LiteRT, which starts at once. Only making it needs TensorFlow.

It takes one image at a time. That is as fast as a batch, and no image's features depend on another.
"""

import contextlib
import functools
import io
import itertools
import queue
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from libml.backend.hardware import cores
from libml.backend.tensorflow import native_stderr_closed, tf
from libml.networks.classifier import Classifier
from libml.networks.embedding import in_threads
from libml.utils.errors import explained

_MOST_INTERPRETERS, _MOST_BYTES = 8, 1 << 30  # Each has its own copy of the weights.


def converted(classifier: Classifier, quantize: bool) -> bytes:
    """A LiteRT model from a stored image to its embedding, with 8-bit weights if asked."""
    from libml.networks.plain_keras import without_head  # It loads TensorFlow.

    model = without_head(classifier)
    images = tf.TensorSpec((1, *classifier.form.stored), tf.uint8)
    graph = tf.function(lambda pixels: model(pixels), autograph=False).get_concrete_function(images)
    # The converter cannot read the variables of Keras 3, but reads TensorFlow's from a saved model.
    # As constants in the graph, those of SigLIP would take it 9 GB in place of 3.
    holder = tf.Module()
    holder.own = [variable.value for variable in model.variables]
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    with (
        explained(
            "Cannot convert the network in the temporary folder ($TMPDIR)", tf.errors.OpError
        ),
        tempfile.TemporaryDirectory() as scratch,
        native_stderr_closed(),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        tf.saved_model.save(holder, scratch, graph, options)
        converter = tf.lite.TFLiteConverter.from_saved_model(scratch)
        converter.optimizations = [tf.lite.Optimize.DEFAULT] * quantize
        return converter.convert()


class LiteModel:
    """A `converted` model. An image on each core is faster than all cores on each image."""

    def __init__(self, model: bytes) -> None:
        self._model = model
        self._count = max(min(cores(), _MOST_INTERPRETERS, _MOST_BYTES // len(model)), 1)
        self._interpreters = functools.cache(self._new_interpreters)

    def embedded(self, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The embedding of each image."""
        first = list(itertools.islice(remaining := iter(images), self._count))
        if len(first) < self._count:
            return (_embed(self._interpreters(1), image[None])[0] for image in first)
        embed = functools.partial(_embed, self._interpreters(self._count))
        return in_threads(embed, itertools.chain(first, remaining), 1, self._count)

    def _new_interpreters(self, count: int) -> queue.SimpleQueue[Any]:
        """That many, which share the cores."""
        from ai_edge_litert.interpreter import Interpreter

        idle = queue.SimpleQueue[Any]()
        with native_stderr_closed():
            for _ in range(count):
                interpreter = Interpreter(model_content=self._model, num_threads=cores() // count)
                interpreter.allocate_tensors()
                idle.put(interpreter)
        return idle


def _embed(idle: queue.SimpleQueue[Any], image: np.ndarray) -> np.ndarray:
    interpreter = idle.get()
    try:
        (given,), (found,) = interpreter.get_input_details(), interpreter.get_output_details()
        interpreter.set_tensor(given["index"], image)
        interpreter.invoke()
        return interpreter.get_tensor(found["index"])
    finally:
        idle.put(interpreter)
