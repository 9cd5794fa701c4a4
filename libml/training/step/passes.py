"""The passes through the network that a method's loss makes in one step."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from libml.backend.draws import Draws
from libml.backend.tensorflow import tf
from libml.networks.classifier import Classifier
from libml.training.step.batches import Batch
from libml.training.step.replica import Replica


class Outputs(NamedTuple):
    """A view's logits, and the features that the last layer got, before dropout."""

    logits: tf.Tensor
    embedding: tf.Tensor


def arranged(images: Any, outputs: list[Outputs], with_embedding: bool | str) -> Any:
    """One result for each view, in the structure of `images`."""
    results = outputs if with_embedding else [one.logits for one in outputs]
    return tf.nest.pack_sequence_as(images, results)


class Passes:
    """Gives each pass its own random draws, and shares its rows out among the replicas."""

    def __init__(
        self,
        classifier: Classifier,
        replica: Replica,
        draws: Draws,
        corrected: Callable[[tf.Tensor, tf.Tensor, bool], tf.Tensor],
    ) -> None:
        """`corrected` makes the method's logits from the network's logits, embedding and `ema`."""
        self.draws, self._corrected = draws, corrected
        self._passed: dict[int, tuple[tf.Tensor, tf.Tensor]] = {}  # Views, with their logits.
        self._classifier, self._replica = classifier, replica
        self.penalties: list[tf.Tensor] = []  # One for each pass that has any.
        self.results: list[tuple[tf.Tensor, Outputs]] = []  # For each view, but for the teacher's.
        self._count = itertools.count()
        self._own_rows: dict[int, tuple[tf.Tensor, tf.Tensor]] = {}

    def with_stand_ins(self, batch: Batch) -> Batch:
        """A batch whose views hold only this replica's rows, with views of the whole shape.

        A pass takes the own rows in place of such a view, so nothing else may read it.
        """
        views = []
        for own in batch.views:
            views.append(tf.fill([own.shape[0] * self._replica.count, *own.shape[1:]], math.nan))
            self._own_rows[id(views[-1])] = views[-1], own
        return dataclasses.replace(batch, views=tuple(views))

    def __call__(
        self,
        images: tf.Tensor | Sequence[tf.Tensor],
        *,
        ema: bool = False,
        training: bool = True,
        noise: str = "",
        exact: bool = False,
        unpooled: bool = False,
    ) -> tuple[list[Outputs], dict[str, tf.Tensor]]:
        """One pass of all the views: each view's outputs, and the batch's statistics."""
        views, replica = tf.nest.flatten(images), self._replica
        sizes = [view.shape[0] for view in views]
        draws = self.draws.scope(f"pass/{noise or next(self._count)}") if training else None
        classify = partial(self._classifier, ema=ema, exact=exact, unpooled=unpooled)
        if not all(id(view) in self._own_rows for view in views):
            result = replica.run(classify, tf.concat(views, axis=0), draws)
        else:
            rows = tf.concat([self._own_rows[id(view)][1] for view in views], axis=0)
            result = replica.run_rows(classify, rows, replica.shard(sum(sizes)), draws)
        logits = own = tf.split(result.logits, sizes)
        if (other := self._corrected(result.logits, result.embedding, ema)) is not result.logits:
            logits = tf.split(other, sizes)
        if not ema:
            self.penalties += [tf.add_n(result.penalties)] if result.penalties else []
            self._passed |= {id(pair[0]): pair for pair in zip(views, own, strict=True)}
        features = tf.split(result.maps[0] if result.maps else result.embedding, sizes)
        outputs = list(map(Outputs, logits, features))
        self.results += [] if ema else zip(views, outputs, strict=True)
        return outputs, result.statistics

    def own_logits(self, view: tf.Tensor) -> tf.Tensor:
        """The network's, uncorrected. A view that the method has not passed gets a pass now."""
        if id(view) not in self._passed:
            self(view)
        return self._passed[id(view)][1]
