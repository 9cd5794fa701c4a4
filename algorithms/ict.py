"""Interpolation Consistency Training for Semi-Supervised Learning.

Vikas Verma, Alex Lamb, Juho Kannala, Yoshua Bengio and David Lopez-Paz, IJCAI 2019,
arXiv:1903.03825.
"""

from typing import Annotated

from libml import Batch, Guesses, Loss, Model, Range, Terms, Views, launch
from libml.losses import guess, squared_error
from libml.mixing import mix


class ICT(Model):
    """For a blend of two images, predict the blend of the mean teacher's predictions.

    Example:
        >>> model = ICT(dataset="digits.1@40-0", preset="quick")
    """

    consistency_weight: Annotated[float, "Weight of the consistency loss.", Range(0)] = 50.0
    beta: Annotated[float, "Shares in a blend come from Beta(beta, beta).", Range(0.01)] = 0.5

    optimizer, lr, lr_schedule, wd, decoupled_wd = "adam", 0.002, "constant", 0.02, True
    views = Views(unlabeled=("weak",))
    # These two recipes have no average, which a teacher needs.
    presets = {"lee2013": {"ema": 0.999}, "laine2017": {"ema": 0.999}}

    def loss(self, x: Batch, u: Batch) -> Terms:
        labeled = self.forward(x.weak, update_stats=True)
        guesses, weights = self.assess_guesses(guess(self.teacher(u.weak)), u)
        images, targets = mix(u.weak, guesses, self.draws.beta("u", u.index.shape, self.beta))
        student = self.forward(images, update_stats=False)
        consistency = weights * squared_error(targets, student)
        return {
            "xe": Loss(self.labeled_loss(self.targets(x), labeled)),
            "mt": Loss(consistency, self.consistency_weight * self.ramp()),
            "guesses": Guesses(guesses, weights),
        }


if __name__ == "__main__":
    launch(ICT)
