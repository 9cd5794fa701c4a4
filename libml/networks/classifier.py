"""Runs a Keras network as a pure function of its weights, images and random draws."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from libml.backend import tf
from libml.draws import Draws
from libml.errors import UserError
from libml.networks import NetworkSettings, build_network
from libml.networks.inputs import Inputs, InputSettings, Sample
from libml.precision import PrecisionSettings
from libml.state import Stateful, Variables

_CALIBRATION_IMAGES = 100


class Pass(NamedTuple):
    """What one pass through the network gives."""

    logits: tf.Tensor
    embedding: tf.Tensor
    statistics: dict[str, tf.Tensor]  # The batch's own; empty in inference.


class ClassifierSettings(InputSettings, NetworkSettings, PrecisionSettings):
    """All that it takes to build a classifier again."""

    def feature_type(self) -> str:
        if not self.own_network():
            return super().feature_type()
        if self.precision not in ("auto", "float32"):
            raise UserError("--precision does not reach your own network. Set its layers' dtype.")
        return "float32"

    def _new_classifier(self, shape: tuple[int, ...], classes: int, seed: int) -> Classifier:
        inputs = Inputs(self, shape)
        return Classifier(build_network(self, shape, classes, seed), inputs, self.feature_type())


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
        # Keras numbers unnamed layers through the process, so a user's go by their positions.
        self._names = {
            id(v): f"{number}/{v.name}" if network.name == "own" else v.path
            for number, v in enumerate(network.weights)
        }
        self.weights: Variables = self._named(network.trainable_weights)
        self.statistics: Variables = self._named(network.non_trainable_weights)
        self.ema: Variables = {
            name: tf.Variable(weight, trainable=False) for name, weight in self.weights.items()
        }
        for layer in network._flatten_layers():  # No public call reaches nested ones.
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

    def load(self, arrays: Mapping[str, np.ndarray], whole: bool = True) -> None:
        """Start from these weights and statistics. `whole` is all but the last layer."""
        for name, variable in (self.weights | self.statistics).items():
            if name in arrays or (whole and not name.startswith("dense/")):
                if name not in arrays or arrays[name].shape != variable.shape:
                    raise UserError(f"--weights are those of another network: {name} does not fit.")
                variable.assign(arrays[name])
        self._start_average()

    def averaged(self) -> tf.keras.Model:
        """The network, with the average in place of its weights from now on."""
        for name, weight in self.weights.items():
            weight.assign(self.ema[name])
        return self._network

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
        values = (
            [(v, self.ema[self._names[id(v)]]) for v in network.trainable_weights] if ema else []
        )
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
        written = {
            self._names[id(v)]: scope.get_current_value(v) for v in network.non_trainable_weights
        }
        statistics = {name: value for name, value in written.items() if value is not None}
        return Pass(logits, embedding, statistics)

    def _named(self, variables: list[tf.keras.Variable]) -> Variables:
        return {self._names[id(variable)]: variable.value for variable in variables}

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
