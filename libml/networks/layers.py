"""The pieces that the architectures share."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import keras
import numpy as np

from libml.backend.draws import uniform
from libml.backend.shard import current_shard, drawn
from libml.backend.tensorflow import tf
from libml.networks.network import Network
from libml.networks.settings import NetworkSettings

_LOG_DENSITY = -0.5 * math.log(2 * math.pi)  # Of the standard normal, at 0.


class BatchNorm(keras.layers.BatchNormalization):
    """Batch normalisation through TensorFlow's fused op.

    It is faster than Keras's own, and tracks the unbiased variance, as the original does.
    """

    frozen = False  # Its statistics stay, though its scale and offset are trained.

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        fused = tf.compat.v1.nn.fused_batch_norm
        if self.frozen or not (training and self.trainable):
            moving = self.moving_mean, self.moving_variance
            return fused(inputs, self.gamma, self.beta, *moving, self.epsilon, is_training=False)[0]
        if shard := current_shard():
            exact = tf.cast(inputs, tf.float32)
            mean, variance, values = shard.moments(exact)
            outputs = (exact - mean) * (tf.math.rsqrt(variance + self.epsilon) * self.gamma)
            outputs = tf.cast(outputs + self.beta, inputs.dtype)
            variance *= values / max(values - 1, 1)
        else:
            outputs, mean, variance = fused(inputs, self.gamma, self.beta, epsilon=self.epsilon)
        for moving, batch in (self.moving_mean, mean), (self.moving_variance, variance):
            moving.assign(self.momentum * moving + (1 - self.momentum) * batch)
        return outputs


class Dropout(keras.layers.Dropout):
    """Dropout that draws the same mask with and without XLA."""

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not (training and self.rate):
            return inputs
        kept = noise(self.seed_generator, keras.ops.shape(inputs)) >= self.rate
        return inputs * tf.cast(kept, inputs.dtype) / (1 - self.rate)


class PatchDropout(keras.layers.Layer):
    """In training, keeps the first token and that many random patches (Liu et al., 2023)."""

    def __init__(self, kept: int, name: str) -> None:
        super().__init__(name=name)
        self.kept, self.seed_generator = kept, keras.random.SeedGenerator()

    def call(self, tokens: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training:
            return tokens
        count, length, _ = keras.ops.shape(tokens)
        order = tf.argsort(noise(self.seed_generator, [count, length - 1]), stable=True)
        # A product, since the gradient of a gather is a scatter, which a GPU adds in any order.
        return tf.one_hot(tf.pad(order[:, : self.kept] + 1, [[0, 0], [1, 0]]), length) @ tokens


class LeakyReLU(keras.layers.LeakyReLU):
    """Reads its slope off its output, which the next layer keeps anyway, and frees its input."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        def activate(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            y, slope = tf.nn.leaky_relu(x, self.negative_slope), self.negative_slope
            return y, lambda dy: tf.raw_ops.LeakyReluGrad(gradients=dy, features=y, alpha=slope)

        return tf.custom_gradient(activate)(inputs)


class Gelu(keras.layers.Activation):
    """`Activation("gelu")` by erf. TensorFlow's own uses erfc, which is far slower on a CPU."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        def activate(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            share = 0.5 + 0.5 * tf.math.erf(x * 0.5**0.5)
            return x * share, lambda dy: dy * (share + x * tf.exp(_LOG_DENSITY - 0.5 * x * x))

        return tf.custom_gradient(activate)(inputs)


class ConvBeforeNorm(keras.layers.Conv2D):
    """For outputs that batch norm centres. The bias's gradient is then 0, and slow to compute."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        outputs = self.convolution_op(inputs, self.kernel)
        return tf.nn.bias_add(outputs, tf.stop_gradient(self.bias)) if self.use_bias else outputs


def noise(seeds: keras.random.SeedGenerator, shape: Sequence[int]) -> tf.Tensor:
    """The layer's next uniform draw."""
    key, position = tf.unstack(tf.cast(seeds.next(), tf.int64))
    return drawn(lambda shape: uniform(key, position, shape), shape)


def imagenet_scaled(images: tf.Tensor) -> tf.Tensor:
    """In colour, and standardised as pretrained networks expect."""
    mean, std = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    x = in_colour(images)
    return keras.layers.Rescaling((0.5 / std).tolist(), ((0.5 - mean) / std).tolist())(x)


def in_colour(images: tf.Tensor) -> tf.Tensor:
    """With three bands."""
    return images if images.shape[-1] == 3 else keras.layers.Concatenate()([images] * 3)


def with_head(
    images: tf.Tensor, features: tf.Tensor, classes: int, dropout: float, initializer: str
) -> Network:
    """The network that ends in a dense layer on the features. Feature maps are pooled first."""
    maps = features if len(features.shape) == 4 else None
    embedding = features if maps is None else keras.layers.GlobalAveragePooling2D(name="pool")(maps)
    kept = Dropout(dropout, name="dropout")(embedding)  # Layers take their seeds in this order.
    head = keras.layers.Dense(classes, kernel_initializer=initializer, name="dense")
    network = described(keras.Model(images, [head(kept), embedding]), head, maps)
    return dataclasses.replace(network, maps=maps)


def described(model: keras.Model, head: keras.Layer, maps: tf.Tensor | None) -> Network:
    """A network whose kernels decay, and whose layers may be 16-bit as far as `maps`, if any."""
    return Network(
        model=model,
        head=head.weights,
        decayed=[layer.kernel for layer in model.layers if hasattr(layer, "kernel")],
        sixteen_bit=() if maps is None else keras.Model(model.input, maps).layers,
    )


def conv(
    x: tf.Tensor, filters: int, size: int, name: str, stride: int = 1, bias: bool = True
) -> tf.Tensor:
    """A padded convolution whose kernel starts as N(0, 2 / (size^2 * filters))."""
    initializer = keras.initializers.VarianceScaling(2.0, "fan_out", "untruncated_normal")
    return ConvBeforeNorm(
        filters, size, stride, "same", use_bias=bias, kernel_initializer=initializer, name=name
    )(x)


def conv_and_norm(
    x: tf.Tensor, filters: int, size: int, stride: int, conv: str, norm: str, frozen: bool
) -> tf.Tensor:
    """As in timm, with those two names. With no `filters`, each channel is filtered by itself."""
    padding = "same"
    if stride > 1 and size > 1:  # With a stride, "same" pads unevenly, and PyTorch does not.
        x, padding = keras.layers.ZeroPadding2D(size // 2)(x), "valid"
    kind = partial(keras.layers.Conv2D, filters) if filters else keras.layers.DepthwiseConv2D
    x = kind(size, stride, padding, use_bias=False, name=conv)(x)
    layer = BatchNorm(epsilon=1e-5, name=norm)
    layer.frozen = frozen
    return layer(x)


def residual_blocks(settings: NetworkSettings, width: int) -> Iterator[tuple[str, int, int]]:
    """The name, channels and stride of each block, for images of that width."""
    for stage in range(settings.stages(width)):
        for block in range(settings.repeat):
            stride = 2 if stage > 0 and block == 0 else 1
            yield f"stage{stage + 1}_block{block + 1}", settings.filters << stage, stride
