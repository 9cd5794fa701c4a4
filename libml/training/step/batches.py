"""The examples of one step, as a method receives them."""

from __future__ import annotations

from dataclasses import dataclass

from libml.backend.tensorflow import tf


@dataclass(frozen=True)
class Batch:
    """Augmented views of some training examples, as `Model.loss` gets them.

    Args:
        views: Each is float32 in [-1, 1], (examples, height, width, channels).
        index: The examples' positions in the training set, int32, the same in every epoch.
        labels: Their classes, int32. The unlabelled batch has None.

    Example:
        >>> u = Batch((tf.zeros([2, 8, 8, 3]), tf.ones([2, 8, 8, 3])), tf.constant([5, 7]))
        >>> tuple(u.joined(u).strong.shape)
        (4, 8, 8, 3)
    """

    views: tuple[tf.Tensor, ...]
    index: tf.Tensor
    labels: tf.Tensor | None = None

    @property
    def weak(self) -> tf.Tensor:
        """The first view."""
        return self.views[0]

    @property
    def strong(self) -> tf.Tensor:
        """The second view."""
        return self.views[1]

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
