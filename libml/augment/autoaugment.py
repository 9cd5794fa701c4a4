"""AutoAugment (Cubuk et al., 2019): each image gets one of a table's pairs of operations.

autoaugment.csv has the tables that their search found, as the original has them. See NOTICE.
"""

from __future__ import annotations

import csv
import functools
from pathlib import Path
from typing import NamedTuple

from libml.augment import geometry, ops, randaugment
from libml.augment.seating import Seating
from libml.backend.draws import Draws
from libml.backend.tensorflow import tf


class Operation(NamedTuple):
    """Half of a sub-policy."""

    name: str
    probability: float
    magnitude: float


@functools.cache
def sub_policies(table: str) -> list[tuple[Operation, ...]]:
    """Those of "cifar10" or "svhn"."""
    rows = csv.reader(Path(__file__).with_suffix(".csv").read_text(encoding="utf-8").splitlines())
    return [
        tuple(Operation(row[n], float(row[n + 1]), float(row[n + 2])) for n in (1, 4))
        for row in rows
        if row[0] == table
    ]


def auto_augment(images: tf.Tensor, draws: Draws, table: str) -> tf.Tensor:
    """A uniformly drawn sub-policy for each image."""
    count, policies = images.shape[0], sub_policies(table)
    seating = Seating(draws, count, groups=len(policies))
    for number, column in enumerate(zip(*policies, strict=True)):
        names, probabilities, magnitudes = zip(*column, strict=True)
        own = draws.scope(f"op{number}")
        known, magnitude = _ops(own), tf.gather(magnitudes, seating.group)
        sign = randaugment.signs(own, count)
        changed = seating.apply([known[name] for name in names], images, magnitude, sign)
        chosen = own.uniform("chance", [count]) < tf.gather(probabilities, seating.group)
        images = tf.where(ops.per_image(chosen), changed, images)
    return images


def _ops(draws: Draws) -> dict[str, randaugment.Op]:
    def cutout(images: tf.Tensor, magnitude: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
        side = tf.cast(magnitude, tf.int32) * 2 * min(images.shape[1:3]) // 32
        return geometry.cutout(images, draws, side, geometry.GREY)

    return randaugment.OPS | {"invert": lambda x, m, sign: 255 - x, "cutout": cutout}
