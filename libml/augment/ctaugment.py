"""CTAugment (Berthelot et al., ReMixMatch, 2020), which learns how strong each op may be.

Each parameter of an op is a level in [0, 1), cut into bins. A bin's rate follows how well the
network still classifies labelled images at that level, and training draws from the bins that do
nearly as well as the best.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from libml.augment import geometry, ops
from libml.augment.seating import Seating
from libml.backend.draws import Draws
from libml.backend.tensorflow import tf
from libml.backend.variables import Stateful

_BLACK, _CUTOUT_GREY = 0.0, 127.0
_MOST_PARAMETERS, _MOST_BINS = 2, 17


class Op(NamedTuple):
    """`apply` takes images, a level for each parameter, and draws for anything else."""

    apply: Callable[..., tf.Tensor]
    bins: tuple[int, ...] = (_MOST_BINS,)


def operations(translate: bool) -> dict[str, Op]:
    """The 19 ops. Without `translate`, translations are under half a pixel, and so do nothing."""

    def faded(op: Callable[[tf.Tensor], tf.Tensor]) -> Op:
        return Op(lambda x, level, _: ops.blend(x, op(x), level))

    def enhanced(op: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]) -> Op:
        return Op(lambda x, level, _: op(x, 0.1 + 1.9 * level))

    def warped(op: Callable[..., tf.Tensor], axis: int = 0) -> Op:
        return Op(
            lambda x, level, _: op(
                x, 0.3 * (2 * level - 1) * (x.shape[axis] if axis and translate else 1), _BLACK
            )
        )

    def cutout(x: tf.Tensor, level: tf.Tensor, draws: Draws) -> tf.Tensor:
        side = 1 + tf.cast(0.499 * min(x.shape[1:3]) * level, tf.int32)
        return geometry.cutout(x, draws, side, _CUTOUT_GREY)

    def rescale(x: tf.Tensor, level: tf.Tensor, method: tf.Tensor, _: Draws) -> tf.Tensor:
        return geometry.rescale(x, level / 4, tf.cast(5.99 * method, tf.int32))

    return {
        "identity": Op(lambda x, _: x, ()),
        "autocontrast": faded(ops.autocontrast),
        "equalize": faded(ops.equalize),
        "invert": faded(lambda x: 255 - x),
        "blur": faded(ops.blur),
        "smooth": faded(ops.smooth),
        "brightness": enhanced(ops.brightness),
        "color": enhanced(ops.color),
        "contrast": enhanced(ops.contrast),
        "sharpness": enhanced(ops.sharpness),
        "cutout": Op(cutout),
        "posterize": Op(lambda x, level, _: ops.posterize(x, 1 + tf.floor(7.999 * level)), (8,)),
        "solarize": Op(lambda x, level, _: ops.solarize(x, tf.floor(255.999 * level))),
        "rotate": Op(lambda x, level, _: geometry.rotate(x, tf.round(90 * level - 45), _BLACK)),
        "shear_x": warped(geometry.shear_x),
        "shear_y": warped(geometry.shear_y),
        "translate_x": warped(geometry.translate_x, axis=2),
        "translate_y": warped(geometry.translate_y, axis=1),
        "rescale": Op(rescale, (_MOST_BINS, len(geometry.FILTERS))),
    }


class Choices(NamedTuple):
    """What each image was given."""

    ops: tf.Tensor  # int32, (images, depth).
    levels: tf.Tensor  # float32, (images, depth, parameters).


class CTAugment(Stateful):
    """`rates` is (ops, parameters, bins). Places that an op does not have are never read."""

    def __init__(self, depth: int, threshold: float, decay: float, translate: bool) -> None:
        self._depth, self._threshold, self._decay = depth, threshold, decay
        self._ops = list(operations(translate).values())
        # A parameter that an op lacks gets one bin, so that all ops are drawn alike.
        self._bins = np.array([(*op.bins, 1, 1)[:_MOST_PARAMETERS] for op in self._ops], np.float32)
        self._exists = np.arange(_MOST_BINS) < self._bins[..., None]
        self.rates = tf.Variable(tf.ones(self._exists.shape), trainable=False)

    def __call__(
        self, images: tf.Tensor, draws: Draws, probe: bool = False
    ) -> tuple[tf.Tensor, Choices]:
        """Apply `depth` uniformly drawn ops to each image. A probe's levels ignore the rates."""
        weights = tf.cast(self._exists, tf.float32) if probe else self._weights()
        chosen, levels = [], []
        for number in range(self._depth):
            scope = draws.scope(f"op{number}")
            seating = Seating(scope, images.shape[0], len(self._ops))
            chosen.append(seating.group)
            levels.append(self._levels(weights, seating.group, scope))
            images = seating.apply([_bound(op, scope) for op in self._ops], images, levels[-1])
        return images, Choices(tf.stack(chosen, axis=1), tf.stack(levels, axis=1))

    def update(self, choices: Choices, scores: tf.Tensor) -> None:
        """rate <- decay * rate + (1 - decay) * score for each bin used, image after image."""
        bins = tf.cast(0.999 * choices.levels * tf.gather(self._bins, choices.ops), tf.int32)
        rows = choices.ops[..., None] * _MOST_PARAMETERS + tf.range(_MOST_PARAMETERS)
        hits = tf.one_hot(tf.reshape(rows * _MOST_BINS + bins, [-1]), self._exists.size)
        # In closed form: each score has decayed once for every later hit of its bin.
        later = tf.cumsum(hits, exclusive=True, reverse=True)
        scores = tf.repeat(scores, self._depth * _MOST_PARAMETERS)[:, None]
        gained = tf.reduce_sum(hits * scores * self._decay**later, axis=0)
        kept = tf.reshape(self.rates, [-1]) * self._decay ** tf.reduce_sum(hits, axis=0)
        self.rates.assign(tf.reshape(kept + (1 - self._decay) * gained, self.rates.shape))

    def share_in_use(self) -> tf.Tensor:
        """The share of all ops' bins that training draws from."""
        real = self._exists & (self._bins[..., None] > 1)
        return tf.reduce_sum(tf.sign(self._weights()) * real) / real.sum()

    def _weights(self) -> tf.Tensor:
        weights = tf.where(self._exists, self.rates + (1 - self._decay), 0.0)
        best = tf.reduce_max(weights, axis=-1, keepdims=True)
        return tf.where(weights >= self._threshold * best, weights, 0.0)

    def _levels(self, weights: tf.Tensor, chosen: tf.Tensor, draws: Draws) -> tf.Tensor:
        """A bin in proportion to the weights, and a level uniformly within it."""
        shape = [chosen.shape[0], _MOST_PARAMETERS]
        below = tf.gather(tf.cumsum(weights, axis=-1), chosen)
        point = draws.uniform("bin", shape)[..., None] * below[..., -1:]
        bins = tf.reduce_sum(tf.cast(below <= point, tf.float32), axis=-1)
        return (bins + draws.uniform("level", shape)) / tf.gather(self._bins, chosen)


def _bound(op: Op, draws: Draws) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    return lambda images, levels: op.apply(
        images, *tf.unstack(levels, axis=1)[: len(op.bins)], draws
    )
