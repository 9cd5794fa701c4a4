"""Temporal Ensembling's table of past predictions, and the epoch that it takes to fill."""

from __future__ import annotations

from algorithms.options.joint_batch import OptionalJointBatch
from libml import note, tf


class EnsembleTable(OptionalJointBatch):
    """`ensemble` is the paper's Z.

    An image's row is updated when the image comes up in the unlabelled pool, once an epoch, rather
    than at the epoch's end.
    """

    unlabeled_views = ("weak",)

    def create_state(self) -> None:
        sizes, self.ensemble = self.sizes, self.class_table()
        if (epochs := sizes.run * self.uratio / sizes.pool) < 2:
            note(
                f"This run is {epochs:.1f} epochs of unlabelled images, and the first has no "
                "targets, so they will do little or nothing. Raise --train_kimg or --uratio."
            )

    def has_target(self, rows: tf.Tensor) -> tf.Tensor:
        """1 for each of these rows of Z that has been written, once the first epoch is over."""
        ready = tf.reduce_any(rows > 0, axis=1) & (self.seen * self.uratio >= self.sizes.pool)
        return tf.cast(ready, tf.float32)
