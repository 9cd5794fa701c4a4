"""Operations that move or blank pixels, on whole batches. Shapes and values are as in `ops`.

Every warp is one gather, since XLA does not compile TensorFlow's own image transform.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from libml.backend import tf

UNCOVERED = 128.0
BLANK = 127.5  # 0 once the images are scaled to [-1, 1].


def shift(images: tf.Tensor, down: tf.Tensor, right: tf.Tensor, flip: tf.Tensor) -> tf.Tensor:
    """Mirror where `flip`, then move by whole pixels, filling the edge by reflection."""
    _, height, width, _ = images.shape
    rows = _reflect(tf.range(height) - down[:, None], height)
    columns = _reflect(tf.range(width) - right[:, None], width)
    columns = tf.where(flip[:, None], width - 1 - columns, columns)
    return _sample(images, rows[:, :, None], columns[:, None, :])


def cutout(images: tf.Tensor, row: tf.Tensor, column: tf.Tensor, side: int) -> tf.Tensor:
    """Blank the square of that side around (row, column), clipped to the image."""

    def covered(centre: tf.Tensor, size: int) -> tf.Tensor:
        offset = tf.range(size) - centre[:, None]
        return (offset >= -(side // 2)) & (offset < side // 2)

    rows, columns = covered(row, images.shape[1]), covered(column, images.shape[2])
    return tf.where(rows[:, :, None, None] & columns[:, None, :, None], BLANK, images)


def rotate(images: tf.Tensor, degrees: tf.Tensor) -> tf.Tensor:
    """Turn anticlockwise about the centre."""
    angle = tf.cast(degrees, tf.float64) * (math.pi / 180)
    cos, sin = tf.cos(angle), tf.sin(angle)
    y, x = images.shape[1] / 2, images.shape[2] / 2
    return _affine(images, (cos, -sin, x - cos * x + sin * y), (sin, cos, y - sin * x - cos * y))


def shear_x(images: tf.Tensor, slope: tf.Tensor) -> tf.Tensor:
    """Shear along the rows, about the top left corner."""
    return _affine(images, (1, slope, 0), (0, 1, 0))


def shear_y(images: tf.Tensor, slope: tf.Tensor) -> tf.Tensor:
    """Shear along the columns, about the top left corner."""
    return _affine(images, (1, 0, 0), (slope, 1, 0))


def translate_x(images: tf.Tensor, pixels: tf.Tensor) -> tf.Tensor:
    """Move left."""
    return _affine(images, (1, 0, pixels), (0, 1, 0))


def translate_y(images: tf.Tensor, pixels: tf.Tensor) -> tf.Tensor:
    """Move up."""
    return _affine(images, (1, 0, 0), (0, 1, pixels))


def _affine(
    images: tf.Tensor, to_column: Sequence[tf.Tensor | int], to_row: Sequence[tf.Tensor | int]
) -> tf.Tensor:
    """Output pixel (x, y) takes the input's nearest to (a x + b y + c, d x + e y + f).

    Coordinates are in Pillow's 16.16 fixed point, so ties fall as they do there, on any device.
    """
    _, height, width, _ = images.shape

    def fixed(value: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.cast(tf.floor(value * 65536 + 0.5), tf.int32), [-1, 1, 1])

    def coordinate(coefficients: Sequence[tf.Tensor | int]) -> tf.Tensor:
        a, b, c = (tf.cast(value, tf.float64) for value in coefficients)
        along_row = fixed(c + (a + b) / 2) + fixed(a) * tf.range(width)
        return tf.bitwise.right_shift(along_row + fixed(b) * tf.range(height)[:, None], 16)

    rows, columns = coordinate(to_row), coordinate(to_column)
    nearest = tf.clip_by_value(rows, 0, height - 1), tf.clip_by_value(columns, 0, width - 1)
    inside = tf.equal(rows, nearest[0]) & tf.equal(columns, nearest[1])
    return tf.where(inside[..., None], _sample(images, *nearest), UNCOVERED)


def _reflect(positions: tf.Tensor, size: int) -> tf.Tensor:
    return size - 1 - tf.abs(size - 1 - tf.abs(positions))


def _sample(images: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    count, height, width, channels = images.shape
    starts = tf.range(count)[:, None, None] * (height * width)
    return tf.gather(tf.reshape(images, [-1, channels]), starts + rows * width + columns)
