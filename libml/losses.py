"""The formulas that methods share. Inputs are (examples, classes); results are (examples,)."""

from __future__ import annotations

from libml.backend import tf


def cross_entropy(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """-sum(targets * log softmax(logits))."""
    return -tf.reduce_sum(targets * tf.nn.log_softmax(logits), axis=1)


def squared_error(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """The mean over classes of (targets - softmax(logits))^2."""
    return tf.reduce_mean(tf.square(targets - tf.nn.softmax(logits)), axis=1)


def guess(logits: tf.Tensor) -> tf.Tensor:
    """Class probabilities to use as a target, (examples, classes): no gradient flows back."""
    return tf.stop_gradient(tf.nn.softmax(logits))


def harden(probabilities: tf.Tensor) -> tf.Tensor:
    """The most probable class, one-hot, (examples, classes)."""
    return tf.one_hot(tf.argmax(probabilities, axis=1), probabilities.shape[1])
