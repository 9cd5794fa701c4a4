"""The soft labels of ReFixMatch and SequenceMatch."""

from __future__ import annotations

from typing import Annotated

from libml import Model, Range, tf


class SoftTargets(Model):
    """Their reference code takes probabilities for logits, so that its targets are nearly flat.

    That holds confidence down, and a short run then seldom passes its threshold.
    """

    kl_temperature: Annotated[float, "Temperature of the soft labels.", Range(0.01)] = 0.5
    flat_targets: Annotated[bool, "Make soft labels as USB does; off sharpens the guesses."] = True

    presets = {"quick": {"flat_targets": False}}

    def _soft(self, guesses: tf.Tensor) -> tf.Tensor:
        """The logits of the soft labels."""
        logits = guesses if self.flat_targets else tf.math.log(guesses + 1e-12)
        return logits / self.kl_temperature
