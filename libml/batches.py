"""The examples of one step, as a method asks for them and as it receives them."""

from __future__ import annotations

from dataclasses import dataclass

from libml.backend import tf


@dataclass(frozen=True)
class Views:
    """The views that a method needs of each batch, as positions of tokens in `--augment`.

    With `--augment=d.d.rac`, `Views(unlabeled=(1, 2))` is one `d` view of the labelled batch, and a
    `d` and a `rac` view of the unlabelled one. Every view has its own random draws.
    """

    labeled: tuple[int, ...] = (0,)
    unlabeled: tuple[int, ...] = ()


@dataclass(frozen=True)
class Batch:
    """Augmented views of some training examples."""

    views: tuple[tf.Tensor, ...]  # Each float32 in [-1, 1], (examples, height, width, channels).
    index: tf.Tensor  # int32, (examples,): positions in the training set, the same in every epoch.
    labels: tf.Tensor | None = None  # int32, (examples,); None in the unlabelled batch.

    def joined(self, other: Batch) -> Batch:
        """These examples and then the other's, view by view, without labels."""
        views = (tf.concat(pair, axis=0) for pair in zip(self.views, other.views, strict=True))
        return Batch(tuple(views), tf.concat([self.index, other.index], axis=0))

    def store(self, table: tf.Variable, rows: tf.Tensor) -> None:
        """Write these examples' rows of a per-example table, (all examples, ...).

        An example that is in the batch twice gets the mean of its rows, or in a table of integers
        the first: devices differ in which of two writes they keep.
        """
        first = tf.argmax(tf.equal(self.index[:, None], self.index), axis=1, output_type=tf.int32)
        if table.dtype.is_floating:
            rows = tf.math.unsorted_segment_mean(rows, first, self.index.shape[0])
        table.scatter_nd_update(self.index[:, None], tf.gather(rows, first))


def to_unit_range(pixels: tf.Tensor) -> tf.Tensor:
    """Map pixel values from [0, 255] to [-1, 1]."""
    return tf.cast(pixels, tf.float32) * (2 / 255) - 1
