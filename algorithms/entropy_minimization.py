"""Semi-supervised Learning by Entropy Minimization.

Yves Grandvalet and Yoshua Bengio, NeurIPS 2004.
"""

from typing import Annotated

from libml import Batch, Guesses, Loss, Model, Range, Terms, Views, launch
from libml.losses import entropy, guess


class EntropyMinimization(Model):
    """Be sure about unlabelled images, whatever the class.

    Example:
        >>> model = EntropyMinimization(dataset="digits.1@40-0", preset="quick")
    """

    entmin_weight: Annotated[float, "Weight of the entropy.", Range(0)] = 0.06

    warmup_pos = 0.0
    views = Views(unlabeled=("weak",))

    def loss(self, x: Batch, u: Batch) -> Terms:
        labeled = self.forward(x.weak, update_stats=True)
        unlabeled = self.forward(u.weak, update_stats=False)
        return {
            "xe": Loss(self.labeled_loss(self.targets(x), labeled)),
            "entmin": Loss(entropy(unlabeled), self.entmin_weight * self.ramp()),
            "guesses": Guesses(guess(unlabeled)),
        }


if __name__ == "__main__":
    launch(EntropyMinimization)
