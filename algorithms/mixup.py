"""mixup: Beyond Empirical Risk Minimization, extended to unlabelled images.

Hongyi Zhang, Moustapha Cisse, Yann N. Dauphin and David Lopez-Paz, ICLR 2018, arXiv:1710.09412. The
extension follows google-research/fixmatch; `supervised --mixup` is the paper's own.
"""

from typing import Annotated

from libml import Batch, Guesses, Loss, Model, Range, Terms, Views, launch
from libml.losses import cross_entropy, guess
from libml.mixing import mix


class Mixup(Model):
    """For a blend of two images, predict the blend of their labels, or of their predictions.

    Example:
        >>> model = Mixup(dataset="digits.1@40-0", preset="quick")
    """

    beta: Annotated[float, "Shares in a blend come from Beta(beta, beta).", Range(0.01)] = 0.5

    optimizer, lr, lr_schedule, wd, decoupled_wd = "adam", 0.002, "constant", 0.02, True
    warmup_pos = 0.0
    views = Views(unlabeled=("weak",))

    def loss(self, x: Batch, u: Batch) -> Terms:
        shares = self.draws.beta("x", x.index.shape, self.beta)
        images, targets = mix(x.weak, self.targets(x), shares)
        labeled = self.labeled_loss(targets, self.forward(images, update_stats=True))

        guesses, weights = self.assess_guesses(guess(self.forward(u.weak, update_stats=False)), u)
        images, targets = mix(u.weak, guesses, self.draws.beta("u", u.index.shape, self.beta))
        unlabeled = cross_entropy(targets, self.forward(images, update_stats=False))
        return {
            "xe": Loss(labeled),
            "xeu": Loss(weights * unlabeled, self.ramp()),
            "guesses": Guesses(guesses, weights),
        }


if __name__ == "__main__":
    launch(Mixup)
