"""Operations that move or blank pixels, on whole batches. Shapes and values are as in `ops`.

Every warp is a gather or a product, since XLA does not compile TensorFlow's own image transform.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from libml.backend.draws import Draws
from libml.backend.tensorflow import tf

GREY = 128.0
BLANK = 127.5  # 0 once the images are scaled to [-1, 1].
FILTERS = tuple(
    Image.Resampling[name]
    for name in ("LANCZOS", "BICUBIC", "BILINEAR", "BOX", "HAMMING", "NEAREST")
)
_TAPS = 6  # Lanczos, the widest, reaches 3 pixels each way when it enlarges.
_BITS = 22  # Of Pillow's fixed-point filter weights.


def shift(images: tf.Tensor, down: tf.Tensor, right: tf.Tensor, flip: tf.Tensor) -> tf.Tensor:
    """Mirror where `flip`, then move by whole pixels, filling the edge by reflection."""
    _, height, width, _ = images.shape
    rows = _reflect(tf.range(height) - down[:, None], height)
    columns = _reflect(tf.range(width) - right[:, None], width)
    columns = tf.where(flip[:, None], width - 1 - columns, columns)
    return _sample(images, rows[:, :, None], columns[:, None, :])


def turn(images: tf.Tensor, half: tf.Tensor, quarter: tf.Tensor) -> tf.Tensor:
    """A half turn where `half`, and a quarter turn where `quarter` if the images are square."""
    images = tf.where(half[:, None, None, None], tf.reverse(images, [1, 2]), images)
    if images.shape[1] != images.shape[2]:
        return images
    turned = tf.reverse(tf.transpose(images, [0, 2, 1, 3]), [1])
    return tf.where(quarter[:, None, None, None], turned, images)


def zoom(images: tf.Tensor, share: tf.Tensor, top: tf.Tensor, left: tf.Tensor) -> tf.Tensor:
    """Enlarge a window of that share of each side. `top` and `left` place it, from 0 to 1."""

    def bilinear(place: tf.Tensor, size: int) -> tf.Tensor:
        pixels, start = tf.range(size, dtype=tf.float32), place * (1 - share) * size
        centres = start[:, None] + share[:, None] * (pixels + 0.5) - 0.5
        return tf.nn.relu(1 - tf.abs(tf.clip_by_value(centres, 0, size - 1)[..., None] - pixels))

    _, height, width, _ = images.shape
    images = tf.einsum("nyh,nhwc->nywc", bilinear(top, height), images)
    return tf.round(tf.einsum("nxw,nywc->nyxc", bilinear(left, width), images))


def cutout(
    images: tf.Tensor, draws: Draws, side: int | tf.Tensor, fill: float = BLANK
) -> tf.Tensor:
    """Blank a square of that side around a random pixel, clipped to the image."""
    count, height, width, _ = images.shape
    half = tf.reshape(side // 2, [-1, 1])

    def covered(name: str, size: int) -> tf.Tensor:
        offset = tf.range(size) - draws.integers(name, [count], 0, size - 1)[:, None]
        return (offset >= -half) & (offset < half)

    rows, columns = covered("row", height), covered("column", width)
    return tf.where(rows[:, :, None, None] & columns[:, None, :, None], fill, images)


def rescale(images: tf.Tensor, margin: tf.Tensor, filters: tf.Tensor) -> tf.Tensor:
    """Crop that share of the side, up to 1/4, from every edge; enlarge by one of `FILTERS`."""
    values = tf.cast(images, tf.int32)
    for _ in range(2):  # Along the rows, then along the columns, rounding after each.
        values = tf.transpose(values, [0, 2, 1, 3])
        size = values.shape[1]
        choice = tf.stack([tf.cast(tf.round(margin * size), tf.int32), filters], axis=1)
        sources, weights = (tf.gather_nd(table, choice) for table in _enlargements(size))
        taps = tf.gather(values, sources, batch_dims=1) * weights[..., None, None]
        rounded = tf.bitwise.right_shift(tf.reduce_sum(taps, axis=2) + 2 ** (_BITS - 1), _BITS)
        values = tf.clip_by_value(rounded, 0, 255)
    return tf.cast(values, tf.float32)


def rotate(images: tf.Tensor, degrees: tf.Tensor, fill: float = GREY) -> tf.Tensor:
    """Turn anticlockwise about the centre."""
    angle = tf.cast(degrees, tf.float64) * (math.pi / 180)
    cos, sin = tf.cos(angle), tf.sin(angle)
    y, x = images.shape[1] / 2, images.shape[2] / 2
    return _affine(
        images, fill, (cos, -sin, x - cos * x + sin * y), (sin, cos, y - sin * x - cos * y)
    )


def shear_x(images: tf.Tensor, slope: tf.Tensor, fill: float = GREY) -> tf.Tensor:
    """Shear along the rows, about the top left corner."""
    return _affine(images, fill, (1, slope, 0), (0, 1, 0))


def shear_y(images: tf.Tensor, slope: tf.Tensor, fill: float = GREY) -> tf.Tensor:
    """Shear along the columns, about the top left corner."""
    return _affine(images, fill, (1, 0, 0), (slope, 1, 0))


def translate_x(images: tf.Tensor, pixels: tf.Tensor, fill: float = GREY) -> tf.Tensor:
    """Move left."""
    return _affine(images, fill, (1, 0, pixels), (0, 1, 0))


def translate_y(images: tf.Tensor, pixels: tf.Tensor, fill: float = GREY) -> tf.Tensor:
    """Move up."""
    return _affine(images, fill, (1, 0, 0), (0, 1, pixels))


def _affine(
    images: tf.Tensor,
    fill: float,
    to_column: Sequence[tf.Tensor | int],
    to_row: Sequence[tf.Tensor | int],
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
    return tf.where(inside[..., None], _sample(images, *nearest), fill)


@functools.cache
def _enlargements(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each output pixel's sources and their weights, both (margin, filter, size, taps).

    They are read off Pillow, which is given an identity matrix to resize.
    """
    sources, weights = np.zeros((2, size // 4 + 2, len(FILTERS), size, min(_TAPS, size)), np.int32)
    for margin, number in np.ndindex(sources.shape[:2]):
        cut = min(margin, (size - 1) // 2)
        kept = np.eye(size, dtype=np.int32)[cut : size - cut] << _BITS
        matrix = np.asarray(Image.fromarray(kept).resize((size, size), FILTERS[number]))
        sources[margin, number] = np.argsort(-np.abs(matrix), axis=1)[:, :_TAPS]
        weights[margin, number] = np.take_along_axis(matrix, sources[margin, number], axis=1)
    return sources, weights


def _reflect(positions: tf.Tensor, size: int) -> tf.Tensor:
    return size - 1 - tf.abs(size - 1 - tf.abs(positions))


def _sample(images: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    count, height, width, channels = images.shape
    starts = tf.range(count)[:, None, None] * (height * width)
    return tf.gather(tf.reshape(images, [-1, channels]), starts + rows * width + columns)
