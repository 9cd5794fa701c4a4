"""The Pi-model of Temporal Ensembling for Semi-Supervised Learning.

Samuli Laine and Timo Aila, ICLR 2017, arXiv:1610.02242. As in google-research/fixmatch, and unlike
the paper, the gradient flows through only one of the two passes.
"""

from typing import Annotated

from libml import Batch, Loss, Model, Range, Terms, Views, launch
from libml.losses import cross_entropy, guess, squared_error


class PiModel(Model):
    """Predict the same for two random views of an image."""

    consistency_weight: Annotated[float, "Weight of the consistency loss.", Range(0)] = 10.0

    augment = "d.d.d"
    views = Views(unlabeled=(1, 2))

    def loss(self, x: Batch, u: Batch) -> Terms:
        labeled = self.forward(x.views[0], update_stats=True)
        first = self.forward(u.views[0], update_stats=False)
        second = self.forward(u.views[1], update_stats=False)
        return {
            "xe": Loss(cross_entropy(self.targets(x), labeled)),
            "pm": Loss(squared_error(guess(first), second), self.consistency_weight * self.ramp()),
        }


if __name__ == "__main__":
    launch(PiModel)
