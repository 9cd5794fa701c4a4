"""A network as it describes itself, so that no other code guesses from names or shapes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from libml.backend.tensorflow import tf
from libml.embeddings.layer_groups import WHOLE, LayerGroups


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
    layer_groups: LayerGroups = field(default_factory=lambda: WHOLE)  # A probe reads the first.
    own: bool = False  # A user's, whose layers are unknown and may have no stable names.
