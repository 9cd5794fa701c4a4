"""One device's part in a step.

Every replica has the whole batch and all the state, and computes the whole loss. Only the passes
through the network are shared out: each takes its rows, and gets everyone's results back. So a
method needs no code for distribution, and its state stays the same everywhere.

A replica's gradient counts its own rows `count` times and the others' not at all. The mean over
the replicas is then the true gradient, also for terms that pass through no network.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from libml.backend.draws import Draws
from libml.backend.shard import Shard, total
from libml.backend.tensorflow import tf
from libml.networks.classifier import Pass

Function = TypeVar("Function", bound=Callable[..., Any])
Tensors = TypeVar("Tensors")


@dataclass(frozen=True)
class Replica:
    """Number `index` of `count`. The default is a device on its own."""

    index: int = 0
    count: int = 1
    sync_bn: bool = False
    xla: bool = False  # For the pieces between exchanges, which XLA cannot compile.
    augments_apart: bool = False  # It makes the views of its own rows alone.

    def compiled(self, piece: Function) -> Function:
        """A piece of the step in which replicas exchange nothing."""
        return tf.function(piece, autograph=False, jit_compile=True) if self.xla else piece

    def shard(self, rows: int) -> Shard:
        """Its part of a batch of that many rows."""
        return Shard(self.index, self.count, rows)

    def own_rows(self, given: tf.Tensor, rows: int) -> tf.Tensor:
        """The same from what is `given` of that batch: all of it, or its worker's share."""
        holders = self.count * given.shape[0] // rows
        return given[self.index % holders :: holders]

    def run(self, classify: Callable[..., Pass], images: tf.Tensor, draws: Draws | None) -> Pass:
        """A pass of the whole batch, of which this replica computes its rows."""
        if self.count == 1 or images.shape[0] < self.count:
            return classify(images, draws=draws)
        shard = self.shard(images.shape[0])
        return self.run_rows(classify, _split(images, shard), shard, draws)

    def run_rows(
        self, classify: Callable[..., Pass], rows: tf.Tensor, shard: Shard, draws: Draws | None
    ) -> Pass:
        """The same, given only its own rows."""
        if self.count == 1:
            return classify(rows, draws=draws)
        if self.sync_bn and draws:
            with shard.synchronized():
                own = classify(rows, draws=draws)
        else:
            apart = draws and draws.scope(f"replica{self.index}")
            own = self.compiled(lambda rows: classify(rows, draws=apart))(rows)
        parts = Pass(
            shard.place(own.logits),
            shard.place(own.embedding),
            {name: tf.stop_gradient(value) / self.count for name, value in own.statistics.items()},
            tuple(map(shard.place, own.maps)),
            tuple(one * (rows.shape[0] / shard.rows) for one in own.penalties),
        )
        return tf.nest.map_structure(
            lambda whole, part: whole + self.count * (part - tf.stop_gradient(part)),
            _totals(parts),
            parts,
        )

    def mean(self, gradients: Tensors) -> Tensors:
        """The mean over the replicas."""
        if self.count == 1:
            return gradients
        return tf.nest.map_structure(lambda summed: summed / self.count, _totals(gradients))


def _split(images: tf.Tensor, shard: Shard) -> tf.Tensor:
    """The shard's rows. A gradient with respect to the images, as in VAT, comes back whole."""

    @tf.custom_gradient  # type: ignore[untyped-decorator]
    def split(batch: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        return shard.take(batch), lambda gradient: total(shard.place(gradient)) / shard.count

    return split(images)


def _totals(tensors: Tensors) -> Tensors:
    """The sum of each tensor over the replicas, in one exchange and with no gradient."""
    parts = [tf.convert_to_tensor(part) for part in tf.nest.flatten(tensors)]
    packed = tf.stop_gradient(tf.concat([tf.reshape(part, [-1]) for part in parts], axis=0))
    sums = tf.split(total(packed), [part.shape.num_elements() for part in parts])
    shaped = [tf.reshape(summed, part.shape) for summed, part in zip(sums, parts, strict=True)]
    return tf.nest.pack_sequence_as(tensors, shaped)
