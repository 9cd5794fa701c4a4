"""Exponential moving averages of the weights, of batch-norm statistics and of a method's heads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

from libml.backend.tensorflow import tf
from libml.backend.variables import Stateful, Variables
from libml.config.fields import OnlyWith, Range
from libml.config.settings import Settings
from libml.networks.settings import CONVOLUTIONAL


class AverageSettings(Settings):
    """Moving averages"""

    ema: Annotated[
        float, "Decay of the average of the weights, which is what is evaluated.", Range(0, below=1)
    ] = 0.999
    early_ema: Annotated[
        float,
        "The same during --lr_rampup; 0 keeps --ema.",
        Range(0, below=1),
        OnlyWith("lr_rampup"),
    ] = 0.0
    bn_momentum: Annotated[
        float, "Decay of batch-norm statistics.", Range(0, below=1), CONVOLUTIONAL
    ] = 0.999
    correct_averages: Annotated[
        bool, "Cap both decays at step / (step + 9), so that initial values do not linger."
    ] = True


def decay_at(step: tf.Tensor, decay: float | tf.Tensor, corrected: bool) -> tf.Tensor:
    """The decay to use after `step` earlier updates.

    The cap gives the initial value no weight, and keeps the average on about the last tenth of the
    run so far. Adam's kind of correction would average a short run from its untrained start.
    """
    step = tf.cast(step, tf.float32)
    return tf.minimum(decay, step / (step + 9)) if corrected else tf.cast(decay, tf.float32)


def move_toward(averages: Variables, values: Mapping[str, tf.Tensor], decay: tf.Tensor) -> None:
    """average <- decay * average + (1 - decay) * value, for each name in `values`."""
    rate = 1 - decay
    for name, value in values.items():
        averages[name].assign_sub(rate * (averages[name] - value))


class Averaged(Stateful):
    """State for `Model.create_state`: a layer with a moving average like the network's.

    Args:
        layer: A Keras layer, which need not be built.

    Example:
        >>> head = Averaged(tf.keras.layers.Dense(4))
        >>> tuple(head(tf.ones([2, 8]), ema=True).shape)
        (2, 4)
    """

    def __init__(self, layer: tf.keras.Layer) -> None:
        self.layer = layer
        self.ema: Variables = {}

    def __call__(self, inputs: tf.Tensor, *, ema: bool = False, **options: Any) -> tf.Tensor:
        """The layer's output; with `ema`, by the averaged weights, which get no gradient."""
        if not (ema and self.ema):
            return self.layer(inputs, **options)
        weights = list(zip(self.layer.trainable_weights, self.ema.values(), strict=True))
        with tf.keras.StatelessScope(weights, initialize_variables=False):
            return self.layer(inputs, **options)

    def start(self) -> None:
        """Create the average. The layer has its weights by then."""
        self.ema = {name: tf.Variable(v, trainable=False) for name, v in self._weights().items()}

    def move(self, decay: tf.Tensor) -> None:
        """One step toward the weights."""
        move_toward(self.ema, self._weights(), decay)

    def _weights(self) -> Variables:
        return {str(n): weight.value for n, weight in enumerate(self.layer.trainable_weights)}
