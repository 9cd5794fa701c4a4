"""The networks: Keras models from images in [-1, 1] to (logits, embedding)."""

from __future__ import annotations

import importlib
import math
import re
from typing import Annotated

from libml.backend import tf
from libml.errors import UserError
from libml.settings import OnlyWith, Range, Settings

CONVOLUTIONAL = OnlyWith("arch", lambda arch: arch != "mlp")
PRETRAINED = OnlyWith("arch", ("resnet18", "resnet50"))
_ARCHITECTURES = ("resnet", "cnn13", "shake", "convlarge", "mlp", "resnet18", "resnet50")
_OWN = re.compile(r"\w+(\.\w+)*:\w+")
_WIDTH = OnlyWith("arch", ("resnet", "cnn13", "shake", "convlarge"))
_MLP = OnlyWith("arch", ("mlp",))
_STAGED = OnlyWith("arch", ("resnet", "shake"))


class NetworkSettings(Settings):
    """Network"""

    arch: Annotated[
        str, f"One of {', '.join(_ARCHITECTURES)}; or your own, as package.module:function."
    ] = "resnet"
    weights: Annotated[
        str,
        "Where a pretrained network starts from: a folder with model.safetensors, or hf://REPO. "
        "Default: hf://timm/ARCH.a1_in1k.",
        PRETRAINED,
    ] = ""
    freeze_bn: Annotated[
        bool, "Keep its batch-norm statistics, rather than normalise each batch.", PRETRAINED
    ] = True
    filters: Annotated[int, "Channels of the first stage.", Range(1), _WIDTH] = 32
    repeat: Annotated[int, "Residual blocks per stage.", Range(1), _STAGED] = 4
    scales: Annotated[
        int, "Stages, each at half the size. 0 is log2(image width) - 2.", Range(0, 10), _STAGED
    ] = 0
    hidden: Annotated[int, "Hidden units of mlp.", Range(1), _MLP] = 5000
    input_dropout: Annotated[float, "Dropout of mlp's pixels.", Range(0, below=1), _MLP] = 0.0
    dropout: Annotated[
        float,
        "Dropout before the last layer; in convlarge, after each pooling.",
        Range(0, below=1),
        OnlyWith("arch", _ARCHITECTURES),
    ] = 0.0

    def check_network(self) -> None:
        """Refuse what cannot be built, before any data is fetched."""
        if self.arch not in _ARCHITECTURES and not self.own_network():
            raise UserError(
                f"--arch must be one of {', '.join(_ARCHITECTURES)}, or package.module:function, "
                f"not {self.arch!r}."
            )

    def own_network(self) -> bool:
        """Whether `arch` names a function of the user's."""
        return bool(_OWN.fullmatch(self.arch))

    def stages(self, width: int) -> int:
        """The number of stages for images of that width."""
        return self.scales or max(1, math.ceil(math.log2(width)) - 2)


def build_network(
    settings: NetworkSettings, shape: tuple[int, ...], classes: int, seed: int
) -> tf.keras.Model:
    """A new network for images of shape (height, width, channels)."""
    settings.check_network()
    module = "own" if settings.own_network() else settings.arch
    module = "imagenet" if PRETRAINED.holds(settings) else module
    tf.keras.utils.set_random_seed(seed)
    # Imported by name, and this late, because the layers subclass Keras's and so load TensorFlow.
    architecture = importlib.import_module(f"libml.networks.{module}")
    if min(shape[:2]) < architecture.SMALLEST_SIDE:
        raise UserError(
            f"--arch={settings.arch} needs images of at least {architecture.SMALLEST_SIDE} pixels "
            f"a side, not {shape[0]}x{shape[1]}. Enlarge them with --image_size."
        )
    images = tf.keras.Input(shape, name="images")
    outputs = architecture.outputs(images, classes, settings)
    return tf.keras.Model(images, outputs, name=module)
