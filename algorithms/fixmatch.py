"""FixMatch: Simplifying Semi-Supervised Learning with Consistency and Confidence.

Kihyuk Sohn, David Berthelot, Chun-Liang Li, Zizhao Zhang, Nicholas Carlini, Ekin D. Cubuk,
Alex Kurakin, Han Zhang and Colin Raffel, NeurIPS 2020, arXiv:2001.07685.
"""

from __future__ import annotations

from typing import Annotated, Any, Literal

from libml import Batch, Guesses, Loss, Monitor, Range, Terms, Views, launch, note, tf
from libml.losses import cross_entropy, guess, harden, sharpen
from libml.teacher import OptionalTeacher


class FixMatch(OptionalTeacher):
    """Train a strong view on the confident prediction for a weak one."""

    wu: Annotated[float, "Weight of the pseudo-label loss.", Range(0)] = 1.0
    confidence: Annotated[float, "Use predictions at least this confident.", Range(0, 1)] = 0.95
    guess_apart: Annotated[
        bool, "Guess in a pass of its own, which saves that view's backward pass."
    ] = False
    # The paper's ablations.
    hard_label: Annotated[bool, "Train on the likeliest class, not on the probabilities."] = True
    T: Annotated[
        float, "Temperature of soft labels; with hard ones, of the confidence.", Range(0.01)
    ] = 1.0
    anchoring: Annotated[
        Literal["weak.strong", "weak.weak", "strong.weak", "strong.strong"],
        "The view that is guessed from, and the one that is trained.",
    ] = "weak.strong"

    dataset, augment, uratio, warmup_pos = "cifar10.3@250-1", "d.d.ctac", 7, 0.0
    # A short run is slow to get 95% sure, and has no time to unlearn its first wrong guesses.
    # Cutout of the labelled images too keeps it from merging classes that differ in one stroke.
    presets = {
        "quick": {"uratio": 3, "confidence": 0.8, "warmup_pos": 0.3, "augment": "dc.d.ctac"},
        "fast": {"uratio": 1, "confidence": 0.9, "guess_apart": True, "augment": "ra.d.rac"},
        "finetune": {"uratio": 1, "guess_apart": True, "augment": "d.d.rac"},
    }

    def __init__(self, **given: Any) -> None:
        if given.get("augment") == "d.d.d" and self.augment == "d.d.ctac":
            note("--augment=d.d.d is read as d.d.ctac, CTAugment, as the original's FixMatch does.")
            given["augment"] = self.augment
        super().__init__(**given)

    @property
    def views(self) -> Views:
        return Views(unlabeled=tuple(1 if v == "weak" else 2 for v in self.anchoring.split(".")))

    def loss(self, x: Batch, u: Batch) -> Terms:
        taught = self.taught(u.views[0])
        if self.guess_apart:
            weak = self.forward(u.views[0], update_stats=False) if taught is None else taught
            labeled, strong = self.forward([*x.views, u.views[1]], update_stats=True)
        else:
            labeled, weak, strong = self.forward([*x.views, *u.views], update_stats=True)
        guesses = guess(weak if taught is None else taught)
        guesses = sharpen(guesses, self.T) if self.hard_label else guesses
        guesses, mask = self._trust(guesses, u, guess(labeled))
        target = harden(guesses) if self.hard_label else sharpen(guesses, self.T)
        return {
            "xe": Loss(cross_entropy(self.targets(x), labeled)),
            "xeu": Loss(mask * cross_entropy(target, strong), self.wu * self.ramp()),
            "mask": Monitor(mask),
            "guesses": Guesses(guesses, mask),
            **self._extra(mask, strong),
        }

    def _trust(self, guesses: tf.Tensor, u: Batch, labeled: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """The guesses to train on, and each one's weight. `labeled` has the same for x."""
        return guesses, tf.cast(tf.reduce_max(guesses, axis=1) >= self.confidence, tf.float32)

    def _extra(self, mask: tf.Tensor, strong: tf.Tensor) -> Terms:
        """The terms that a variant adds."""
        return {}


if __name__ == "__main__":
    launch(FixMatch)
