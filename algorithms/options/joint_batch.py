"""`--joint_batch`, as the papers of the Pi-model, Temporal Ensembling and Mean Teacher have it."""

from __future__ import annotations

from typing import Annotated

from libml import Batch, Model, Views, tf


class OptionalJointBatch(Model):
    """Labelled images get a pass of their own, or join the unlabelled ones."""

    joint_batch: Annotated[
        bool, "Labelled images share the unlabelled ones' passes and consistency loss."
    ] = False

    unlabeled_views: tuple[str, ...] = ("weak", "strong")

    @property
    def views(self) -> Views:
        count = len(self.unlabeled_views) if self.joint_batch else 1
        return Views(labeled=(0,) * count, unlabeled=self.unlabeled_views)

    def consistency_batch(self, x: Batch, u: Batch) -> Batch:
        """The images that the consistency loss is on."""
        return x.joined(u) if self.joint_batch else u

    def labeled_logits(self, x: Batch, joint_logits: tf.Tensor) -> tf.Tensor:
        """The first rows of a joint pass, or else a pass of their own."""
        if self.joint_batch:
            return joint_logits[: self.batch]
        return self.forward(x.weak, update_stats=True)
