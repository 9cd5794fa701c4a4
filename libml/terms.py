"""What a method's `loss` returns: named terms, each with one value per example."""

from __future__ import annotations

from dataclasses import dataclass

from libml.backend import tf


@dataclass(frozen=True)
class Loss:
    """`weight` times the mean of `values` is minimised. The mean is logged as `losses/<name>`."""

    values: tf.Tensor
    weight: float | tf.Tensor = 1.0


@dataclass(frozen=True)
class Monitor:
    """The mean of `values` is logged as `monitors/<name>`."""

    values: tf.Tensor


Terms = dict[str, Loss | Monitor]


def summarize(terms: Terms) -> dict[str, tf.Tensor]:
    """Each term's mean and weight under their TensorBoard tags, and the sum as `losses/total`."""
    scalars, weighted = {}, []
    for name, term in terms.items():
        mean = tf.reduce_mean(term.values)
        if isinstance(term, Loss):
            scalars[f"losses/{name}"] = mean
            scalars[f"weights/{name}"] = tf.cast(term.weight, tf.float32)
            weighted.append(term.weight * mean)
        else:
            scalars[f"monitors/{name}"] = mean
    return scalars | {"losses/total": tf.add_n(weighted)}
