"""Telling how an image was turned (Gidaris et al., 2018), a task that needs no labels."""

from __future__ import annotations

from collections.abc import Callable

from libml.backend.tensorflow import tf
from libml.losses import cross_entropy
from libml.utils.errors import UserError

_TURNS = 0, 2, 1, 3  # Quarter turns, in the order of the original's classes.


def check_square(shape: tuple[int, ...], flag: str) -> None:
    """Refuse examples of that shape unless they can be turned. `flag` is the task's weight."""
    if len(set(sides := shape[:-1])) != 1:
        remedy = "--image_size or " * bool(sides) + f"--{flag}=0"
        raise UserError(f"Only square images can be turned. Give {remedy}.")


def rotation_loss(images: tf.Tensor, tell: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """Each quarter of the images gets one of the turns, for which `tell` gives four logits."""
    counts = [(images.shape[0] + i) // 4 for i in range(4)]
    turned = tf.concat(list(map(tf.image.rot90, tf.split(images, counts), _TURNS)), axis=0)
    return cross_entropy(tf.repeat(tf.eye(4), counts, axis=0), tell(turned))
