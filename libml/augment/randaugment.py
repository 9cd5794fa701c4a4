"""RandAugment (Cubuk et al., 2020), with the operations and strengths that FixMatch uses."""

from __future__ import annotations

from collections.abc import Callable

from libml.augment import geometry, ops
from libml.augment.seating import Seating
from libml.backend.draws import Draws
from libml.backend.tensorflow import tf

# From images, whole magnitudes and random signs, to images.
Op = Callable[["tf.Tensor", "tf.Tensor", "tf.Tensor"], "tf.Tensor"]

OPS: dict[str, Op] = {
    "identity": lambda x, m, sign: x,
    "autocontrast": lambda x, m, sign: ops.autocontrast(x),
    "equalize": lambda x, m, sign: ops.equalize(x),
    "brightness": lambda x, m, sign: ops.brightness(x, 0.1 + 0.18 * m),
    "color": lambda x, m, sign: ops.color(x, 0.1 + 0.18 * m),
    "contrast": lambda x, m, sign: ops.contrast(x, 0.1 + 0.18 * m),
    "sharpness": lambda x, m, sign: ops.sharpness(x, 0.1 + 0.18 * m),
    "posterize": lambda x, m, sign: ops.posterize(x, tf.maximum(4 - _tenths(4 * m), 1)),
    "solarize": lambda x, m, sign: ops.solarize(x, 256 - _tenths(256 * m)),
    "rotate": lambda x, m, sign: geometry.rotate(x, sign * 3 * m),
    "shear_x": lambda x, m, sign: geometry.shear_x(x, sign * 0.03 * m),
    "shear_y": lambda x, m, sign: geometry.shear_y(x, sign * 0.03 * m),
    "translate_x": lambda x, m, sign: geometry.translate_x(x, sign * m * (x.shape[2] / 32)),
    "translate_y": lambda x, m, sign: geometry.translate_y(x, sign * m * (x.shape[1] / 32)),
}


def random_op(
    images: tf.Tensor, draws: Draws, magnitudes: tuple[int, int], skip_half: bool
) -> tf.Tensor:
    """Give each image one uniformly drawn op, or with `skip_half` none half of the time."""
    count = images.shape[0]
    seating = Seating(draws, count, groups=len(OPS) * (2 if skip_half else 1))
    magnitude = tf.cast(draws.integers("magnitude", [count], *magnitudes), tf.float32)
    return seating.apply(list(OPS.values()), images, magnitude, signs(draws, count))


def signs(draws: Draws, count: int) -> tf.Tensor:
    """1 or -1, equally often."""
    return tf.cast(2 * draws.integers("sign", [count], 0, 1) - 1, tf.float32)


def _tenths(whole: tf.Tensor) -> tf.Tensor:
    """floor(whole / 10), safe from the rounding of the division."""
    return tf.floor((whole + 0.5) / 10)
