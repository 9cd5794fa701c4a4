"""Which architecture a run has, and its size."""

from __future__ import annotations

import math
from typing import Annotated

from libml.backend.hardware import prefers_int8
from libml.config.fields import BY_CONTENTS, FROZEN_OR_GUIDED, UNHASHED, OnlyWith, Range
from libml.config.imports import is_import_path
from libml.config.settings import Settings
from libml.embeddings.layer_groups import BLOCKS, WHOLE, LayerGroups
from libml.networks.pretrained import CONVNETS, TRANSFORMERS
from libml.utils.errors import UserError

CONVOLUTIONAL = OnlyWith("arch", lambda arch: arch != "mlp")
_IMAGENET, _VIT = tuple(CONVNETS), tuple(TRANSFORMERS)
_PRETRAINED = OnlyWith("arch", _IMAGENET + _VIT)
_ARCHITECTURES = ("resnet", "lean", "cnn13", "shake", "convlarge", "mlp", *_IMAGENET, *_VIT)
_WIDTH = OnlyWith("arch", ("resnet", "lean", "cnn13", "shake", "convlarge"))
_MLP = OnlyWith("arch", ("mlp",))
_VIT_IN_THE_STEP = OnlyWith("arch", _VIT), OnlyWith("frozen", (False,))
_FROZEN_SIDES = 112, 168, 224
_STAGED = OnlyWith("arch", ("resnet", "lean", "shake"))


class NetworkSettings(Settings):
    """Network"""

    arch: Annotated[
        str, f"One of {', '.join(_ARCHITECTURES)}; or your own, as package.module:function."
    ] = "resnet"
    weights: Annotated[
        str,
        "Where a pretrained network starts from: a folder with model.safetensors, or hf://REPO. "
        "Default: its published weights at huggingface.co.",
        _PRETRAINED,
        BY_CONTENTS,
    ] = ""
    random_init: Annotated[
        bool,
        "Train an ImageNet network from scratch, with no pretrained weights.",
        OnlyWith("arch", _IMAGENET),
    ] = False
    frozen: Annotated[
        bool,
        "Train only a pretrained network's last layer. Each image then goes through the rest "
        "once, into a cache, and is not augmented.",
    ] = False
    # A run's folder is named by what this comes to, as part of the backbone's identity.
    quantize: Annotated[
        bool | None,
        "Compute a transformer's frozen features with 8-bit weights, which no export can match "
        "exactly. Off by default in a run. For labelling it is on where that is faster.",
        OnlyWith("arch", _VIT),
        FROZEN_OR_GUIDED,
        UNHASHED,
    ] = None
    lora: Annotated[
        int,
        "Rank of the corrections that a transformer's attention layers learn; 0 is none.",
        Range(0, 384),
        *_VIT_IN_THE_STEP,
    ] = 0
    patches: Annotated[
        int,
        "How many of an image's patches a transformer sees in training, at random; 0 is all.",
        Range(0),
        *_VIT_IN_THE_STEP,
    ] = 0
    freeze_bn: Annotated[
        bool,
        "Keep its batch-norm statistics, rather than normalise each batch.",
        OnlyWith("arch", _IMAGENET),
        OnlyWith("frozen", (False,)),
        OnlyWith("random_init", (False,)),
    ] = True
    filters: Annotated[int, "Channels of the first stage.", Range(1), _WIDTH] = 32
    repeat: Annotated[
        int,
        "Residual blocks per stage. In lean, a stage has one convolution more than this.",
        Range(1),
        _STAGED,
    ] = 4
    scales: Annotated[
        int, "Stages, each at half the size. 0 is log2(image width) - 2.", Range(0, 10), _STAGED
    ] = 0
    hidden: Annotated[int, "Hidden units of mlp.", Range(1), _MLP] = 5000
    input_dropout: Annotated[float, "Dropout of mlp's pixels.", Range(0, below=1), _MLP] = 0.0
    rescale_dropout: Annotated[
        bool,
        "Scale up what mlp's dropout keeps in training. Off, as in Lee (2013), everything is "
        "scaled down at inference instead.",
        _MLP,
    ] = True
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
        if self.frozen and not self.pretrained():
            raise UserError(
                f"--frozen needs a pretrained network ({', '.join(_IMAGENET + _VIT)}), not "
                f"--arch={self.arch}{' --random_init' * self.random_init}."
            )

    def own_network(self) -> bool:
        """Whether `arch` names a function of the user's."""
        return is_import_path(self.arch)

    def pretrained(self) -> bool:
        """Whether it starts from `weights`."""
        return self.arch in _VIT or (self.arch in _IMAGENET and not self.random_init)

    def frozen_backbone(self) -> bool:
        """Whether it keeps those weights as they are, so that checkpoints leave them out."""
        return self.frozen or self.arch in _VIT

    def quantized(self) -> bool:
        """Whether its features are computed with 8-bit weights."""
        return self.frozen and self.arch in _VIT and bool(self.quantize)

    def for_guessing(self) -> NetworkSettings:
        """For features that no stored model takes. Those are 8-bit where that is faster."""
        quantize = prefers_int8() if self.quantize is None else self.quantize
        return NetworkSettings.of(vars(self) | {"quantize": quantize})

    def sides(self) -> tuple[int, ...]:
        """The image sides to choose from, if the network has favourites."""
        if published := TRANSFORMERS.get(self.arch):
            return published.family.sides
        return _FROZEN_SIDES if self.frozen else ()

    def layer_groups(self) -> LayerGroups:
        """The ways in which its embedding describes an image."""
        return BLOCKS if self.arch in _VIT else WHOLE

    def module(self) -> str:
        """The module in this package that builds it."""
        families = {name: one.module for name, one in CONVNETS.items()} | dict.fromkeys(_VIT, "vit")
        return "own" if self.own_network() else families.get(self.arch, self.arch)

    def stages(self, width: int) -> int:
        """The number of stages for images of that width."""
        return self.scales or max(1, math.ceil(math.log2(width)) - 2)
