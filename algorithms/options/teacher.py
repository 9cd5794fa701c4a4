"""For methods that may take their guesses from the averaged weights."""

from __future__ import annotations

from typing import Annotated, Literal

from libml import Model, tf


class OptionalTeacher(Model):
    """Guesses"""

    ema_teacher: Annotated[
        Literal["no", "inference", "training"], "Guess with the averaged weights, in this mode."
    ] = "no"

    def teacher_logits(self, images: tf.Tensor) -> tf.Tensor | None:
        """The teacher's logits, if there is one.

        Call it first: in inference it reads the statistics that the other passes move.
        """
        if self.ema_teacher == "no":
            return None
        return self.teacher(images, training=self.ema_teacher == "training")
