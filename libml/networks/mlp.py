"""One hidden layer of rectified units, as in Lee (2013)."""

import keras

from libml.backend import tf
from libml.networks import NetworkSettings
from libml.networks.layers import Dropout, head

SMALLEST_SIDE = 1


def outputs(images: tf.Tensor, classes: int, settings: NetworkSettings) -> list[tf.Tensor]:
    """The logits and the embedding."""
    # Back to [0, 1]: the paper's high rate relies on a background of zeros.
    pixels = keras.layers.Flatten()(keras.layers.Rescaling(0.5, 0.5)(images))
    if settings.input_dropout:
        pixels = Dropout(settings.input_dropout, name="input_dropout")(pixels)
    hidden = keras.layers.Dense(settings.hidden, "relu", name="hidden")(pixels)
    return head(hidden, classes, settings.dropout, "glorot_uniform")
