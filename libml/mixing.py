"""mixup (Zhang et al., 2018): blends of two examples' images, and of their targets."""

from __future__ import annotations

from libml.core.backend import tf
from libml.core.draws import Draws


def mix(
    images: tf.Tensor, targets: tf.Tensor, shares: tf.Tensor, partners: tf.Tensor | None = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each row keeps max(share, 1 - share) of itself, and takes the rest from its partner.

    `partners` are row numbers. By default the first row is paired with the last, and so on.
    """
    own = tf.maximum(shares, 1 - shares)

    def blend(rows: tf.Tensor) -> tf.Tensor:
        others = rows[::-1] if partners is None else tf.gather(rows, partners)
        share = tf.reshape(own, [-1] + [1] * (len(rows.shape) - 1))
        return share * rows + (1 - share) * others

    return blend(images), blend(targets)


def mix_pool(
    views: list[tf.Tensor], targets: list[tf.Tensor], draws: Draws, beta: float
) -> tuple[list[tf.Tensor], tf.Tensor]:
    """Mix each row with a random one of any view. Returns the views, and all targets stacked."""
    sizes = [view.shape[0] for view in views]
    shares = draws.beta("shares", [sum(sizes)], beta)
    partners = draws.permutation("partners", sum(sizes))
    images, mixed = mix(tf.concat(views, axis=0), tf.concat(targets, axis=0), shares, partners)
    return tf.split(images, sizes), mixed


def interleave(batches: list[tf.Tensor]) -> list[tf.Tensor]:
    """The first batch swaps its i-th slice for the same rows of batch i. It is its own inverse.

    A pass on the first batch then has the statistics of all kinds of images.
    """
    count = len(batches)
    sizes = [(batches[0].shape[0] + i) // count for i in range(count)]
    slices = [tf.split(batch, [*sizes, -1]) for batch in batches]
    for i in range(1, count):
        slices[0][i], slices[i][i] = slices[i][i], slices[0][i]
    return [tf.concat(parts, axis=0) for parts in slices]
