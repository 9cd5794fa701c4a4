"""A network as it describes itself, so that no other code guesses from names or shapes."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from libml.core.backend import tf
from libml.core.errors import UserError
from libml.networks.settings import NetworkSettings

# Named ways to describe an image, each by the numbers of some of the embedding's equal parts.
Descriptions = Mapping[str, tuple[int, ...]]
WHOLE: Descriptions = {"embedding": (0,)}


@dataclass(frozen=True, kw_only=True)
class Network:
    """What each architecture's `build(shape, classes, settings)` returns. Weights are Keras's."""

    # To (logits, embedding). Its input may be smaller than the stored images, which are cropped.
    model: tf.keras.Model
    head: Sequence[tf.keras.Variable]  # The last layer's, which no other run's weights replace.
    decayed: Sequence[tf.keras.Variable]  # Those that weight decay acts on.
    maps: tf.keras.KerasTensor | None = None  # The feature maps whose mean is the embedding.
    sixteen_bit: Sequence[tf.keras.Layer] = ()  # The layers that mixed precision reaches.
    # Groups of weights, each with its factor on the learning rate. The others have 1.
    rates: Sequence[tuple[Sequence[tf.keras.Variable], float]] = ()
    pretrained: Callable[[], Mapping[str, np.ndarray]] | None = None  # Reads weights, by name.
    # Untrainable weights that always have their `pretrained` values. No checkpoint holds them.
    frozen: Sequence[tf.keras.Variable] = ()
    descriptions: Descriptions = field(default_factory=lambda: WHOLE)  # A probe reads the first.
    own: bool = False  # A user's, whose layers are unknown and may have no stable names.

    @property
    def parts(self) -> int:
        """Of the embedding."""
        return part_count(self.descriptions)


def part_count(descriptions: Descriptions) -> int:
    """The equal parts of an embedding that is described in these ways."""
    return 1 + max(map(max, descriptions.values()))


def build_network(
    settings: NetworkSettings, shape: tuple[int, ...], classes: int, seed: int
) -> Network:
    """A new network for stored examples of that shape."""
    settings.check()
    module = settings.module()
    tf.keras.utils.set_random_seed(seed)
    # Imported by name, and this late, because the layers subclass Keras's and so load TensorFlow.
    architecture = importlib.import_module(f"libml.networks.{module}")
    frozen = importlib.import_module("libml.networks.frozen")
    if settings.frozen and len(shape) == 1:
        return frozen.head_alone(shape[0], classes, settings, architecture.DESCRIPTIONS)
    if min(shape[:2]) < architecture.SMALLEST_SIDE:
        raise UserError(
            f"--arch={settings.arch} needs images of at least {architecture.SMALLEST_SIDE} pixels "
            f"a side, not {shape[0]}x{shape[1]}. Enlarge them with --image_size."
        )
    network = architecture.build(shape, classes, settings)
    network.model.name = module  # A graph adds gradients in the order of their ops' names.
    return frozen.with_frozen_body(network) if settings.frozen else network
