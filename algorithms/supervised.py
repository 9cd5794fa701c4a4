"""Supervised training: the baseline that every other method has to beat.

With `--dataset=NAME.SEED@LABELS-VALID` it sees only those labels; with `NAME-VALID`, all of them.
"""

from libml import Batch, Loss, Model, Terms, launch
from libml.losses import cross_entropy


class Supervised(Model):
    """Cross-entropy on the labelled images alone."""

    dataset = "cifar10-1"
    augment = "d"
    omitted = ("uratio", "warmup_pos")

    def loss(self, x: Batch, u: Batch) -> Terms:
        logits = self.forward(x.views[0], update_stats=True)
        return {"xe": Loss(cross_entropy(self.targets(x), logits))}


if __name__ == "__main__":
    launch(Supervised)
