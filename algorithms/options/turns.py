"""Telling how an image was turned (Gidaris et al., 2018), a task that needs no labels."""

from __future__ import annotations

from typing import Annotated, Any

from libml import Model, Range, UserError, tf
from libml.losses import cross_entropy


class OptionalTurns(Model):
    """A subclass creates `rotation`, a layer from the embedding to four logits."""

    w_rot: Annotated[float, "Weight of telling how an image was turned.", Range(0)] = 0.5

    presets = {"frozen": {"w_rot": 0}}
    rotation: Any

    def _turns(self) -> bool:
        """Whether the task is on. Refuses images that it cannot take."""
        sides = self.sizes.image[:-1]
        if self.w_rot and len(set(sides)) != 1:
            remedy = "--image_size or " * bool(sides) + "--w_rot=0"
            raise UserError(f"Only square images can be turned. Give {remedy}.")
        return bool(self.w_rot)

    def _rotation_loss(self, images: tf.Tensor) -> tf.Tensor:
        """Each quarter of the images gets one of the four turns."""
        sizes = [(images.shape[0] + i) // 4 for i in range(4)]
        turned = map(tf.image.rot90, tf.split(images, sizes), (0, 2, 1, 3))
        logits = self.rotation(self.embed(tf.concat(list(turned), axis=0)))
        return cross_entropy(tf.repeat(tf.eye(4), sizes, axis=0), logits)
