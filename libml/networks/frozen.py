"""`--frozen`: a pretrained network of which only the last layer learns."""

import dataclasses

import keras

from libml.networks.layers import Dropout
from libml.networks.network import Network
from libml.networks.settings import NetworkSettings


def with_frozen_body(network: Network) -> Network:
    """The whole network, for images."""
    head = set(map(id, network.head))
    body = [weight for weight in network.model.weights if id(weight) not in head]
    for layer in network.model.layers:
        if layer.weights and id(layer.weights[0]) not in head:
            layer.trainable = False
    decayed = [weight for weight in network.decayed if id(weight) in head]
    return dataclasses.replace(network, frozen=body, decayed=decayed)


def head_alone(width: int, classes: int, settings: NetworkSettings) -> Network:
    """The last layer, for stored embeddings. Its weights have the names that they have there."""
    embedding = keras.Input((width,), name="embedding")
    head = keras.layers.Dense(classes, kernel_initializer="zeros", name="dense")
    logits = head(Dropout(settings.dropout, name="dropout")(embedding))
    model = keras.Model(embedding, [logits, keras.layers.Identity()(embedding)], name="head")
    layer_groups = settings.layer_groups()
    return Network(model=model, head=head.weights, decayed=[head.kernel], layer_groups=layer_groups)
