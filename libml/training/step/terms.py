"""What a method's `loss` returns: named terms, each with one value per example."""

from __future__ import annotations

import traceback
from dataclasses import dataclass

import numpy as np

from libml.backend.tensorflow import tf
from libml.utils.errors import UserError
from libml.utils.tracebacks import users_line


@dataclass(frozen=True)
class Loss:
    """A term of a loss. Its weighted mean is minimised, and its mean logged as `losses/NAME`.

    Args:
        values: One for each example.
        weight: A number, or a scalar tensor such as `self.ramp()`.

    Raises:
        UserError: If the values are N by N, as broadcasting makes them, or the weight is no scalar.

    Example:
        >>> terms = {"xe": Loss(tf.constant([0.5, 1.5]), weight=2.0)}
    """

    values: tf.Tensor
    weight: float | tf.Tensor = 1.0

    def __post_init__(self) -> None:
        sides = _sides(self.values)
        if len(sides) == 2 and sides[0] == sides[1]:
            problem = (
                f"Loss got {sides[0]} by {sides[1]} values, where it needs one for each example. "
                "A shape of (N, 1) times one of (N,) gives that, and pairs each mask with every "
                "example's loss. If the square is meant, take its mean over axis 1"
            )
        elif _sides(self.weight):
            problem = "The weight of a Loss must be a scalar. Multiply the values by a mask instead"
        else:
            return
        raise UserError(f"{problem}.{users_line(traceback.walk_stack(None))}")


def _sides(values: tf.Tensor) -> list[int]:
    """The shape without its ones. Sizes that a traced step does not know are left out too."""
    shape = values.shape if tf.is_tensor(values) else tf.TensorShape(np.shape(values))
    return [side for side in shape if side and side > 1] if shape.rank else []


@dataclass(frozen=True)
class Monitor:
    """A term that is only logged, as `monitors/NAME`.

    Args:
        values: One for each example. Their mean is logged.

    Example:
        >>> terms = {"mask": Monitor(tf.constant([1.0, 0.0]))}
    """

    values: tf.Tensor


@dataclass(frozen=True)
class Guesses:
    """The pseudo-labels of the unlabelled batch. They are only logged, as `pseudo_labels/...`.

    Args:
        probabilities: (examples, classes). In a joined batch, the last rows are read.
        weights: How much each example counts, from 0 to 1. By default all count fully.

    Example:
        >>> terms = {"guesses": Guesses(tf.constant([[0.9, 0.1]]), weights=tf.constant([1.0]))}
    """

    probabilities: tf.Tensor
    weights: tf.Tensor | None = None


Terms = dict[str, Loss | Monitor | Guesses]


def summarize(terms: Terms) -> dict[str, tf.Tensor]:
    """Each term's mean and weight under their TensorBoard tags, and the sum as `losses/total`."""
    scalars, weighted = {}, []
    for name, term in terms.items():
        if isinstance(term, Guesses):
            continue
        mean = tf.reduce_mean(term.values)
        if isinstance(term, Loss):
            scalars[f"losses/{name}"] = mean
            scalars[f"weights/{name}"] = tf.cast(term.weight, tf.float32)
            weighted.append(term.weight * mean)
        else:
            scalars[f"monitors/{name}"] = mean
    return scalars | {"losses/total": tf.add_n(weighted)}
