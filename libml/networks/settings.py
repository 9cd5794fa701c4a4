"""Which architecture a run has, and its size."""

from __future__ import annotations

import math
from typing import Annotated

from libml.core.errors import UserError
from libml.core.fields import OnlyWith, Range
from libml.core.imports import is_import_path
from libml.core.settings import Settings

CONVOLUTIONAL = OnlyWith("arch", lambda arch: arch != "mlp")
_PRETRAINED = OnlyWith("arch", ("resnet18", "resnet50"))
_ARCHITECTURES = ("resnet", "cnn13", "shake", "convlarge", "mlp", "resnet18", "resnet50")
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
        _PRETRAINED,
    ] = ""
    freeze_bn: Annotated[
        bool, "Keep its batch-norm statistics, rather than normalise each batch.", _PRETRAINED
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

    def check(self) -> None:
        """Refuse what cannot be built, before any data is fetched."""
        if self.arch not in _ARCHITECTURES and not self.own_network():
            raise UserError(
                f"--arch must be one of {', '.join(_ARCHITECTURES)}, or package.module:function, "
                f"not {self.arch!r}."
            )

    def own_network(self) -> bool:
        """Whether `arch` names a function of the user's."""
        return is_import_path(self.arch)

    def pretrained(self) -> bool:
        """Whether it starts from `weights`."""
        return _PRETRAINED.admits(self.arch)

    def stages(self, width: int) -> int:
        """The number of stages for images of that width."""
        return self.scales or max(1, math.ceil(math.log2(width)) - 2)
