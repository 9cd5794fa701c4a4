"""One hidden layer of rectified units, as in Lee (2013)."""

import keras

from libml.networks.layers import Dropout, with_head
from libml.networks.network import Network
from libml.networks.settings import NetworkSettings

SMALLEST_SIDE = 1


def build(shape: tuple[int, ...], classes: int, settings: NetworkSettings) -> Network:
    """The network, with new weights."""
    images = keras.Input(shape, name="images")
    # Back to [0, 1]: the paper's high rate relies on a background of zeros.
    pixels = keras.layers.Rescaling(0.5, 0.5)(images)
    pixels = keras.layers.Flatten()(pixels)
    if settings.input_dropout:
        pixels = _before_dropout(pixels, settings.input_dropout, settings)
        pixels = Dropout(settings.input_dropout, name="input_dropout")(pixels)
    hidden = keras.layers.Dense(settings.hidden, "relu", name="hidden")(pixels)
    hidden = _before_dropout(hidden, settings.dropout, settings)
    return with_head(images, hidden, classes, settings.dropout, "glorot_uniform")


def _before_dropout(
    x: keras.KerasTensor, rate: float, settings: NetworkSettings
) -> keras.KerasTensor:
    """`Dropout` divides by the share that it keeps. This factor cancels that in training."""
    return x if settings.rescale_dropout else keras.layers.Rescaling(1 - rate)(x)
