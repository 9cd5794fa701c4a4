"""Supervised training: the baseline that every other method has to beat.

With `--dataset=NAME.SEED@LABELS-VALID` it sees only those labels; with `NAME-VALID`, all of them.
"""

from typing import Annotated

from libml import Batch, Loss, Model, OnlyWith, Range, Terms, launch
from libml.mixing import mix


class Supervised(Model):
    """Cross-entropy on the labelled images alone.

    Example:
        >>> model = Supervised(dataset="digits.1@40-0", preset="quick")
    """

    mixup: Annotated[bool, "Train on blends of two images and their labels."] = False
    beta: Annotated[
        float, "Their shares come from Beta(beta, beta).", Range(0.01), OnlyWith("mixup")
    ] = 0.5

    dataset = "cifar10-1"
    augment = "d"
    omitted = ("uratio", "warmup_start", "warmup_pos", "warmup_kimg", "warmup_shape")
    # As many steps as the other methods, whose epochs go by eight times as fast.
    presets = {
        "lee2013": {"epochs": 125},
        "scratch": {"augment": "ra", "mixup": True, "rotation": 0},
        "frozen": {"train_kimg": 0},
        "adapt": {"guide": "supervised", "trust": 0.0},
    }

    def loss(self, x: Batch, u: Batch) -> Terms:
        images, targets = x.weak, self.targets(x)
        if self.mixup:
            images, targets = mix(images, targets, self.draws.beta("x", x.index.shape, self.beta))
        return {"xe": Loss(self.labeled_loss(targets, self.forward(images, update_stats=True)))}


if __name__ == "__main__":
    launch(Supervised)
