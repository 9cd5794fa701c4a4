"""FixMatch's ablations, from its paper, and its settings for short runs."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from algorithms.options.teacher import OptionalTeacher
from libml import Batch, Range, Terms, Views, note, tf
from libml.losses import harden, sharpen


class FixMatchOptions(OptionalTeacher):
    """At their defaults, these change nothing."""

    guess_apart: Annotated[
        bool, "Guess in a pass of its own, which saves that view's backward pass."
    ] = False
    hard_label: Annotated[bool, "Train on the likeliest class, not on the probabilities."] = True
    T: Annotated[
        float, "Temperature of soft labels; with hard ones, of the confidence.", Range(0.01)
    ] = 1.0
    anchoring: Annotated[
        Literal["weak.strong", "weak.weak", "strong.weak", "strong.strong"],
        "The view that is guessed from, and the one that is trained.",
    ] = "weak.strong"

    # A short run is slow to get 95% sure, and has no time to unlearn its first wrong guesses.
    # Cutout of the labelled images too keeps it from merging classes that differ in one stroke.
    presets = {
        "quick": {"uratio": 3, "confidence": 0.8, "warmup_pos": 0.3, "augment": "dc.d.ctac"},
        "fast": {"uratio": 1, "confidence": 0.9, "guess_apart": True, "augment": "ra.d.rac"},
        "finetune": {"uratio": 1, "guess_apart": True, "augment": "d.d.rac"},
        "adapt": {"uratio": 1, "guess_apart": True, "augment": "d.d.dj", "warmup_pos": 0.0},
    }

    def __init__(self, **given: Any) -> None:
        if given.get("augment") == "d.d.d" and self.augment == "d.d.ctac":
            note("--augment=d.d.d is read as d.d.ctac, CTAugment, as the original's FixMatch does.")
            given["augment"] = self.augment
        super().__init__(**given)

    @property
    def views(self) -> Views:
        return Views(unlabeled=self.anchoring.split("."))

    def joint_logits(self, x: Batch, u: Batch) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Of the labelled, the weak and the strong view. By default, from one pass."""
        teacher = self.teacher_logits(u.weak)
        labeled, weak, strong = self._passes([x.weak, u.weak, u.strong], 1, False, teacher)
        return labeled, weak if teacher is None else teacher, strong

    def joint_outputs(
        self, x: Batch, u: Batch, features: Literal[True, "unpooled"] = True
    ) -> list[tuple[tf.Tensor, tf.Tensor]]:
        """The logits and features of every view, the labelled ones first."""
        return self._passes([*x.views, *u.views], len(x.views), features)

    def _passes(self, views: list[tf.Tensor], weak: int, features: Any, known: Any = None) -> Any:
        """`weak` is the place of the view that is guessed from. Its output may be `known`."""
        if not self.guess_apart:
            return self.forward(views, update_stats=True, with_embedding=features)
        view = views.pop(weak)
        if known is None:
            known = self.forward(view, update_stats=False, with_embedding=features)
        outputs = self.forward(views, update_stats=True, with_embedding=features)
        outputs.insert(weak, tuple(map(tf.stop_gradient, known)) if features else known)
        return outputs

    def _two_layers(self, width: int) -> tf.keras.Layer:
        """A head on the embedding, with one hidden layer of that size."""
        layers = tf.keras.layers.Dense(self.sizes.embedding, "relu"), tf.keras.layers.Dense(width)
        return tf.keras.Sequential([tf.keras.Input([self.sizes.embedding]), *layers])

    def assess_guesses(
        self, guesses: tf.Tensor, u: Batch, labeled: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        guesses = sharpen(guesses, self.T) if self.hard_label else guesses
        return super().assess_guesses(guesses, u, labeled)

    def as_pseudo_labels(self, guesses: tf.Tensor) -> tf.Tensor:
        """By default, the likeliest class."""
        return harden(guesses) if self.hard_label else sharpen(guesses, self.T)

    def _extra(self, mask: tf.Tensor, strong: tf.Tensor) -> Terms:
        """The terms that a variant adds."""
        return {}
