"""Pillow's colour operations on whole batches, in ops that XLA compiles.

Images are float32 with whole values from 0 to 255, (images, height, width, 1 or 3). A strength is
float32, (images,).

Blends round down, as Pillow's did when the published recipes were run. Since 13.1, Pillow rounds
them to the nearest level.
"""

from __future__ import annotations

from libml.backend.tensorflow import tf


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
    return blend(0.0, images, factor)


def color(images: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """0 gives the image in grey, 1 the image."""
    return blend(_luminance(images), images, factor)


def contrast(images: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """0 gives the image's mean grey, 1 the image."""
    pixels = images.shape[1] * images.shape[2]
    total = tf.reduce_sum(tf.cast(_luminance(images), tf.int32), axis=(1, 2), keepdims=True)
    return blend(tf.cast((total + pixels // 2) // pixels, tf.float32), images, factor)


def sharpness(images: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """0 gives the smoothed image, 1 the image."""
    return blend(smooth(images), images, factor)


def smooth(images: tf.Tensor) -> tf.Tensor:
    """Pillow's SMOOTH filter: a 3x3 box with 5 in the middle."""
    if min(images.shape[1:3]) < 3:
        return images
    return _inside(images, (_box(images, 3) + 4 * images[:, 1:-1, 1:-1]) / 13, border=1)


def blur(images: tf.Tensor) -> tf.Tensor:
    """Pillow's BLUR filter: the ring of a 5x5 box."""
    if min(images.shape[1:3]) < 5:
        return images
    return _inside(images, (_box(images, 5) - _box(images[:, 1:-1, 1:-1], 3)) / 16, border=2)


def blend(base: tf.Tensor | float, images: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """0 gives the base, 1 the images."""
    return tf.clip_by_value(_truncate(base + per_image(factor) * (images - base)), 0, 255)


def per_image(values: tf.Tensor) -> tf.Tensor:
    """(images,) to (images, 1, 1, 1)."""
    return tf.reshape(values, [-1, 1, 1, 1])


def _box(images: tf.Tensor, side: int) -> tf.Tensor:
    """The sum over each square of that side that lies within the image."""
    height, width = images.shape[1] - side + 1, images.shape[2] - side + 1
    rows = tf.add_n([images[:, start : start + height] for start in range(side)])
    return tf.add_n([rows[:, :, start : start + width] for start in range(side)])


def _inside(images: tf.Tensor, filtered: tf.Tensor, border: int) -> tf.Tensor:
    """The rounded result of a filter within the image's own border, which Pillow keeps."""
    change = tf.floor(filtered + 0.5) - images[:, border:-border, border:-border]
    return images + tf.pad(change, [(0, 0), (border, border), (border, border), (0, 0)])


def _luminance(images: tf.Tensor) -> tf.Tensor:
    """ITU-R 601 in Pillow's 16-bit fixed point, which float32 holds exactly."""
    if images.shape[-1] == 1:
        return images
    weighted = tf.reduce_sum(images * [19595.0, 38470.0, 7471.0], axis=-1, keepdims=True)
    return tf.floor((weighted + 32768) / 65536)


def _truncate(values: tf.Tensor) -> tf.Tensor:
    """The margin keeps a whole result whole, however the device rounds on the way to it."""
    return tf.floor(values + 1e-3)
