"""Mean teachers are better role models: Weight-averaged consistency targets improve
semi-supervised deep learning results.

Antti Tarvainen and Harri Valpola, NeurIPS 2017, arXiv:1703.01780.
"""

from typing import Annotated

from algorithms.options.joint_batch import OptionalJointBatch
from libml import Batch, Guesses, Loss, Range, Terms, launch
from libml.losses import guess, squared_error


class MeanTeacher(OptionalJointBatch):
    """Predict what the average of past weights predicts for another view.

    Example:
        >>> model = MeanTeacher(dataset="digits.1@40-0", preset="quick")
    """

    consistency_weight: Annotated[float, "Weight of the consistency loss.", Range(0)] = 50.0

    augment = "d.d.d"
    # The paper's weight is 1, beside a cross-entropy that its one labelled row divides by 100.
    presets = {
        "tarvainen2017": {"consistency_weight": 100, "joint_batch": True}
        | {"batch": 1, "uratio": 99, "train_kimg": 176, "report_kimg": 1, "save_kimg": 4},
        "lee2013": {"ema": 0.999},  # These two recipes have no average, which a teacher needs.
        "laine2017": {"ema": 0.999},
        "scratch": {"augment": "ra.d.ra"},
        "adapt": {"augment": "d.d.dj", "consistency_weight": 10, "warmup_pos": 0.1},
    }

    def loss(self, x: Batch, u: Batch) -> Terms:
        u = self.consistency_batch(x, u)
        target, weights = self.assess_guesses(guess(self.teacher(u.weak)), u)
        student = self.forward(u.strong, update_stats=self.joint_batch)
        consistency = weights * squared_error(target, student)
        return {
            "xe": Loss(self.labeled_loss(self.targets(x), self.labeled_logits(x, student))),
            "mt": Loss(consistency, self.consistency_weight * self.ramp()),
            "guesses": Guesses(target, weights),
        }


if __name__ == "__main__":
    launch(MeanTeacher)
