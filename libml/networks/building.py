"""Builds the architecture that the settings name."""

import dataclasses
import importlib

from libml.backend.tensorflow import tf
from libml.networks.network import Network
from libml.networks.settings import NetworkSettings
from libml.utils.errors import UserError


def build_network(
    settings: NetworkSettings, shape: tuple[int, ...], classes: int, seed: int
) -> Network:
    """A new network for stored examples of that shape."""
    settings.check()
    module = settings.module()
    tf.keras.utils.set_random_seed(seed)
    # Imported this late because the layers subclass Keras's, and so load TensorFlow.
    from libml.networks.frozen import head_alone, with_frozen_body

    if settings.frozen and len(shape) == 1:
        return head_alone(shape[0], classes, settings)
    architecture = importlib.import_module(f"libml.networks.{module}")
    if min(shape[:2]) < architecture.SMALLEST_SIDE:
        raise UserError(
            f"--arch={settings.arch} needs images of at least {architecture.SMALLEST_SIDE} pixels "
            f"a side, not {shape[0]}x{shape[1]}. Enlarge them with --image_size."
        )
    network = architecture.build(shape, classes, settings)
    if settings.random_init and not settings.pretrained():
        network = dataclasses.replace(network, pretrained=None)
    network.model.name = module  # A graph adds gradients in the order of their ops' names.
    return with_frozen_body(network) if settings.frozen else network
