"""Ramps from 0 to 1, and the one that weights the unlabelled loss."""

from __future__ import annotations

from typing import Annotated, Literal

from libml.backend.tensorflow import tf
from libml.config.fields import InPlaceOf, Range
from libml.config.settings import Settings
from libml.utils.console import note
from libml.utils.errors import UserError


class RampSettings(Settings):
    """Ramp-up of the unlabelled loss"""

    warmup_start: Annotated[
        float, "Share of the run during which its weight is 0.", Range(0, below=1)
    ] = 0.0
    warmup_pos: Annotated[
        float, "Share of the run after which it has its full weight; 0 for no ramp.", Range(0)
    ] = 0.4
    warmup_kimg: Annotated[
        int, "That point in kimg, in place of --warmup_pos.", Range(0), InPlaceOf("warmup_pos")
    ] = 0
    warmup_shape: Annotated[
        Literal["linear", "gaussian"],
        "How it rises. gaussian is exp(-5 (1 - t)^2), with t from the start of the run.",
    ] = "linear"

    def ramp_end(self, length: int) -> float:
        """The share of a run of that many labelled images after which the ramp is at 1."""
        end = self.warmup_pos or self.warmup_kimg * 1024 / max(length, 1)
        if end > 1:
            note("The run ends before its unlabelled loss has risen to its full weight.")
        elif not end and (self.warmup_start or self.warmup_shape != "linear"):
            note("--warmup_start and --warmup_shape have no effect with --warmup_pos=0.")
        elif 0 < end < self.warmup_start:
            raise UserError(
                f"The ramp would end at {end:g} of the run, before --warmup_start="
                f"{self.warmup_start:g}. Lower that, or raise --warmup_pos."
            )
        return end

    def ramp_at(self, progress: tf.Tensor, end: float) -> tf.Tensor:
        """The share of its weight that the loss has when that share of the run is done."""
        if not end:
            return tf.constant(1.0)
        if self.warmup_shape == "linear":
            return linear(progress, self.warmup_start, end)
        return tf.where(progress < self.warmup_start, 0.0, gaussian(linear(progress, 0, end)))


def linear(progress: tf.Tensor, start: float, end: float) -> tf.Tensor:
    """0 before `start`, 1 from `end` on, and a straight line between."""
    if end == start:
        return tf.cast(progress >= end, tf.float32)
    return tf.clip_by_value((progress - start) / (end - start), 0.0, 1.0)


def gaussian(done: tf.Tensor) -> tf.Tensor:
    """The ramp-up of Laine and Aila (2017), for `done` from 0 to 1."""
    return tf.exp(-5 * (1 - done) ** 2)
