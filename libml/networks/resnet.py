"""Wide residual network (Zagoruyko and Komodakis, 2016). The defaults give WRN-28-2."""

import keras

from libml.backend.tensorflow import tf
from libml.networks.layers import BatchNorm, LeakyReLU, conv, residual_blocks, with_head
from libml.networks.network import Network
from libml.networks.settings import NetworkSettings

SMALLEST_SIDE = 1


def build(shape: tuple[int, ...], classes: int, settings: NetworkSettings) -> Network:
    """The network, with new weights."""
    images = keras.Input(shape, name="images")
    x = conv(images, 16, 3, "stem")
    for number, (name, filters, stride) in enumerate(residual_blocks(settings, images.shape[2])):
        activated = _activate(x, f"{name}_bn1")
        branch = conv(activated, filters, 3, f"{name}_conv1", stride)
        branch = conv(_activate(branch, f"{name}_bn2"), filters, 3, f"{name}_conv2")
        shortcut = activated if number == 0 else x
        if shortcut.shape[-1] != filters:
            shortcut = conv(shortcut, filters, 1, f"{name}_shortcut", stride)
        x = shortcut + branch
    return with_head(images, _activate(x, "final_bn"), classes, settings.dropout, "glorot_normal")


def _activate(x: tf.Tensor, name: str) -> tf.Tensor:
    return LeakyReLU(0.1)(BatchNorm(name=name)(x))
