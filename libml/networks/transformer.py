"""The block that all the transformers are made of (Vaswani et al., 2017), with its norms first.

In inference it is made of Keras's own layers, so that an export needs no code of ours.
"""

import functools

from keras import layers, ops

from libml.backend.tensorflow import tf
from libml.networks.layers import Gelu
from libml.networks.pretrained import Family

HEAD_WIDTH = 64
LORA = ".down", ".up"


def block(x: tf.Tensor, name: str, family: Family, rank: int = 0) -> tf.Tensor:
    """With a `rank`, each attention layer has a correction beside it (Hu et al., 2022)."""
    width = x.shape[-1]  # The number of tokens is smaller in training.
    heads = layers.Reshape((-1, width // HEAD_WIDTH, HEAD_WIDTH))
    normed = normalized(x, f"{name}.norm1", family)
    query, key, value = (
        heads(_adapted(normed, f"{name}.{part}", rank)) for part in ("query", "key", "value")
    )
    by_head = functools.partial(ops.transpose, axes=(0, 2, 1, 3))
    scores = ops.matmul(by_head(query) * HEAD_WIDTH**-0.5, ops.transpose(key, (0, 2, 3, 1)))
    mixed = by_head(ops.matmul(layers.Softmax()(scores), by_head(value)))
    x = layers.Add()([x, _adapted(layers.Reshape((-1, width))(mixed), f"{name}.out", rank)])
    return _fed_forward(x, name, family)


def pooled(x: tf.Tensor, name: str, family: Family) -> tf.Tensor:
    """A block with one fixed query, whose product with the keys is therefore a dense layer."""
    width = x.shape[-1]
    scores = ops.transpose(dense(x, width // HEAD_WIDTH, f"{name}.scores"), (0, 2, 1))
    value = layers.Reshape((-1, width // HEAD_WIDTH, HEAD_WIDTH))(dense(x, width, f"{name}.value"))
    shares = ops.expand_dims(layers.Softmax()(scores), 2)
    mixed = layers.Reshape((width,))(ops.matmul(shares, ops.transpose(value, (0, 2, 1, 3))))
    return _fed_forward(dense(mixed, width, f"{name}.out"), name, family)


def with_positions(x: tf.Tensor) -> tf.Tensor:
    """They are a table of one row, which every input looks up."""
    table = layers.Embedding(1, x.shape[1] * x.shape[2], "zeros", name="positions")
    positions = layers.Reshape(x.shape[1:])(table(ops.zeros_like(x[:, 0, 0], "int32")))
    return layers.Add()([x, positions])


def dense(x: tf.Tensor, units: int, name: str) -> tf.Tensor:
    """A layer whose weights are still to be read."""
    return layers.Dense(units, kernel_initializer="zeros", name=name)(x)


def normalized(x: tf.Tensor, name: str, family: Family) -> tf.Tensor:
    """Each token by itself."""
    return layers.LayerNormalization(epsilon=family.epsilon, name=name)(x)


def _fed_forward(x: tf.Tensor, name: str, family: Family) -> tf.Tensor:
    width = x.shape[-1]
    hidden = dense(normalized(x, f"{name}.norm2", family), 4 * width, f"{name}.fc1")
    hidden = ops.gelu(hidden, approximate=True) if family.tanh_gelu else Gelu("gelu")(hidden)
    return layers.Add()([x, dense(hidden, width, f"{name}.fc2")])


def _adapted(x: tf.Tensor, name: str, rank: int) -> tf.Tensor:
    """A square dense layer, plus a correction that starts at 0."""
    published = dense(x, x.shape[-1], name)
    if not rank:
        return published
    down = layers.Dense(rank, use_bias=False, name=name + LORA[0])
    up = layers.Dense(x.shape[-1], use_bias=False, kernel_initializer="zeros", name=name + LORA[1])
    return published + up(down(x))
