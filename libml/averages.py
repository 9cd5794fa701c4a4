"""Exponential moving averages: of the weights, and of batch-norm statistics."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated

from libml.backend import tf
from libml.networks import CONVOLUTIONAL
from libml.settings import OnlyWith, Range, Settings
from libml.state import Variables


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
