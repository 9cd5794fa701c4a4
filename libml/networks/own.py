"""`--arch=package.module:function`: a Keras network of the user's."""

import keras
import numpy as np

from libml.backend.tensorflow import tf
from libml.config.imports import imported
from libml.networks.network import Network
from libml.networks.settings import NetworkSettings
from libml.utils.errors import UserError, explained

SMALLEST_SIDE = 1


def build(shape: tuple[int, ...], classes: int, settings: NetworkSettings) -> Network:
    """The user's model. If it gives no embedding, its logits serve as one."""
    flag, images = f"--arch={settings.arch}", keras.Input(shape, name="images")
    make = imported(settings.arch, flag)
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
    outputs = [keras.ops.cast(output, "float32") for output in (found[0], found[-1])]
    model = keras.Model(images, outputs)
    kernels = [weight for weight in model.weights if weight.name.endswith("kernel")]
    return Network(model=model, head=_last_layer(model, trial), decayed=kernels, own=True)


def _last_layer(model: keras.Model, images: np.ndarray) -> list[keras.Variable]:
    """The weights of the last layer with a matrix on the way to the logits, and of any after it."""
    with tf.GradientTape() as tape:
        logits = model(images)[0]
    weights = model.trainable_weights
    gradients = tape.gradient(logits, [weight.value for weight in weights])
    used = {id(w.value.handle): w for w, g in zip(weights, gradients, strict=True) if g is not None}
    # A graph captures variables in the order of their use. A subclass lists them in any order.
    graph = tf.function(lambda batch: model(batch), autograph=False).get_concrete_function(images)
    ordered = [used[id(handle)] for handle in graph.captured_inputs if id(handle) in used]
    start = max((i for i, weight in enumerate(ordered) if weight.ndim > 1), default=0)
    return ordered[start:]
