"""How a stored example becomes a network's input."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from libml.backend.draws import Draws
from libml.backend.tensorflow import tf


@dataclass(frozen=True)
class Form:
    """An example is a uint8 image, of which the network may take a crop, or a float32 vector."""

    stored: tuple[int, ...]  # (height, width, channels), or (features,).
    shape: tuple[int, ...]  # Of the network's input.

    @property
    def is_image(self) -> bool:
        """Whether the examples have pixels, which can be augmented."""
        return len(self.stored) == 3

    @property
    def dtype(self) -> type:
        """Of a stored example."""
        return np.uint8 if self.is_image else np.float32

    def margins(self) -> list[tuple[int, int]]:
        """The rows above and below the centre crop, and the columns to its left and right."""
        spare = np.subtract(self.stored, self.shape)[:2].tolist()
        return [(size // 2, size - size // 2) for size in spare]

    def plain(self, examples: tf.Tensor) -> tf.Tensor:
        """The input without augmentation: the centre crop in [-1, 1], or the vector as it is."""
        if not self.is_image:
            return tf.convert_to_tensor(examples)
        images = to_unit_range(examples)
        if self.shape == self.stored:
            return images
        ((top, _), (left, _)), (height, width, _) = self.margins(), self.shape
        return images[:, top : top + height, left : left + width]

    def random_crops(self, pixels: tf.Tensor, draws: Draws) -> tf.Tensor:
        """A crop of each image, with values still from 0 to 255."""
        for axis, (side, kept) in enumerate(zip(self.stored[:2], self.shape[:2], strict=True), 1):
            if kept < side:
                starts = draws.integers(f"crop{axis}", [pixels.shape[0], 1], 0, side - kept)
                lines = starts + tf.range(kept)
                pixels = tf.gather(tf.cast(pixels, tf.float32), lines, axis=axis, batch_dims=1)
        return pixels


def to_unit_range(pixels: tf.Tensor) -> tf.Tensor:
    """Map pixel values from [0, 255] to [-1, 1]."""
    return tf.cast(pixels, tf.float32) * (2 / 255) - 1
