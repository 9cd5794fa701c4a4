"""A plain network that pools early, after Jordan's airbench (2024, arXiv:2404.00498).

Nearly all its arithmetic is on small maps with many channels, where processors are efficient.
"""

import functools

import keras
import numpy as np
import scipy.fft

from libml.backend.tensorflow import tf
from libml.networks.layers import BatchNorm, LeakyReLU, conv, with_head
from libml.networks.network import Network
from libml.networks.settings import NetworkSettings

SMALLEST_SIDE = 2
_SMALLEST_MAP = 4  # Pooling leaves at least this many rows and columns.


def build(shape: tuple[int, ...], classes: int, settings: NetworkSettings) -> Network:
    """The network, with new weights."""
    images = keras.Input(shape, name="images")
    x = _whitened(images)
    for stage in range(settings.scales or max(settings.stages(shape[1]), 2)):
        for number in range(settings.repeat + 1):
            name = f"stage{stage + 1}_conv{number + 1}"
            x = conv(x, settings.filters << stage, 3, name, bias=False)
            if number == 0 and min(x.shape[1:3]) >= 2 * _SMALLEST_MAP:
                x = keras.layers.MaxPooling2D(2)(x)
            x = LeakyReLU(0.1)(BatchNorm(name=f"{name}_bn")(x))
    return with_head(images, x, classes, settings.dropout, "glorot_normal")


def _whitened(images: tf.Tensor) -> tf.Tensor:
    """Each 2x2 patch in the cosine basis, with every component scaled to unit variance.

    That basis is close to the principal components of natural images, and needs no fitting.
    """
    patch = 2, 2, images.shape[-1]
    bases = (scipy.fft.dct(np.eye(size), norm="ortho") for size in patch)
    kernel = functools.reduce(np.kron, bases).reshape(*patch, -1)
    stride = 2 if min(images.shape[1:3]) >= 4 * _SMALLEST_MAP else 1
    stem = keras.layers.Conv2D(
        kernel.shape[-1], 2, stride, "same", use_bias=False, trainable=False, name="stem"
    )
    components = stem(images)
    stem.set_weights([kernel])
    return BatchNorm(name="stem_bn")(components)
