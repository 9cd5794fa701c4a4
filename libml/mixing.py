"""mixup (Zhang et al., 2018): blends of two examples' images, and of their targets."""

from __future__ import annotations

from libml.backend.draws import Draws
from libml.backend.tensorflow import tf


def mix(
    images: tf.Tensor, targets: tf.Tensor, shares: tf.Tensor, partners: tf.Tensor | None = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """Blend each row with a partner.

    Args:
        images: A batch of any shape.
        targets: Its targets, (examples, classes).
        shares: One for each row, which keeps max(share, 1 - share) of itself.
        partners: Row numbers. By default the first row is paired with the last, and so on.

    Returns:
        The blended images and the blended targets.

    Example:
        >>> mix(tf.constant([0.0, 4.0]), tf.eye(2), tf.constant([0.75, 0.75]))[0].numpy()
        array([1., 3.], dtype=float32)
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
    """Blend each row with a random one of any view, as MixMatch does.

    Args:
        views: Batches of images.
        targets: The targets of each view.
        draws: In a loss, `self.draws`.
        beta: The shares come from Beta(beta, beta).

    Returns:
        The blended views, and all their targets stacked.

    Example:
        >>> views, targets = mix_pool([tf.ones([2, 8])] * 3, [tf.eye(2)] * 3, Draws(0, 0), 0.5)
        >>> len(views), tuple(targets.shape)
        (3, (6, 2))
    """
    sizes = [view.shape[0] for view in views]
    shares = draws.beta("shares", [sum(sizes)], beta)
    partners = draws.permutation("partners", sum(sizes))
    images, mixed = mix(tf.concat(views, axis=0), tf.concat(targets, axis=0), shares, partners)
    return tf.split(images, sizes), mixed


def interleave(batches: list[tf.Tensor]) -> list[tf.Tensor]:
    """Return the `batches` after the first has swapped its i-th slice for that of batch i.

    A pass on the first batch then has the statistics of all kinds of images. Calling it again
    undoes it.

    Example:
        >>> [one.numpy().tolist() for one in interleave([tf.constant([1, 2]), tf.constant([3, 4])])]
        [[1, 4], [3, 2]]
    """
    count = len(batches)
    sizes = [(batches[0].shape[0] + i) // count for i in range(count)]
    slices = [tf.split(batch, [*sizes, -1]) for batch in batches]
    for i in range(1, count):
        slices[0][i], slices[i][i] = slices[i][i], slices[0][i]
    return [tf.concat(parts, axis=0) for parts in slices]
