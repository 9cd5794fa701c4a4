"""Pillow's colour operations on whole batches, in ops that XLA compiles.

Images are float32 with whole values from 0 to 255, (images, height, width, 1 or 3). A strength is
float32, (images,).
"""

from __future__ import annotations

from libml.backend import tf


def autocontrast(images: tf.Tensor) -> tf.Tensor:
    """Stretch each channel to the full range."""
    low = tf.reduce_min(images, axis=(1, 2), keepdims=True)
    span = tf.reduce_max(images, axis=(1, 2), keepdims=True) - low
    return tf.where(span > 0, _truncate((images - low) * 255 / tf.maximum(span, 1)), images)


def equalize(images: tf.Tensor) -> tf.Tensor:
    """Flatten each channel's histogram."""
    count, height, width, channels = images.shape
    values = tf.cast(images, tf.int32)
    starts = 256 * tf.range(count * channels)
    bins = values + tf.reshape(starts, [count, 1, 1, channels])
    histograms = tf.math.unsorted_segment_sum(tf.ones_like(bins), bins, 256 * count * channels)
    brightest = tf.reshape(tf.reduce_max(bins, axis=(1, 2)), [-1, 1])
    step = (height * width - tf.gather(histograms, brightest)) // 255
    darker = tf.cumsum(tf.reshape(histograms, [-1, 256]), axis=1, exclusive=True)
    tables = tf.minimum((darker + step // 2) // tf.maximum(step, 1), 255)
    tables = tf.where(step > 0, tables, tf.range(256))
    return tf.gather(tf.cast(tf.reshape(tables, [-1]), tf.float32), bins)


def posterize(images: tf.Tensor, bits: tf.Tensor) -> tf.Tensor:
    """Keep the highest `bits` bits."""
    mask = tf.bitwise.left_shift(255, 8 - tf.cast(per_image(bits), tf.int32))
    return tf.cast(tf.bitwise.bitwise_and(tf.cast(images, tf.int32), mask), tf.float32)


def solarize(images: tf.Tensor, threshold: tf.Tensor) -> tf.Tensor:
    """Invert the values at or above the threshold."""
    return tf.where(images >= per_image(threshold), 255 - images, images)


def brightness(images: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """0 gives black, 1 the image."""
    return _blend(0.0, images, factor)


def color(images: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """0 gives the image in grey, 1 the image."""
    return _blend(_luminance(images), images, factor)


def contrast(images: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """0 gives the image's mean grey, 1 the image."""
    pixels = images.shape[1] * images.shape[2]
    total = tf.reduce_sum(tf.cast(_luminance(images), tf.int32), axis=(1, 2), keepdims=True)
    return _blend(tf.cast((total + pixels // 2) // pixels, tf.float32), images, factor)


def sharpness(images: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """0 gives the image under Pillow's SMOOTH filter, which keeps the border; 1 the image."""
    if min(images.shape[1:3]) < 3:
        return images
    rows = images[:, :-2] + images[:, 1:-1] + images[:, 2:]
    box = rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:]
    inner = images[:, 1:-1, 1:-1]
    change = tf.round((box + 4 * inner) / 13) - inner
    return _blend(images + tf.pad(change, [(0, 0), (1, 1), (1, 1), (0, 0)]), images, factor)


def per_image(values: tf.Tensor) -> tf.Tensor:
    """(images,) to (images, 1, 1, 1)."""
    return tf.reshape(values, [-1, 1, 1, 1])


def _luminance(images: tf.Tensor) -> tf.Tensor:
    """ITU-R 601 in Pillow's 16-bit fixed point, which float32 holds exactly."""
    if images.shape[-1] == 1:
        return images
    weighted = tf.reduce_sum(images * [19595.0, 38470.0, 7471.0], axis=-1, keepdims=True)
    return tf.floor((weighted + 32768) / 65536)


def _blend(base: tf.Tensor | float, images: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(_truncate(base + per_image(factor) * (images - base)), 0, 255)


def _truncate(values: tf.Tensor) -> tf.Tensor:
    """The margin keeps a whole result whole, however the device rounds on the way to it."""
    return tf.floor(values + 1e-3)
