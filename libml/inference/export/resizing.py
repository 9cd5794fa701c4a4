"""Pillow's bicubic resizing as a graph, so that an export takes pictures of any size.

Each axis is one product with a matrix, which the graph works out from the picture's size.
"""

from __future__ import annotations

from libml.backend.tensorflow import tf
from libml.data.images import INSET, Fit, Shape


def resized(images: tf.Tensor, shape: Shape, fit: Fit) -> tf.Tensor:
    """uint8 images of one size, as `conform` would make them, but for a rare level in rounding."""
    sizes, sides = tf.cast(tf.shape(images)[1:3], tf.float32), tf.constant(shape[:2], tf.float32)
    read, filled = sizes, sides  # The parts of the picture and of the result, about their centres.
    if fit in ("crop", "inset"):
        read = sides * tf.reduce_min(sizes / sides)
    if fit == "inset":
        read *= tf.where(tf.reduce_all(tf.equal(sizes, sides)), 1.0, 1 - 2 * INSET)
    if fit == "pad":
        filled = tf.maximum(tf.round(sizes * tf.reduce_min(sides / sizes)), 1)
    rows, columns = (_weights(sizes[n], read[n], shape[n], filled[n]) for n in (0, 1))
    planes = tf.transpose(tf.cast(images, tf.float32), [0, 3, 1, 2])
    # Pillow rounds between the axes, and begins with the height only if that shrinks much more.
    # The other order gets no images, as ONNX Runtime cannot quantise a graph that branches.
    tall = (shrinking := sizes - filled)[0] > 2 * tf.maximum(shrinking[1], 0)
    count, columns = tf.shape(planes)[0] * tf.cast(tall, tf.int32), tf.transpose(columns)
    orders = (
        _in_8_bits(rows @ planes[:count]) @ columns,
        rows @ _in_8_bits(planes[count:] @ columns),
    )
    planes = _in_8_bits(tf.concat(orders, axis=0))
    return tf.ensure_shape(tf.cast(tf.transpose(planes, [0, 2, 3, 1]), tf.uint8), [None, *shape])


def _weights(size: tf.Tensor, read: tf.Tensor, side: int, filled: tf.Tensor) -> tf.Tensor:
    """(side, size). When it shrinks, the filter widens, so that every pixel counts."""
    places = tf.range(side, dtype=tf.float32)[:, None] - tf.round((side - filled) / 2) + 0.5
    centres = (size - read) / 2 + places * (scale := read / filled)
    t = tf.abs(tf.range(size) + 0.5 - centres) / tf.maximum(scale, 1)
    outer = -0.5 * (t - 1) * tf.square(tf.minimum(t, 2) - 2)
    weights = tf.where(t < 1, (1.5 * t - 2.5) * t * t + 1, outer)
    inside = tf.cast((places > 0) & (places < filled), tf.float32)
    return inside * weights / (tf.reduce_sum(weights, axis=1, keepdims=True) * inside + 1 - inside)


def _in_8_bits(values: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(tf.floor(values + 0.5), 0, 255)
