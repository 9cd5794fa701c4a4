"""Temporal Ensembling's table of past predictions, and the epoch that it takes to fill."""

from __future__ import annotations

from typing import Annotated

from algorithms.options.joint_batch import OptionalJointBatch
from libml import Batch, UserError, note, tf
from libml.losses import guess


class EnsembleTable(OptionalJointBatch):
    """`ensemble` is the paper's Z.

    An image's row is updated when the image comes up in the unlabelled pool, once an epoch, rather
    than at the epoch's end.
    """

    weak_targets: Annotated[
        bool, "Average the predictions for a weak view, and train a strong one. It costs a pass."
    ] = False

    @property
    def unlabeled_views(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("weak", "strong") if self.weak_targets else ("weak",)

    def check(self) -> None:
        if self.weak_targets and self.augment.count(".") < 2:
            raise UserError("--weak_targets needs three tokens in --augment, such as d.d.ra.")

    def create_state(self) -> None:
        sizes, self.ensemble = self.sizes, self.class_table()
        if (epochs := sizes.run * self.uratio / sizes.pool) < 2:
            note(
                f"This run is {epochs:.1f} epochs of unlabelled images, and the first has no "
                "targets, so they will do little or nothing. Raise --train_kimg or --uratio."
            )

    def prediction(self, rows: Batch, logits: tf.Tensor) -> tf.Tensor:
        """The paper's z, from the logits that are trained."""
        return guess(self.forward(rows.weak, update_stats=False) if self.weak_targets else logits)

    def has_target(self, rows: tf.Tensor) -> tf.Tensor:
        """1 for each of these rows of Z that has been written, once the first epoch is over."""
        ready = tf.reduce_any(rows > 0, axis=1) & (self.seen * self.uratio >= self.sizes.pool)
        return tf.cast(ready, tf.float32)
