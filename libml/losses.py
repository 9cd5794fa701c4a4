"""The formulas that methods share. Inputs are (examples, classes); results are (examples,)."""

from __future__ import annotations

from libml.core.backend import tf


def cross_entropy(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """-sum(targets * log softmax(logits))."""
    return -tf.reduce_sum(targets * tf.nn.log_softmax(logits), axis=1)


def squared_error(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """The mean over classes of (targets - softmax(logits))^2."""
    return tf.reduce_mean(tf.square(targets - tf.nn.softmax(logits)), axis=1)


def entropy(logits: tf.Tensor) -> tf.Tensor:
    """The entropy of softmax(logits), with gradient."""
    return cross_entropy(tf.nn.softmax(logits), logits)


def divergence(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """KL(softmax(first) || softmax(second)), of two sets of logits."""
    log_ratio = tf.nn.log_softmax(first) - tf.nn.log_softmax(second)
    return tf.reduce_sum(tf.nn.softmax(first) * log_ratio, axis=1)


def guess(logits: tf.Tensor) -> tf.Tensor:
    """Class probabilities to use as a target, (examples, classes): no gradient flows back."""
    return tf.stop_gradient(tf.nn.softmax(logits))


def harden(probabilities: tf.Tensor) -> tf.Tensor:
    """The most probable class, one-hot, (examples, classes)."""
    return tf.one_hot(tf.argmax(probabilities, axis=1), probabilities.shape[1])


def sharpen(probabilities: tf.Tensor, temperature: float) -> tf.Tensor:
    """In proportion to probabilities^(1 / temperature), (examples, classes)."""
    if temperature == 1:
        return probabilities
    top = tf.reduce_max(probabilities, axis=1, keepdims=True)  # Keeps the powers from underflow.
    return normalize((probabilities / top) ** (1 / temperature))


def align(probabilities: tf.Tensor, wanted: tf.Tensor, predicted: tf.Tensor) -> tf.Tensor:
    """Distribution alignment: scale each class by its wanted over its predicted share."""
    return normalize(probabilities * (wanted + 1e-6) / (predicted + 1e-6))


def normalize(values: tf.Tensor) -> tf.Tensor:
    """Scaled to sum to 1 on the last axis. Zeros stay zeros."""
    return tf.math.divide_no_nan(values, tf.reduce_sum(values, axis=-1, keepdims=True))


def track(average: tf.Variable, value: tf.Tensor, decay: float | tf.Tensor) -> tf.Tensor:
    """Move a running average toward the value, and return where it then stands."""
    updated = tf.stop_gradient(decay * average + (1 - decay) * value)
    average.assign(updated)
    return updated
