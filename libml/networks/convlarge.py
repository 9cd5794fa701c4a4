"""The 13-layer network as Laine and Aila (2017) have it, whose width is `--filters=128`.

Its layers have weight normalisation and mean-only batch norm (Salimans and Kingma, 2016).
"""

import functools
from typing import Any

import keras

from libml.backend.shard import current_shard
from libml.backend.tensorflow import tf
from libml.networks.cnn13 import SMALLEST_SIDE, UNITS
from libml.networks.layers import Dropout, described
from libml.networks.network import Network
from libml.networks.settings import NetworkSettings

__all__ = ["SMALLEST_SIDE", "build"]


class Normalized(keras.layers.Layer):
    """A convolution, or with no `size` a dense layer: scale * kernel / |kernel|, centred, + bias.

    `moving_mean` takes each training batch's mean, which `Classifier` averages.
    """

    def __init__(self, units: int, size: int = 0, padding: str = "same", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.size, self.padding = units, size, padding
        self.calibrating = False  # The next training pass scales each unit to variance 1.

    def build(self, shape: tuple[int, ...]) -> None:
        window = (self.size, self.size) if self.size else ()
        normal = keras.initializers.RandomNormal(stddev=0.05)
        weight = functools.partial(self.add_weight, autocast=False)  # Read as float32 always.
        self.kernel = weight((*window, shape[-1], self.units), normal, name="kernel")
        self.scale = weight((self.units,), "ones", name="scale")
        self.bias = weight((self.units,), "zeros", name="bias")
        self.moving_mean = weight((self.units,), "zeros", trainable=False, name="moving_mean")

    def scaled_kernel(self) -> tf.Tensor:
        """The kernel that is applied."""
        return self.scale * tf.math.l2_normalize(self.kernel, list(range(self.kernel.ndim - 1)))

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        kernel = tf.cast(self.scaled_kernel(), inputs.dtype)
        x = keras.ops.conv(inputs, kernel, padding=self.padding) if self.size else inputs @ kernel
        return tf.cast(self._centred(tf.cast(x, tf.float32), training), inputs.dtype)

    def _centred(self, x: tf.Tensor, training: bool) -> tf.Tensor:
        axes = list(range(x.shape.rank - 1))
        if not training:
            return x - self.moving_mean + self.bias
        if self.calibrating:
            std = tf.math.reduce_std(x, axes)
            std = tf.where(std > 1e-6, std, 1.0)
            self.scale.assign(self.scale / std)
            x, self.calibrating = x / std, False
        mean = shard.moments(x)[0] if (shard := current_shard()) else tf.reduce_mean(x, axes)
        self.moving_mean.assign(mean)
        return x - mean + self.bias


def build(shape: tuple[int, ...], classes: int, settings: NetworkSettings) -> Network:
    """The network, with new weights."""
    images = keras.Input(shape, name="images")
    x = images
    for number, (width, size, padding) in enumerate(UNITS, 1):
        x = Normalized(width * settings.filters, size, padding, name=f"conv{number}")(x)
        x = keras.ops.leaky_relu(x, 0.1)
        if number in (3, 6):
            x = Dropout(settings.dropout, name=f"dropout{number}")(keras.layers.MaxPooling2D(2)(x))
    embedding = keras.layers.GlobalAveragePooling2D(name="pool")(x)
    head = Normalized(classes, name="dense")
    return described(keras.Model(images, [head(embedding), embedding]), head, maps=x)
