"""MobileNetV3 (Howard et al., 2019) and V4 (Qin et al., 2024), with the names of timm's weights.

They end at the pooled feature maps. The wide layer after those is half of all the weights, and
serves ImageNet's thousand classes.
"""

import dataclasses
import functools
from collections.abc import Callable

import keras

from libml.backend.tensorflow import tf
from libml.networks.layers import conv_and_norm, imagenet_scaled, with_head
from libml.networks.network import Network
from libml.networks.settings import NetworkSettings
from libml.networks.timm import timm_weights

SMALLEST_SIDE = 1

Unit = Callable[..., tf.Tensor]  # `conv_and_norm`.


def _hard_swish(x: tf.Tensor) -> tf.Tensor:
    return x * _hard_sigmoid(x)


def _hard_sigmoid(x: tf.Tensor) -> tf.Tensor:
    return keras.ops.relu6(x + 3) * (1 / 6)


@dataclasses.dataclass(frozen=True)
class _Plain:
    """One convolution."""

    width: int
    size: int = 1
    stride: int = 1
    activation: Unit = keras.ops.relu

    def __call__(self, x: tf.Tensor, name: str, unit: Unit) -> tf.Tensor:
        names = f"{name}.conv", f"{name}.bn1"
        return self.activation(unit(x, self.width, self.size, self.stride, *names))


@dataclasses.dataclass(frozen=True)
class _Inverted:
    """V3's block: widen, filter each channel, weigh the channels, and narrow."""

    width: int
    inner: int
    size: int
    stride: int = 1
    squeezed: int = 0  # The hidden units that weigh the channels.
    activation: Unit = _hard_swish

    def __call__(self, x: tf.Tensor, name: str, unit: Unit) -> tf.Tensor:
        y, widens = x, self.inner != x.shape[-1]
        if widens:
            y = self.activation(unit(y, self.inner, 1, 1, f"{name}.conv_pw", f"{name}.bn1"))
        names = f"{name}.conv_dw", f"{name}.bn{1 + widens}"
        y = self.activation(unit(y, 0, self.size, self.stride, *names))
        if self.squeezed:
            mean = keras.layers.GlobalAveragePooling2D(keepdims=True)(y)
            reduce = keras.layers.Conv2D(self.squeezed, 1, name=f"{name}.se.conv_reduce")
            expand = keras.layers.Conv2D(self.inner, 1, name=f"{name}.se.conv_expand")
            y *= _hard_sigmoid(expand(keras.ops.relu(reduce(mean))))
        y = unit(y, self.width, 1, 1, f"{name}.conv_pw{'l' * widens}", f"{name}.bn{2 + widens}")
        return x + y if self.stride == 1 and x.shape == y.shape else y


@dataclasses.dataclass(frozen=True)
class _Universal:
    """V4's block. It may filter each channel before it widens, after that, or both."""

    width: int
    inner: int
    before: int  # The sizes of those filters, or 0 for none.
    after: int
    stride: int = 1

    def __call__(self, x: tf.Tensor, name: str, unit: Unit) -> tf.Tensor:
        def part(y: tf.Tensor, own: str, width: int, size: int = 1, stride: int = 1) -> tf.Tensor:
            return unit(y, width, size, stride, f"{name}.{own}.conv", f"{name}.{own}.bn")

        y = part(x, "dw_start", 0, self.before) if self.before else x
        y = keras.ops.relu(part(y, "pw_exp", self.inner))
        y = keras.ops.relu(part(y, "dw_mid", 0, self.after, self.stride)) if self.after else y
        y = part(y, "pw_proj", self.width)
        return x + y if self.stride == 1 and x.shape == y.shape else y


_Early = functools.partial(_Inverted, activation=keras.ops.relu)
_STAGES: dict[str, list[list[Unit]]] = {
    "mobilenetv4_small": [
        [_Plain(32, 3, 2), _Plain(32)],
        [_Plain(96, 3, 2), _Plain(64)],
        [_Universal(96, 192, 5, 5, 2), *[_Universal(96, 192, 0, 3)] * 4, _Universal(96, 384, 3, 0)],
        [
            *(_Universal(128, 576, 3, 3, 2), _Universal(128, 512, 5, 5)),
            *(_Universal(128, 512, 0, 5), _Universal(128, 384, 0, 5)),
            *[_Universal(128, 512, 0, 3)] * 2,
        ],
        [_Plain(960)],
    ],
    "mobilenetv3_small": [
        [_Early(16, 16, 3, 2, 8)],
        [_Early(24, 72, 3, 2), _Early(24, 88, 3)],
        [_Inverted(40, 96, 5, 2, 24), *[_Inverted(40, 240, 5, 1, 64)] * 2],
        [_Inverted(48, 120, 5, 1, 32), _Inverted(48, 144, 5, 1, 40)],
        [_Inverted(96, 288, 5, 2, 72), *[_Inverted(96, 576, 5, 1, 144)] * 2],
        [_Plain(576, activation=_hard_swish)],
    ],
    "mobilenetv3_large": [
        [_Early(16, 16, 3)],
        [_Early(24, 64, 3, 2), _Early(24, 72, 3)],
        [_Early(40, 72, 5, 2, 24), *[_Early(40, 120, 5, 1, 32)] * 2],
        [_Inverted(80, 240, 3, 2), _Inverted(80, 200, 3), *[_Inverted(80, 184, 3)] * 2],
        [_Inverted(112, 480, 3, 1, 120), _Inverted(112, 672, 3, 1, 168)],
        [_Inverted(160, 672, 5, 2, 168), *[_Inverted(160, 960, 5, 1, 240)] * 2],
        [_Plain(960, activation=_hard_swish)],
    ],
}


def build(shape: tuple[int, ...], classes: int, settings: NetworkSettings) -> Network:
    """The network, with new weights."""
    images = keras.Input(shape, name="images")
    unit = functools.partial(conv_and_norm, frozen=settings.freeze_bn and settings.pretrained())
    width, activation = (32, keras.ops.relu) if "v4" in settings.arch else (16, _hard_swish)
    x = activation(unit(imagenet_scaled(images), width, 3, 2, "conv_stem", "bn1"))
    for stage, blocks in enumerate(_STAGES[settings.arch]):
        for number, block in enumerate(blocks):
            x = block(x, f"blocks.{stage}.{number}", unit)
    network = with_head(images, x, classes, settings.dropout, "zeros")
    pretrained = functools.partial(timm_weights, settings.arch, settings.weights)
    return dataclasses.replace(network, pretrained=pretrained)
