"""Mean teachers are better role models: Weight-averaged consistency targets improve
semi-supervised deep learning results.

Antti Tarvainen and Harri Valpola, NeurIPS 2017, arXiv:1703.01780.
"""

from typing import Annotated

from libml import Batch, Loss, Model, Range, Terms, Views, launch
from libml.losses import cross_entropy, guess, squared_error


class MeanTeacher(Model):
    """Predict what the average of past weights predicts for another view."""

    consistency_weight: Annotated[float, "Weight of the consistency loss.", Range(0)] = 50.0

    augment = "d.d.d"
    views = Views(unlabeled=(1, 2))

    def loss(self, x: Batch, u: Batch) -> Terms:
        labeled = self.forward(x.views[0], update_stats=True)
        target = guess(self.teacher(u.views[0]))
        student = self.forward(u.views[1], update_stats=False)
        return {
            "xe": Loss(cross_entropy(self.targets(x), labeled)),
            "mt": Loss(squared_error(target, student), self.consistency_weight * self.ramp()),
        }


if __name__ == "__main__":
    launch(MeanTeacher)
