"""SequenceMatch: Revisiting the design of weak-strong augmentations for Semi-supervised learning.

Khanh-Binh Nguyen, WACV 2024, arXiv:2310.15787.
"""

from algorithms.flexmatch import FlexMatch
from algorithms.options.soft_targets import SoftTargets
from libml import Batch, Guesses, Loss, Monitor, Terms, Views, launch
from libml.losses import cross_entropy, divergence, guess


class SequenceMatch(FlexMatch, SoftTargets):
    """FlexMatch with a medium view too. Each view teaches the stronger ones.

    Example:
        >>> model = SequenceMatch(dataset="digits.1@40-0", preset="quick")
    """

    augment = "d.d.rac.r1_5_25"  # The last token is the medium view's.
    views = Views(unlabeled=("weak", "strong", 3))
    omitted = ("anchoring", "ema_teacher")
    presets = {
        "quick": {"augment": augment},
        "fast": {"augment": "ra.d.rac.r1_5_25"},
        "finetune": {"augment": augment},
        "adapt": {"augment": "d.d.dj.d"},
    }

    def loss(self, x: Batch, u: Batch) -> Terms:
        labeled, weak, strong, medium = (logits for logits, _ in self.joint_outputs(x, u))
        guesses, mask = self.assess_guesses(guess(weak), u, guess(labeled))
        pseudo = mask * cross_entropy(self.as_pseudo_labels(guesses), strong)
        pairs = (guesses, medium), (guess(medium), strong), (guesses, strong)
        soft = sum(divergence(self._soft(target), logits) for target, logits in pairs)
        return {
            "xe": Loss(self.labeled_loss(self.targets(x), labeled)),
            "xeu": Loss(pseudo, self.wu * self.ramp()),
            "kl": Loss(mask * soft, self.wu * self.ramp()),
            "mask": Monitor(mask),
            "guesses": Guesses(guesses, mask),
        }


if __name__ == "__main__":
    launch(SequenceMatch)
