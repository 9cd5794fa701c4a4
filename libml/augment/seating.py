"""Gives each image of a batch one of several ops, at the cost of one op per image.

Each op gets a fixed slice of the batch, and images are dealt to the slices at random, so all shapes
are static. Every op is equally likely for an image, but a batch has a more even mix of them than
independent draws would give.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from libml.backend.draws import Draws
from libml.backend.tensorflow import tf


class Seating:
    """Images dealt at random to groups with a fixed number of seats each.

    So an op runs only on its group's slice of the batch, and every shape is known when the step is
    compiled. Each image's group is uniform.
    """

    def __init__(self, draws: Draws, count: int, groups: int) -> None:
        self._seats = math.ceil(count / groups)
        self._groups = groups
        sitter = draws.permutation("op", self._seats * groups)  # From `count` up: an empty seat.
        self._sitter = tf.minimum(sitter, count - 1)
        self._seat = tf.argsort(sitter)[:count]
        self.group = self._seat // self._seats  # Of each image.

    def apply(
        self, ops: Sequence[Callable[..., tf.Tensor]], images: tf.Tensor, *arguments: tf.Tensor
    ) -> tf.Tensor:
        """Each image after its group's op, given its own arguments. Further groups have no op.

        An op that several groups have is run once.
        """
        distinct, sitter, seat = list(dict.fromkeys(ops)), self._sitter, self._seat
        numbers = [*map(distinct.index, ops), *[len(distinct)] * (self._groups - len(ops))]
        if len(distinct) < len(ops):
            order = np.argsort(np.repeat(numbers, self._seats), kind="stable").astype(np.int32)
            sitter, seat = (
                tf.gather(sitter, order),
                tf.gather(order.argsort().astype(np.int32), seat),
            )
        sizes = (np.bincount(numbers, minlength=len(distinct) + 1) * self._seats).tolist()
        slices = [tf.split(tf.gather(rows, sitter), sizes) for rows in (images, *arguments)]
        done = [op(*given) for op, *given in zip(distinct, *slices, strict=False)]
        return tf.gather(tf.concat([*done, slices[0][-1]], axis=0), seat)
