"""`--rotation`: the task of `libml.rotation`, beside the loss of any method."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from libml.backend.tensorflow import tf
from libml.backend.variables import Variables
from libml.config.fields import Range
from libml.config.settings import Settings
from libml.rotation import check_square, rotation_loss
from libml.training.step.batches import Batch
from libml.training.step.passes import Passes
from libml.training.step.sizes import Sizes
from libml.training.step.terms import Loss, Terms


class RotationSettings(Settings):
    """Training"""

    rotation: Annotated[
        float,
        "Weight of a second task: telling how an unlabelled image was turned.",
        Range(0),
    ] = 0.0


class RotationTask:
    """A head with one hidden layer, and its loss beside any method's. With no weight, nothing."""

    def __init__(self, settings: RotationSettings, sizes: Sizes, seed: int) -> None:
        self._weight, width = settings.rotation, sizes.embedding
        self.head: Variables = {}
        if self._weight:
            check_square(sizes.image, "rotation")
            generator = np.random.RandomState(seed)
            for name, units in ("hidden", width), ("output", 4):
                start = generator.normal(0, width**-0.5, (width, units))
                self.head[f"rotation_task/{name}"] = tf.Variable(start, dtype=tf.float32)

    def terms(self, x: Batch, u: Batch, passes: Passes) -> Terms:
        """On the weak unlabelled view, or in a labels-only method on the labelled one."""

        def tell(images: tf.Tensor) -> tf.Tensor:
            hidden, output = self.head.values()
            return tf.nn.relu(passes(images)[0][0].embedding @ hidden) @ output

        if not self._weight:
            return {}
        return {"rotation": Loss(rotation_loss((u if u.views else x).weak, tell), self._weight)}
