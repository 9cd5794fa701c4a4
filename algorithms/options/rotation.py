"""The rotation task as a part of a method, with that paper's head and images."""

from __future__ import annotations

from typing import Annotated, Any

from libml import Model, Range, tf
from libml.rotation import check_square, rotation_loss


class OptionalTurns(Model):
    """A subclass creates `rotation`, a layer from the embedding to four logits."""

    w_rot: Annotated[float, "Weight of telling how an image was turned.", Range(0)] = 0.5

    presets = {"frozen": {"w_rot": 0}, "scratch": {"rotation": 0}}
    rotation: Any

    def _turns(self) -> bool:
        """Whether the task is on. Refuses images that it cannot take."""
        if self.w_rot:
            check_square(self.sizes.image, "w_rot")
        return bool(self.w_rot)

    def _rotation_loss(self, images: tf.Tensor) -> tf.Tensor:
        return rotation_loss(images, lambda turned: self.rotation(self.embed(turned)))
