"""ReFixMatch, of Boosting Semi-Supervised Learning by bridging high and low-confidence predictions.

Khanh-Binh Nguyen and Joon-Sung Yang, ICCV Workshops 2023, arXiv:2308.07509.
"""

from algorithms.fixmatch import FixMatch
from algorithms.options.soft_targets import SoftTargets
from libml import Batch, Guesses, Loss, Monitor, Terms, launch
from libml.losses import cross_entropy, divergence, guess


class ReFixMatch(FixMatch, SoftTargets):
    """FixMatch that also learns from the guesses below its threshold, as soft labels.

    Example:
        >>> model = ReFixMatch(dataset="digits.1@40-0", preset="quick")
    """

    augment = "d.d.rac"
    presets = {"quick": {"augment": "dc.d.rac"}}

    def loss(self, x: Batch, u: Batch) -> Terms:
        labeled, weak, strong = self.joint_logits(x, u)
        guesses, mask = self.assess_guesses(guess(weak), u, guess(labeled))
        pseudo = mask * cross_entropy(self.as_pseudo_labels(guesses), strong)
        soft = divergence(self._soft(guesses), strong / self.kl_temperature)
        return {
            "xe": Loss(self.labeled_loss(self.targets(x), labeled)),
            "xeu": Loss(pseudo, self.wu * self.ramp()),
            "kl": Loss((1 - mask) * soft, self.wu * self.ramp()),
            "mask": Monitor(mask),
            "guesses": Guesses(guesses, mask),
        }


if __name__ == "__main__":
    launch(ReFixMatch)
