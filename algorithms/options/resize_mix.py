"""ResizeMix (Qin et al., 2020), and partners for it among only some rows of a batch."""

from __future__ import annotations

from libml import tf
from libml.backend.draws import Draws

_SMALLEST, _LARGEST, _CROP = 0.1, 0.8, 0.9  # As shares of the side.


def resize_mix(
    images: tf.Tensor, targets: tf.Tensor, partners: tf.Tensor, draws: Draws, name: str, beta: float
) -> tuple[tf.Tensor, tf.Tensor]:
    """Paste a small copy of each partner into the same random box. Targets mix by their areas.

    The partners are row numbers for the last rows, and only those are returned.
    """
    size = _SMALLEST + (_LARGEST - _SMALLEST) * tf.sqrt(draws.beta(f"{name}/size", [1], beta))
    copies, within = tf.gather(images, partners), []
    for axis, side in enumerate(images.shape[1:3], 1):
        centre = draws.integers(f"{name}/centre{axis}", [1], 0, side - 1)
        half, lines, kept = tf.cast(side * size, tf.int32) // 2, tf.range(side), int(_CROP * side)
        start, end = tf.maximum(centre - half, 0), tf.minimum(centre + half, side)
        nearest = (side - kept) // 2 + (lines - start) * kept // tf.maximum(end - start, 1)
        copies = tf.gather(copies, tf.clip_by_value(nearest, 0, side - 1), axis=axis)
        within.append(tf.cast((lines >= start) & (lines < end), tf.float32))
    box, count = (within[0][:, None] * within[1])[..., None], partners.shape[0]
    share = tf.reduce_mean(box)
    mixed = (1 - share) * targets[-count:] + share * tf.gather(targets, partners)
    return (1 - box) * images[-count:] + box * copies, mixed


def shuffled_among(chosen: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """For each chosen row another, and each of those once. `noise` is uniform."""
    order = tf.argsort(tf.where(chosen, noise, 2.0), stable=True)
    return tf.gather(order, tf.maximum(tf.cumsum(tf.cast(chosen, tf.int32)) - 1, 0))


def drawn_among(allowed: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """For each row, one of the columns that it is allowed; 0 if there is none."""
    counts = tf.cumsum(tf.cast(allowed, tf.float32), axis=1)
    passed = tf.cast(counts <= tf.floor(noise[:, None] * counts[:, -1:]), tf.int32)
    return tf.reduce_sum(passed, axis=1) % allowed.shape[1]
