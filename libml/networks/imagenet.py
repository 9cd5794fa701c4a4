"""ResNet-18 and ResNet-50 (He et al., 2016), with the layers and names of timm's weights."""

import dataclasses
import functools

import keras

from libml.networks.layers import conv_and_norm, imagenet_scaled, with_head
from libml.networks.network import Network
from libml.networks.settings import NetworkSettings
from libml.networks.timm import timm_weights

SMALLEST_SIDE = 1

# The blocks of each stage; then each convolution's size and width, and the one that strides.
_LAYOUTS = {
    "resnet18": ((2, 2, 2, 2), ((3, 1), (3, 1)), 1),
    "resnet50": ((3, 4, 6, 3), ((1, 1), (3, 1), (1, 4)), 2),
}


def build(shape: tuple[int, ...], classes: int, settings: NetworkSettings) -> Network:
    """The network, with new weights."""
    images = keras.Input(shape, name="images")
    stages, units, strided = _LAYOUTS[settings.arch]
    unit = functools.partial(conv_and_norm, frozen=settings.freeze_bn and settings.pretrained())
    x = keras.ops.relu(unit(imagenet_scaled(images), 64, 7, 2, "conv1", "bn1"))
    x = keras.layers.MaxPooling2D(3, 2)(keras.layers.ZeroPadding2D(1)(x))  # Nothing is below 0.
    for stage, blocks in enumerate(stages):
        for block in range(blocks):
            name, stride = f"layer{stage + 1}.{block}", 2 if stage and not block else 1
            branch = x
            for i, (size, width) in enumerate(units, 1):
                branch = keras.ops.relu(branch) if i > 1 else branch
                step, names = stride if i == strided else 1, (f"{name}.conv{i}", f"{name}.bn{i}")
                branch = unit(branch, width * 64 << stage, size, step, *names)
            if x.shape[1:] != branch.shape[1:]:
                names = f"{name}.downsample.0", f"{name}.downsample.1"
                x = unit(x, branch.shape[-1], 1, stride, *names)
            x = keras.ops.relu(x + branch)
    network = with_head(images, x, classes, settings.dropout, "zeros")
    pretrained = functools.partial(timm_weights, settings.arch, settings.weights)
    return dataclasses.replace(network, pretrained=pretrained)
