"""Rebuilds a classifier for inference from Keras's own layers."""

from typing import Any

import keras
import numpy as np

from libml.networks.classifier import Classifier, all_layers
from libml.networks.convlarge import Normalized
from libml.networks.layers import BatchNorm, ConvBeforeNorm, Dropout, Gelu, LeakyReLU, PatchDropout
from libml.networks.shake import Shake

_KERAS_MOMENTUM = 0.99  # For whoever trains the export on. In a classifier it is 0.


def without_head(classifier: Classifier) -> keras.Model:
    """From uint8 images to embeddings."""
    pixels, (_, embedding) = rebuilt(classifier)
    return keras.Model(pixels, embedding)


def rebuilt(classifier: Classifier) -> tuple[keras.KerasTensor, list[keras.KerasTensor]]:
    """The uint8 images, and from those by the averaged weights the logits and the embedding."""
    network, form = classifier.averaged(), classifier.form
    pixels = keras.Input(form.stored, dtype="uint8", name="images")
    images = keras.layers.Rescaling(2 / 255, -1)(keras.ops.cast(pixels, "float32"))
    if form.shape != form.stored:
        images = keras.layers.Cropping2D(tuple(form.margins()))(images)
    model = keras.Model(network.input, network.outputs)
    if not classifier.description.own:
        model = keras.models.clone_model(
            model, clone_function=lambda same: same, call_function=_call
        )
    for layer in all_layers(model):
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = _KERAS_MOMENTUM
    return pixels, model(classifier.inputs.as_layers(images), training=False)


def foreign_layers(model: keras.Model) -> list[str]:
    """The kinds of layer that Keras cannot load by itself."""
    kinds = {type(layer) for layer in all_layers(model)}
    return sorted(
        kind.__name__
        for kind in kinds
        if kind is keras.layers.Lambda or not kind.__module__.startswith("keras.")
    )


def _call(layer: keras.Layer, *inputs: keras.KerasTensor, **options: object) -> keras.KerasTensor:
    if isinstance(layer, Dropout | PatchDropout):
        return inputs[0]
    if isinstance(layer, Shake):
        return keras.layers.Average()(list(inputs))
    if isinstance(layer, Normalized):
        plain, weights = _folded(layer)
    elif isinstance(layer, BatchNorm | ConvBeforeNorm | Gelu | LeakyReLU):
        parent: Any = type(layer).__base__
        plain, weights = parent.from_config(layer.get_config()), layer.get_weights()
    else:
        return layer(*inputs, **options)
    outputs = plain(*inputs)
    plain.set_weights(weights)
    return outputs


def _folded(layer: Normalized) -> tuple[keras.Layer, list[np.ndarray]]:
    weights = [layer.scaled_kernel().numpy(), (layer.bias - layer.moving_mean).numpy()]
    if not layer.size:
        return keras.layers.Dense(layer.units, name=layer.name), weights
    return keras.layers.Conv2D(layer.units, layer.size, 1, layer.padding, name=layer.name), weights
