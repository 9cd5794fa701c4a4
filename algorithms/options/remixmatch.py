"""ReMixMatch's other ways to guess and to blend, and its settings for short runs."""

from __future__ import annotations

from typing import Annotated, Literal

from algorithms.options.rotation import OptionalTurns
from algorithms.options.teacher import OptionalTeacher
from libml import Batch, tf
from libml.losses import guess
from libml.mixing import interleave


class ReMixMatchOptions(OptionalTurns, OptionalTeacher):
    """At their defaults, these change nothing."""

    redux: Annotated[
        Literal["1st", "mean", "swap"], "A view's guess: the weak view's, all views', the next's."
    ] = "1st"
    blend_weak: Annotated[
        bool, "Train on the weak view too. Off, the other views' blends also share one pass."
    ] = True

    presets = {
        "quick": {"warmup_pos": 0.3, "ema_p": 0.99},
        "scratch": {"augment": "ra.d.ra", "ema_teacher": "training", "blend_weak": False}
        | {"w_match": 3, "w_kl": 0, "w_rot": 0, "rotation": 1.5, "lr": 0.02, "warmup_pos": 0.2},
    }

    def raw_guesses(self, u: Batch) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """A guess for each view, and the logits of the passes that the network made for them."""
        read, own = u.views[:1] if self.redux == "1st" else u.views, []
        if self.ema_teacher == "no":
            own = [self.forward(view, update_stats=False) for view in read]
        raw = [guess(logits) for logits in own or map(self.teacher_logits, read)]
        if self.redux == "swap":
            return raw[1:] + raw[:1], own
        return [raw[0] if self.redux == "1st" else tf.reduce_mean(raw, axis=0)] * len(u.views), own

    def blended_logits(self, views: list[tf.Tensor]) -> tf.Tensor:
        """Of all rows. By default each view has a pass, and swaps some rows with the first."""
        if not self.blend_weak:
            return tf.concat(self.forward(views, update_stats=True), axis=0)
        views = interleave(views)
        passes = [self.forward(view, update_stats=view is views[-1]) for view in views]
        return tf.concat(interleave(passes), axis=0)
