"""Lets layers that hold some rows of a batch compute what they would with all of it."""

from __future__ import annotations

import contextlib
import contextvars
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from libml.backend.tensorflow import tf

_CURRENT: contextvars.ContextVar[Shard | None] = contextvars.ContextVar("shard", default=None)


@dataclass(frozen=True)
class Shard:
    """Every `count`th row of a batch of `rows`, from row `index` on.

    Rows are dealt out like cards, so that each kind of view is spread evenly over the replicas.
    """

    index: int
    count: int
    rows: int

    def take(self, batch: tf.Tensor) -> tf.Tensor:
        """This shard's rows of the whole batch."""
        return batch[self.index :: self.count]

    def place(self, own: tf.Tensor) -> tf.Tensor:
        """The whole batch, with zeros for the other shards' rows."""
        rows = np.arange(self.index, self.rows, self.count)
        return tf.scatter_nd(rows[:, None], own, [self.rows, *own.shape[1:]])

    def moments(self, own: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, int]:
        """Each channel's mean and variance over the whole batch, and the values that each covers.

        The shards' own moments are combined, since E[x^2] - E[x]^2 loses digits in float32.
        """
        moments = tf.stack(tf.nn.moments(own, list(range(own.shape.rank - 1))))
        placed = tf.one_hot(self.index, self.count)[:, None, None] * moments
        means, variances = tf.unstack(total(placed), axis=1)
        shares = [[len(range(i, self.rows, self.count)) / self.rows] for i in range(self.count)]
        mean = tf.reduce_sum(means * shares, axis=0)
        variance = tf.reduce_sum((variances + tf.square(means - mean)) * shares, axis=0)
        return mean, variance, self.rows * math.prod(own.shape[1:-1])

    @contextlib.contextmanager
    def synchronized(self) -> Iterator[None]:
        """Make this the shard that layers see."""
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)


def current_shard() -> Shard | None:
    """None unless the pass is one part of a batch, under `--sync_bn`."""
    return _CURRENT.get()


def drawn(draw: Callable[[Sequence[int]], tf.Tensor], shape: Sequence[int]) -> tf.Tensor:
    """Noise of that shape: the same for an image whichever replica has it, under `--sync_bn`."""
    shard = current_shard()
    return shard.take(draw([shard.rows, *shape[1:]])) if shard else draw(shape)


def total(value: tf.Tensor) -> tf.Tensor:
    """The sum over the replicas. Its gradient is summed likewise."""
    return tf.distribute.get_replica_context().all_reduce("SUM", value)
