"""`--arch=package.module:function`: a Keras network of the user's."""

import importlib
import sys
from pathlib import Path

import keras
import numpy as np

from libml.backend import tf
from libml.errors import UserError, explained
from libml.networks import NetworkSettings

SMALLEST_SIDE = 1


def outputs(images: tf.Tensor, classes: int, settings: NetworkSettings) -> list[tf.Tensor]:
    """The logits and the embedding. Of a network that gives no embedding, the logits twice."""
    flag, (module, function) = f"--arch={settings.arch}", settings.arch.split(":")
    if (here := str(Path.cwd())) not in sys.path:  # An installed command does not look there.
        sys.path.append(here)
    with explained(f"Cannot import {flag}, from here or $PYTHONPATH", Exception):
        make = getattr(importlib.import_module(module), function)
    with explained(f"{flag} fails when called with {images.shape[1:]}, {classes}", Exception):
        network = make(images.shape[1:], classes)
        if not isinstance(network, keras.Model):
            raise UserError(f"{flag} must return a keras.Model, not {type(network).__name__}.")
        found = tf.nest.flatten(network(images))
    shapes = [tuple(output.shape[1:]) for output in found]
    if len(found) > 2 or shapes[0] != (classes,) or len(shapes[-1]) != 1:
        raise UserError(
            f"{flag} must give {classes} logits an image, or those and a vector, not {shapes}."
        )
    trial = np.random.default_rng(0).uniform(-1, 1, (2, *images.shape[1:])).astype(np.float32)
    values = np.asarray(tf.nest.flatten(network(trial))[0], np.float32)
    if values.min() >= 0 and np.allclose(values.sum(axis=1), 1, atol=1e-3):
        raise UserError(f"{flag} gives probabilities. Remove its softmax: losses need logits.")
    return [keras.ops.cast(output, "float32") for output in (found[0], found[-1])]
