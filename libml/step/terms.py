"""What a method's `loss` returns: named terms, each with one value per example."""

from __future__ import annotations

from dataclasses import dataclass

from libml.core.backend import tf


@dataclass(frozen=True)
class Loss:
    """`weight` times the mean of `values` is minimised. The mean is logged as `losses/<name>`."""

    values: tf.Tensor
    weight: float | tf.Tensor = 1.0


@dataclass(frozen=True)
class Monitor:
    """The mean of `values` is logged as `monitors/<name>`."""

    values: tf.Tensor


@dataclass(frozen=True)
class Guesses:
    """What the unlabelled images are taken for, (examples, classes), and how much each counts.

    They are only logged, as `pseudo_labels/...`. In a joined batch the last rows are read.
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
