"""Runs a Keras network as a pure function of its weights, images and random draws."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from libml.backend import tf
from libml.draws import Draws
from libml.networks.inputs import Inputs, Sample
from libml.state import Stateful, Variables

_CALIBRATION_IMAGES = 100


class Pass(NamedTuple):
    """What one pass through the network gives."""

    logits: tf.Tensor
    embedding: tf.Tensor
    statistics: dict[str, tf.Tensor]  # The batch's own; empty in inference.


class Classifier(Stateful):
    """A network, the average of its weights, and the preparation of its input.

    Left to itself, Keras moves batch-norm statistics in every training pass and keeps dropout's
    seed as state. Here a pass changes nothing, and returns its statistics for the caller to use.
    """

    def __init__(self, network: tf.keras.Model, inputs: Inputs, feature_type: str) -> None:
        self._network = network
        self._feature_type = feature_type
        self.inputs = inputs
        self.embedding_size: int = network.outputs[1].shape[-1]
        self.weights: Variables = {v.path: v.value for v in network.trainable_weights}
        self.statistics: Variables = {v.path: v.value for v in network.non_trainable_weights}
        self.ema: Variables = {
            name: tf.Variable(weight, trainable=False) for name, weight in self.weights.items()
        }
        for layer in network.layers:
            if isinstance(layer, tf.keras.layers.BatchNormalization):
                layer.momentum = 0.0  # Its "moving" statistics are then the batch's.

    def calibrate(self, sample: Sample) -> None:
        """Set what starts from the training images: the whitening, and some layers' scales."""
        self.inputs.fit(sample)
        if layers := [layer for layer in self._network.layers if hasattr(layer, "calibrating")]:
            images = tf.concat(list(sample(_CALIBRATION_IMAGES)), axis=0)
            for layer in layers:
                layer.calibrating = True
            self._network(self.inputs(images), training=True)
            self._start_average()

    def start_from(self, restore: Callable[[Variables], None]) -> None:
        """Restore a saved run's averaged weights and its statistics, but for the last layer's."""
        restore(
            {
                f"classifier/{saved_as}/{name}": variable
                for saved_as, own in (("ema", self.weights), ("statistics", self.statistics))
                for name, variable in own.items()
                if not name.startswith("dense/")
            }
        )
        self._start_average()

    def __call__(
        self, images: tf.Tensor, *, ema: bool, draws: Draws | None = None, exact: bool = False
    ) -> Pass:
        """A pass in training mode if there are `draws` for its noise, else in inference mode.

        Unless it is `exact`, feature maps have the classifier's type. All else is float32.
        """
        network = self._network
        values = [(v, self.ema[v.path]) for v in network.trainable_weights] if ema else []
        if draws is not None:
            weights = {id(v) for v in network.weights}
            seeds = [v for v in network.variables if id(v) not in weights]
            for number, seed in enumerate(seeds):
                values.append((seed, draws.integers(f"layer{number}", seed.shape, 0, 2**23 - 1)))
        values = [(variable, tf.cast(value, variable.dtype)) for variable, value in values]
        with (
            tf.keras.StatelessScope(values, initialize_variables=False) as scope,
            _feature_maps_in(network, "float32" if exact else self._feature_type),
        ):
            logits, embedding = network(self.inputs(images, draws), training=draws is not None)
        written = {v.path: scope.get_current_value(v) for v in network.non_trainable_weights}
        statistics = {name: value for name, value in written.items() if value is not None}
        return Pass(logits, embedding, statistics)

    def _start_average(self) -> None:
        for name, weight in self.weights.items():
            self.ema[name].assign(weight)


@contextlib.contextmanager
def _feature_maps_in(network: tf.keras.Model, dtype: str) -> Iterator[None]:
    """One network serves passes of both precisions, and is a float32 model between them."""
    if dtype == "float32":
        yield
        return
    maps = [layer for layer in network.layers if layer.output.ndim == 4]
    for layer in maps:
        layer.dtype_policy = f"mixed_{dtype}"
    try:
        yield
    finally:
        for layer in maps:
            layer.dtype_policy = "float32"
