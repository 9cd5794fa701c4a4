"""Vision transformers (Dosovitskiy et al., 2021), whose published weights never change.

They are ImageNet's plain one, DINOv2 (Oquab et al., 2024) and SigLIP (Zhai et al., 2023). What
learns is the last layer, and with `--lora` a correction of low rank beside each attention layer.
"""

import functools

import keras
from keras import layers

from libml.backend.tensorflow import tf
from libml.networks.converting import converted
from libml.networks.layers import Dropout, Gelu, PatchDropout, imagenet_scaled, in_colour
from libml.networks.network import Network
from libml.networks.pretrained import TRANSFORMERS, Transformer
from libml.networks.settings import NetworkSettings
from libml.networks.transformer import LORA, block, normalized, pooled, with_positions
from libml.utils.errors import UserError

SMALLEST_SIDE = min(one.patch for one in TRANSFORMERS.values())


def build(shape: tuple[int, ...], classes: int, settings: NetworkSettings) -> Network:
    """Its embedding is its own summary, then the mean patch after each quarter of its blocks."""
    published = TRANSFORMERS[settings.arch]
    family, side, blocks = published.family, published.patch, published.blocks
    if shape[0] % side or shape[1] % side:
        raise UserError(
            f"--arch={settings.arch} needs sides that are multiples of {side} pixels, not "
            f"{shape[0]}x{shape[1]}. Try --image_size={round(min(shape[:2]) / side) * side}."
        )
    images, grid = keras.Input(shape, name="images"), (shape[0] // side, shape[1] // side)
    x = _tokens(images, published)
    rank, patches = (0, 0) if settings.frozen else (settings.lora, settings.patches)
    if 0 < patches < grid[0] * grid[1]:
        x = PatchDropout(patches, name="patch_dropout")(x)
    outputs = [x := block(x, f"block{number}", family, rank) for number in range(blocks)]
    quarters = (outputs[(quarter * blocks - 1) // 4] for quarter in (1, 2, 3, 4))
    means = [_mean_patch(one[:, 1:] if family.class_token else one) for one in quarters]
    if family.class_token:
        summary = normalized(x[:, 0], "norm", family)
    else:
        summary = pooled(normalized(x, "norm", family), "pool", family)
    embedding = layers.Concatenate()([summary, *means])
    backbone = keras.Model(images, embedding)
    for layer in backbone.layers:
        layer.trainable = layer.name.endswith(LORA)
    head = layers.Dense(classes, kernel_initializer="zeros", name="dense")
    logits = head(Dropout(settings.dropout, name="dropout")(embedding))
    halved = layers.Conv2D, layers.Dense, layers.Softmax, Gelu  # Sums and norms stay float32.
    return Network(
        model=keras.Model(images, [logits, embedding]),
        head=head.weights,
        decayed=[head.kernel],
        sixteen_bit=[layer for layer in backbone.layers if isinstance(layer, halved)],
        rates=[(head.weights, 0.3)] if rank else (),  # It starts out trained, unlike the rest.
        pretrained=functools.partial(converted, settings.arch, settings.weights, family, grid),
        frozen=backbone.non_trainable_weights,
        layer_groups=settings.layer_groups(),
    )


def _tokens(images: tf.Tensor, published: Transformer) -> tf.Tensor:
    """Any class token, and then one for each patch, with their positions added."""
    family, width, side = published.family, published.width, published.patch
    patches = layers.Conv2D(width, side, side, kernel_initializer="zeros", name="patches")
    x = patches(imagenet_scaled(images) if family.imagenet_scaled else in_colour(images))
    x = layers.Reshape((-1, width))(x)
    return with_positions(layers.ZeroPadding1D((1, 0))(x) if family.class_token else x)


def _mean_patch(x: tf.Tensor) -> tf.Tensor:
    """Each token is standardised first, so that the few huge ones do not drown the rest."""
    standardized = layers.LayerNormalization(epsilon=1e-6, center=False, scale=False)(x)
    return layers.GlobalAveragePooling1D()(standardized)
