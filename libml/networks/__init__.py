"""The networks: Keras models from images in [-1, 1] to (logits, embedding)."""

from __future__ import annotations

import importlib
import math
from typing import Annotated, Literal

from libml.backend import tf
from libml.errors import UserError
from libml.settings import OnlyWith, Range, Settings

CONVOLUTIONAL = OnlyWith("arch", lambda arch: arch != "mlp")
_STAGED = OnlyWith("arch", ("resnet", "shake"))


class NetworkSettings(Settings):
    """Network"""

    arch: Annotated[
        Literal["resnet", "cnn13", "shake", "convlarge", "mlp"], "The architecture."
    ] = "resnet"
    filters: Annotated[int, "Channels of the first stage.", Range(1), CONVOLUTIONAL] = 32
    repeat: Annotated[int, "Residual blocks per stage.", Range(1), _STAGED] = 4
    scales: Annotated[
        int, "Stages, each at half the size. 0 is log2(image width) - 2.", Range(0, 10), _STAGED
    ] = 0
    hidden: Annotated[int, "Hidden units of mlp.", Range(1), OnlyWith("arch", ("mlp",))] = 5000
    dropout: Annotated[
        float,
        "Dropout before the last layer; in convlarge, after each pooling.",
        Range(0, below=1),
    ] = 0.0

    def stages(self, width: int) -> int:
        """The number of stages for images of that width."""
        return self.scales or max(1, math.ceil(math.log2(width)) - 2)


def build_network(
    settings: NetworkSettings, shape: tuple[int, ...], classes: int, seed: int
) -> tf.keras.Model:
    """A new network for images of shape (height, width, channels)."""
    tf.keras.utils.set_random_seed(seed)
    # Imported by name, and this late, because the layers subclass Keras's and so load TensorFlow.
    architecture = importlib.import_module(f"libml.networks.{settings.arch}")
    if min(shape[:2]) < architecture.SMALLEST_SIDE:
        raise UserError(
            f"--arch={settings.arch} needs images of at least {architecture.SMALLEST_SIDE} pixels "
            f"a side, not {shape[0]}x{shape[1]}. Enlarge them with --image_size."
        )
    images = tf.keras.Input(shape, name="images")
    return tf.keras.Model(
        images, architecture.outputs(images, classes, settings), name=settings.arch
    )
