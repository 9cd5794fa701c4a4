"""What happens to images between augmentation and the network: whitening and noise."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Annotated

import numpy as np

from libml.backend.draws import Draws
from libml.backend.shard import drawn
from libml.backend.tensorflow import tf
from libml.backend.variables import Stateful
from libml.config.fields import OnlyWith, Range
from libml.config.settings import Settings
from libml.utils.errors import UserError

_MOST_ZCA_VALUES = 48 * 48 * 3  # The matrix is then 191 MB, in every checkpoint.
_WHITEN_IMAGES, _ZCA_IMAGES = 10_000, 50_000

# From a number of training images to batches of that many in all, in [-1, 1].
Sample = Callable[[int], Iterator["tf.Tensor"]]


class InputSettings(Settings):
    """Input, prepared in this order"""

    standardize: Annotated[bool, "Give each image mean 0 and variance 1."] = False
    whiten: Annotated[bool, "Standardise each channel over the training images."] = False
    zca: Annotated[bool, "Decorrelate the pixels over the training images."] = False
    zca_epsilon: Annotated[
        float, "Added to the eigenvalues of their covariance.", Range(1e-8), OnlyWith("zca")
    ] = 4e-5  # Laine and Aila's 1e-5, which is for pixels in [0, 1].
    input_noise: Annotated[
        float, "Standard deviation of Gaussian noise that is added in training.", Range(0)
    ] = 0.0


class Inputs(Stateful):
    """Prepares images in [-1, 1] for the network."""

    def __init__(self, settings: InputSettings, shape: tuple[int, ...]) -> None:
        self._settings = settings
        if settings.whiten:
            self.mean = tf.Variable(tf.zeros(shape[-1]), trainable=False)
            self.std = tf.Variable(tf.ones(shape[-1]), trainable=False)
        if settings.zca:
            if (size := math.prod(shape)) > _MOST_ZCA_VALUES:
                raise UserError(
                    f"--zca takes images of up to {_MOST_ZCA_VALUES:,} values, such as 48x48 in "
                    f"colour, and these have {size:,}. Pass --nozca, or a smaller --image_size."
                )
            self.zca_mean = tf.Variable(tf.zeros(size), trainable=False)
            self.zca_matrix = tf.Variable(tf.eye(size), trainable=False)

    def __call__(self, images: tf.Tensor, draws: Draws | None = None) -> tf.Tensor:
        """The network's input; with noise if there are `draws`."""
        images = self._whitened(self._standardized(images))
        if self._settings.zca:
            rows = tf.reshape(images, [-1, self.zca_mean.shape[0]]) - self.zca_mean
            images = tf.reshape(rows @ self.zca_matrix, tf.shape(images))
        if draws is not None and self._settings.input_noise:
            noise = drawn(lambda shape: draws.normal("input_noise", shape), images.shape)
            images += self._settings.input_noise * noise
        return images

    def fit(self, sample: Sample) -> None:
        """Estimate the whitening.

        The sample must be flipped and shifted as in training. ZCA blows up whatever its images
        never vary in, such as a blank border that a shift then fills.
        """
        if self._settings.whiten:
            chunks = map(self._standardized, sample(_WHITEN_IMAGES))
            mean, covariance = _moments(chunks, self.mean.shape[0])
            variance = np.diag(covariance)
            self.mean.assign(mean)
            self.std.assign(np.sqrt(np.where(variance > 1e-12, variance, 1)))
        if self._settings.zca:
            chunks = map(self._whitened, map(self._standardized, sample(_ZCA_IMAGES)))
            mean, covariance = _moments(chunks, self.zca_mean.shape[0])
            values, vectors = np.linalg.eigh(covariance)
            scales = (np.maximum(values, 0) + self._settings.zca_epsilon) ** -0.5
            self.zca_mean.assign(mean)
            self.zca_matrix.assign(vectors * scales @ vectors.T)

    def as_layers(self, images: tf.Tensor) -> tf.Tensor:
        """The same in inference, from Keras's own parts, for a model that leaves this package."""
        layers, ops, shape = tf.keras.layers, tf.keras.ops, images.shape[1:]
        if self._settings.standardize:
            centred = images - ops.mean(images, (1, 2, 3), keepdims=True)
            std = ops.sqrt(ops.mean(ops.square(centred), (1, 2, 3), keepdims=True))
            images = centred / ops.maximum(std, math.prod(shape) ** -0.5)
        if self._settings.whiten:
            mean, std = self.mean.numpy(), self.std.numpy()
            images = layers.Rescaling((1 / std).tolist(), (-mean / std).tolist())(images)
        if self._settings.zca:
            dense, matrix = layers.Dense(math.prod(shape), name="zca"), self.zca_matrix.numpy()
            images = layers.Reshape(shape)(dense(layers.Flatten()(images)))
            dense.set_weights([matrix, -self.zca_mean.numpy().astype(np.float64) @ matrix])
        return images

    def _standardized(self, images: tf.Tensor) -> tf.Tensor:
        return tf.image.per_image_standardization(images) if self._settings.standardize else images

    def _whitened(self, images: tf.Tensor) -> tf.Tensor:
        return (images - self.mean) / self.std if self._settings.whiten else images


def _moments(chunks: Iterator[tf.Tensor], size: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of the chunks' values, taken as rows of that size."""
    count, total, products = 0, np.zeros(size), np.zeros((size, size))
    for chunk in chunks:
        rows = chunk.numpy().astype(np.float64).reshape(-1, size)
        count += len(rows)
        total += rows.sum(axis=0)
        products += rows.T @ rows
    mean = total / count
    return mean, products / count - np.outer(mean, mean)
