"""Runs a network as a pure function of its weights, images and random draws."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from libml.backend.draws import Draws
from libml.backend.tensorflow import tf
from libml.backend.variables import Stateful, Variables, unnumbered
from libml.config.settings import Group
from libml.data.forms import Form
from libml.networks.building import build_network
from libml.networks.inputs import Inputs, InputSettings, Sample
from libml.networks.network import Network
from libml.networks.precision import PrecisionSettings, chosen_type, computing_in
from libml.networks.settings import NetworkSettings
from libml.networks.weights import found_again
from libml.utils.errors import UserError

_CALIBRATION_IMAGES = 100


class Pass(NamedTuple):
    """What one pass through the network gives."""

    logits: tf.Tensor
    embedding: tf.Tensor
    statistics: dict[str, tf.Tensor]  # The batch's own; empty in inference.
    maps: tuple[tf.Tensor, ...] = ()  # The flat features before pooling, if asked for and there.
    penalties: tuple[
        tf.Tensor, ...
    ] = ()  # From a user's layers: `add_loss` and activity regularisers.


@dataclass(frozen=True)
class ClassifierSettings(Group):
    """All that it takes to build a classifier again."""

    network: NetworkSettings
    inputs: InputSettings
    precision: PrecisionSettings

    def check(self) -> None:
        """Refuse what cannot be built, before any data is fetched."""
        self.network.check()
        for name in "standardize", "whiten", "zca":
            if self.network.frozen and getattr(self.inputs, name):
                raise UserError(f"--frozen takes images as they are. Pass --no{name}.")

    def with_backbone(self, backbone: dict[str, str]) -> ClassifierSettings:
        """With the frozen weights that a checkpoint names, wherever they are now, rounded alike."""
        own = {"weights": found_again(self.network, backbone), "quantize": "rounding" in backbone}
        return replace(self, network=NetworkSettings.of(vars(self.network) | own))


def build_classifier(
    settings: ClassifierSettings, shape: tuple[int, ...], classes: int, seed: int
) -> Classifier:
    """A new classifier for stored examples of that shape."""
    network, precision = build_network(settings.network, shape, classes, seed), settings.precision
    if network.own and precision.precision not in ("auto", "float32"):
        raise UserError("--precision does not reach your own network. Set its layers' dtype.")
    feature_type = chosen_type(precision.precision) if network.sixteen_bit else "float32"
    form = Form(shape, network.model.input_shape[1:])
    return Classifier(network, form, Inputs(settings.inputs, form.shape), feature_type)


class Classifier(Stateful):
    """A network, the average of its weights, and the preparation of its input.

    Left to itself, Keras moves batch-norm statistics in every training pass and keeps dropout's
    seed as state. Here a pass changes nothing, and returns its statistics for the caller to use.
    """

    not_saved = ("_network", "_with_maps")

    def __init__(self, network: Network, form: Form, inputs: Inputs, feature_type: str) -> None:
        self.description, self.form, self.inputs = network, form, inputs
        self.feature_type = feature_type
        self._network = model = network.model
        self._with_maps = model
        if network.maps is not None:
            self._with_maps = tf.keras.Model(
                model.input, [*model.outputs, network.maps], name="maps"
            )
        self.embedding_size: int = model.outputs[1].shape[-1]
        # Keras numbers unnamed layers through the process, so a user's go by their positions.
        self._names = {
            id(v): unnumbered(f"{number}/{v.name}") if network.own else v.path
            for number, v in enumerate(model.weights)
        }
        frozen = self._named(network.frozen)
        self.weights = self._named(model.trainable_weights)
        self.statistics = _without(self._named(model.non_trainable_weights), frozen)
        self.ema = {name: tf.Variable(v, trainable=False) for name, v in self.weights.items()}
        self.head = list(self._named(network.head))  # These three go by the weights' names.
        self.decayed = list(self._named(network.decayed))
        self.rates = {name: rate for group, rate in network.rates for name in self._named(group)}
        if frozen and network.pretrained:
            _assign(frozen, network.pretrained())
        for layer in all_layers(model):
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
            self.restart_average()

    def load_body(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Start from these weights and statistics, but for the head."""
        if not self.description.frozen:  # Otherwise they are in place, and the rest is new.
            _assign(_without(self.weights | self.statistics, self.head), arrays)
        self.restart_average()

    def forget(self) -> None:
        """Go back to the published weights, but for the head."""
        if self.description.frozen:  # What learns beside those is a correction.
            for weight in _without(self.weights, self.head).values():
                weight.assign(tf.zeros_like(weight))
        if published := self.description.pretrained:
            self.load_body(published())

    def averaged_head(self) -> list[np.ndarray]:
        """The last layer's kernel and bias."""
        return [self.ema[name].numpy() for name in self.head]

    def load_head(self, arrays: Iterable[np.ndarray]) -> None:
        """Start the head from these weights, in its own order."""
        for name, array in zip(self.head, arrays, strict=True):
            self.weights[name].assign(array)
        self.restart_average()

    def start_from(self, restore: Callable[[Variables], None], with_head: bool = False) -> None:
        """Restore a saved run's averaged weights and its statistics."""
        restore(
            {
                f"classifier/{saved_as}/{name}": variable
                for saved_as, own in (("ema", self.weights), ("statistics", self.statistics))
                for name, variable in _without(own, () if with_head else self.head).items()
            }
        )
        self.restart_average()

    def restart_average(self) -> None:
        """Make the average equal to the weights."""
        for name, weight in self.weights.items():
            self.ema[name].assign(weight)

    def averaged(self) -> tf.keras.Model:
        """The network, with the average in place of its weights from now on."""
        for name, weight in self.weights.items():
            weight.assign(self.ema[name])
        return self._network

    def __call__(
        self,
        images: tf.Tensor,
        *,
        ema: bool,
        draws: Draws | None = None,
        exact: bool = False,
        unpooled: bool = False,
    ) -> Pass:
        """A pass in training mode if there are `draws` for its noise, else in inference mode.

        Unless it is `exact`, the layers that may be 16-bit have the classifier's type.
        """
        network = self._with_maps if unpooled else self._network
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
            tf.keras.StatelessScope(
                values, self.description.own, initialize_variables=False
            ) as scope,
            computing_in(self.description.sixteen_bit, "float32" if exact else self.feature_type),
        ):
            prepared = self.inputs(images, draws)
            logits, embedding, *maps = network(prepared, training=draws is not None)
        written = {
            self._names[id(v)]: scope.get_current_value(v) for v in network.non_trainable_weights
        }
        statistics = {name: value for name, value in written.items() if value is not None}
        flat = (tf.reshape(tf.cast(one, tf.float32), [one.shape[0], -1]) for one in maps)
        penalties = (tf.reduce_sum(tf.cast(loss, tf.float32)) for loss in scope.losses)
        return Pass(logits, embedding, statistics, tuple(flat), tuple(penalties))

    def _named(self, variables: Iterable[tf.keras.Variable]) -> Variables:
        return {self._names[id(variable)]: variable.value for variable in variables}


def all_layers(model: tf.keras.Model) -> list[tf.keras.Layer]:
    """The model's layers, and those nested in them, which no public call of Keras reaches."""
    return model._flatten_layers()  # noqa: SLF001


def _without(variables: Variables, names: Iterable[str]) -> Variables:
    left_out = set(names)
    return {name: variable for name, variable in variables.items() if name not in left_out}


def _assign(variables: Variables, arrays: Mapping[str, np.ndarray]) -> None:
    for name, variable in variables.items():
        if name not in arrays or arrays[name].shape != variable.shape:
            raise UserError(f"--weights are those of another network: {name} does not fit.")
        variable.assign(arrays[name])
