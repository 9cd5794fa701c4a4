"""The 13-layer network of Laine and Aila (2017), as the original has it: no noise, plain batch
normalisation. `convlarge` is the paper's own."""

import keras

from libml.networks.layers import BatchNorm, with_head
from libml.networks.network import Network
from libml.networks.settings import NetworkSettings

SMALLEST_SIDE = 12  # Two poolings must leave 3x3 for the unpadded convolution.

# Each convolution's channels in units of --filters, kernel size and padding.
UNITS = 3 * [(1, 3, "same")] + 3 * [(2, 3, "same")]
UNITS += [(4, 3, "valid"), (2, 1, "same"), (1, 1, "same")]


def build(shape: tuple[int, ...], classes: int, settings: NetworkSettings) -> Network:
    """The network, with new weights."""
    images = keras.Input(shape, name="images")
    x = images
    for number, (width, size, padding) in enumerate(UNITS, 1):
        filters = width * settings.filters
        x = keras.layers.Conv2D(filters, size, padding=padding, name=f"conv{number}")(x)
        x = BatchNorm(name=f"bn{number}")(keras.ops.leaky_relu(x, 0.2))
        if number in (3, 6):
            x = keras.layers.MaxPooling2D(2)(x)
    return with_head(images, x, classes, settings.dropout, "glorot_uniform")
