"""Muon (Jordan et al., 2024) for a convolution's kernel, with the fixed norm of airbench."""

from __future__ import annotations

from libml.backend.tensorflow import tf

_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 3


def muon_step(
    kernel: tf.Variable,
    velocity: tf.Variable,
    gradient: tf.Tensor,
    rate: tf.Tensor,
    momentum: tf.Tensor,
    nesterov: bool,
) -> None:
    """SGD's step, made equally long in all directions. A filter's length stays near 1."""
    step = velocity.assign(momentum * velocity + gradient)
    step = gradient + momentum * step if nesterov else step
    filters = kernel.shape[-1]
    moved = kernel - rate * tf.reshape(_orthogonal(tf.reshape(step, [-1, filters])), kernel.shape)
    kernel.assign(filters**0.5 * tf.math.l2_normalize(moved))


def _orthogonal(matrix: tf.Tensor) -> tf.Tensor:
    """Newton-Schulz iterations, which move the singular values toward 1."""
    (a, b, c), x = _QUINTIC, tf.math.l2_normalize(matrix, epsilon=1e-30)
    for _ in range(_ITERATIONS):
        gram = tf.matmul(x, x, transpose_a=True)
        x = a * x + x @ (b * gram + c * gram @ gram)
    return x
