"""A memory of the latest features, or of any other rows."""

from __future__ import annotations

from libml.backend.tensorflow import tf
from libml.backend.variables import Stateful


class Queue(Stateful):
    """State for `Model.create_state`: the last rows that were pushed, in no particular order.

    Args:
        size: How many `rows` it holds.
        width: The length of each.

    Example:
        >>> queue = Queue(size=3, width=8)
        >>> queue.push(tf.ones([2, 8]))
        >>> queue.filled.numpy()
        array([1., 1., 0.], dtype=float32)
    """

    def __init__(self, size: int, width: int) -> None:
        self.rows = tf.Variable(tf.zeros([size, width]), trainable=False)
        self.pushed = tf.Variable(0, dtype=tf.int64, trainable=False)

    @property
    def filled(self) -> tf.Tensor:
        """1 for each row that has been written, and 0 for the others."""
        return tf.cast(tf.range(self.rows.shape[0], dtype=tf.int64) < self.pushed, tf.float32)

    def push(self, rows: tf.Tensor) -> None:
        """Write them over the oldest. Queues of one size that get as many rows stay aligned."""
        size = self.rows.shape[0]
        rows = tf.stop_gradient(rows[-size:])
        places = (self.pushed + tf.range(rows.shape[0], dtype=tf.int64)) % size
        self.rows.scatter_nd_update(places[:, None], rows)
        self.pushed.assign_add(rows.shape[0])
