"""DeFixMatch, of Don't fear the unlabelled: safe semi-supervised learning via simple debiasing.

Hugo Schmutz, Olivier Humbert and Pierre-Alexandre Mattei, ICLR 2023, arXiv:2203.07512.
"""

from algorithms.fixmatch import FixMatch
from libml import Batch, Guesses, Loss, Monitor, Terms, Views, launch
from libml.losses import cross_entropy, guess


class DeFixMatch(FixMatch):
    """FixMatch less its pseudo-label loss on the labelled images, which removes its bias.

    Example:
        >>> model = DeFixMatch(dataset="digits.1@40-0", preset="quick")
    """

    augment, wu = "d.d.rac", 0.5
    views = Views(labeled=(0, "strong"), unlabeled=("weak", "strong"))
    omitted = ("anchoring", "ema_teacher")
    # It learns slowly, so under quick it takes twice the steps, each with half the labelled images.
    presets = {
        "quick": {"augment": augment, "batch": 8, "uratio": 6},
        "fast": {"augment": augment, "batch": 16},
        "finetune": {"batch": 16},
        "adapt": {"batch": 16},
        "frozen": {"uratio": 3},
    }

    def loss(self, x: Batch, u: Batch) -> Terms:
        x_weak, x_strong, weak, strong = (logits for logits, _ in self.joint_outputs(x, u))
        labeled = [self.labeled_loss(self.targets(x), logits) for logits in (x_weak, x_strong)]
        guesses, mask = self.assess_guesses(guess(weak), u, guess(x_weak))
        pseudo = mask * cross_entropy(self.as_pseudo_labels(guesses), strong)
        x_guesses, x_mask = self.assess_guesses(guess(x_weak), x, guess(x_weak))
        bias = x_mask * cross_entropy(self.as_pseudo_labels(x_guesses), x_strong)
        return {
            "xe": Loss(sum(labeled) / 2),
            "xeu": Loss(pseudo, self.wu * self.ramp()),
            "bias": Loss(bias, -self.wu * self.ramp()),
            "mask": Monitor(mask),
            "guesses": Guesses(guesses, mask),
        }


if __name__ == "__main__":
    launch(DeFixMatch)
