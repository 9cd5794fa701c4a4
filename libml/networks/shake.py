"""Two-branch residual network after Shake-Shake (Gastaldi, 2017).

As in the original, the backward pass uses the forward pass's mixing coefficients.
"""

from typing import Any

import keras

from libml.backend.tensorflow import tf
from libml.networks.layers import BatchNorm, conv, noise, residual_blocks, with_head
from libml.networks.network import Network
from libml.networks.settings import NetworkSettings

SMALLEST_SIDE = 1


class Shake(keras.layers.Layer):
    """Mixes two branches: at random per image in training, half and half otherwise."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seeds = keras.random.SeedGenerator()

    def coefficients(self, images: tf.Tensor) -> tf.Tensor:
        """The second branch's share, (images, 1, 1, 1)."""
        return tf.cast(noise(self.seeds, (images, 1, 1, 1)), self.compute_dtype)

    def call(self, first: tf.Tensor, second: tf.Tensor, training: bool = False) -> tf.Tensor:
        share = self.coefficients(keras.ops.shape(first)[0]) if training else 0.5
        return first + share * (second - first)


def build(shape: tuple[int, ...], classes: int, settings: NetworkSettings) -> Network:
    """The network, with new weights."""
    images = keras.Input(shape, name="images")
    x = conv(images, 16, 3, "stem", bias=False)
    for name, filters, stride in residual_blocks(settings, images.shape[2]):
        branches = [_branch(x, filters, stride, f"{name}_branch{i}") for i in (1, 2)]
        x = Shake(name=f"{name}_shake")(*branches) + _shortcut(x, filters, stride, name)
    return with_head(images, x, classes, settings.dropout, "glorot_normal")


def _branch(x: tf.Tensor, filters: int, stride: int, name: str) -> tf.Tensor:
    for number, step in (1, stride), (2, 1):
        x = conv(keras.ops.relu(x), filters, 3, f"{name}_conv{number}", step, bias=False)
        x = BatchNorm(name=f"{name}_bn{number}")(x)
    return x


def _shortcut(x: tf.Tensor, filters: int, stride: int, name: str) -> tf.Tensor:
    if stride == 2:
        even = keras.ops.relu(x)
        # The padding keeps both grids the same size when a side is odd.
        odd = keras.ops.pad(even, [(0, 0), (0, 1), (0, 1), (0, 0)])[:, 1:, 1:]
        halves = [
            conv(grid, filters // 2, 1, f"{name}_shortcut{number}", stride, bias=False)
            for number, grid in enumerate((even, odd), 1)
        ]
        x = keras.ops.concatenate(halves, axis=-1)
    elif x.shape[-1] != filters:
        x = conv(x, filters, 1, f"{name}_shortcut", bias=False)
    else:
        return x
    return BatchNorm(name=f"{name}_shortcut_bn")(x)
