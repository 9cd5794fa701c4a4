"""Mean teachers are better role models: Weight-averaged consistency targets improve
semi-supervised deep learning results.

Antti Tarvainen and Harri Valpola, NeurIPS 2017, arXiv:1703.01780.
"""

from typing import Annotated

from libml import Batch, Guesses, Loss, Model, Range, Terms, Views, launch
from libml.losses import cross_entropy, guess, squared_error


class MeanTeacher(Model):
    """Predict what the average of past weights predicts for another view."""

    consistency_weight: Annotated[float, "Weight of the consistency loss.", Range(0)] = 50.0
    joint_batch: Annotated[
        bool, "Labelled images share the unlabelled ones' passes and consistency loss."
    ] = False

    augment = "d.d.d"
    # The paper's weight is 1, beside a cross-entropy that its one labelled row divides by 100.
    presets = {
        "tarvainen2017": {"consistency_weight": 100, "joint_batch": True}
        | {"batch": 1, "uratio": 99, "train_kimg": 176, "report_kimg": 1, "save_kimg": 4},
        "lee2013": {"ema": 0.999},  # These two recipes have no average, which a teacher needs.
        "laine2017": {"ema": 0.999},
    }

    @property
    def views(self) -> Views:
        return Views(labeled=(0, 0) if self.joint_batch else (0,), unlabeled=(1, 2))

    def loss(self, x: Batch, u: Batch) -> Terms:
        joint = self.joint_batch
        u = x.joined(u) if joint else u
        target = guess(self.teacher(u.views[0]))
        student = self.forward(u.views[1], update_stats=joint)
        labeled = student[: self.batch] if joint else self.forward(x.views[0], update_stats=True)
        return {
            "xe": Loss(cross_entropy(self.targets(x), labeled)),
            "mt": Loss(squared_error(target, student), self.consistency_weight * self.ramp()),
            "guesses": Guesses(target),
        }


if __name__ == "__main__":
    launch(MeanTeacher)
