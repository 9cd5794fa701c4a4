"""The formulas that methods share.

Targets, probabilities and logits have the shape (examples, classes). A loss returns one value for
each example, (examples,), so that a mask can weigh it. The examples take `tf` from `fewlabels`.
"""

from __future__ import annotations

from libml.backend.tensorflow import tf


def cross_entropy(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Return the loss -sum(`targets` * log softmax(`logits`)) of each example.

    Example:
        >>> cross_entropy(tf.constant([[1.0, 0.0]]), tf.zeros([1, 2])).numpy().round(2)
        array([0.69], dtype=float32)
    """
    return -tf.reduce_sum(targets * tf.nn.log_softmax(logits), axis=1)


def squared_error(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Return the mean over classes of (`targets` - softmax(`logits`))^2 for each example.

    Example:
        >>> squared_error(tf.constant([[1.0, 0.0]]), tf.zeros([1, 2])).numpy()
        array([0.25], dtype=float32)
    """
    return tf.reduce_mean(tf.square(targets - tf.nn.softmax(logits)), axis=1)


def entropy(logits: tf.Tensor) -> tf.Tensor:
    """Return the entropy of softmax(`logits`) for each example, with its gradient.

    Example:
        >>> entropy(tf.zeros([1, 2])).numpy().round(2)
        array([0.69], dtype=float32)
    """
    return cross_entropy(tf.nn.softmax(logits), logits)


def divergence(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Return KL(softmax(`first`) || softmax(`second`)) for each example of two sets of logits.

    Example:
        >>> divergence(tf.constant([[20.0, 0.0]]), tf.zeros([1, 2])).numpy().round(2)
        array([0.69], dtype=float32)
    """
    log_ratio = tf.nn.log_softmax(first) - tf.nn.log_softmax(second)
    return tf.reduce_sum(tf.nn.softmax(first) * log_ratio, axis=1)


def guess(logits: tf.Tensor) -> tf.Tensor:
    """Return softmax(`logits`) as a target: no gradient flows back through it.

    Example:
        >>> guess(tf.zeros([1, 2])).numpy()
        array([[0.5, 0.5]], dtype=float32)
    """
    return tf.stop_gradient(tf.nn.softmax(logits))


def harden(probabilities: tf.Tensor) -> tf.Tensor:
    """Return the likeliest class of the `probabilities`, one-hot.

    Example:
        >>> harden(tf.constant([[0.3, 0.7]])).numpy()
        array([[0., 1.]], dtype=float32)
    """
    return tf.one_hot(tf.argmax(probabilities, axis=1), probabilities.shape[1])


def sharpen(probabilities: tf.Tensor, temperature: float) -> tf.Tensor:
    """Return probabilities in proportion to `probabilities`^(1 / `temperature`).

    Example:
        >>> sharpen(tf.constant([[0.25, 0.75]]), 0.5).numpy().round(2)
        array([[0.1, 0.9]], dtype=float32)
    """
    if temperature == 1:
        return probabilities
    top = tf.reduce_max(probabilities, axis=1, keepdims=True)  # Keeps the powers from underflow.
    return normalize((probabilities / top) ** (1 / temperature))


def align(probabilities: tf.Tensor, wanted: tf.Tensor, predicted: tf.Tensor) -> tf.Tensor:
    """Return the `probabilities` after distribution alignment.

    Each class is scaled by its `wanted` share over its `predicted` one. Both are (classes,).

    Example:
        >>> shares = tf.constant([0.8, 0.2])
        >>> align(shares[None], tf.constant([0.5, 0.5]), shares).numpy().round(2)
        array([[0.5, 0.5]], dtype=float32)
    """
    return normalize(probabilities * (wanted + 1e-6) / (predicted + 1e-6))


def normalize(values: tf.Tensor) -> tf.Tensor:
    """Return the `values` scaled to sum to 1 on the last axis. Zeros stay zeros.

    Example:
        >>> normalize(tf.constant([1.0, 3.0])).numpy()
        array([0.25, 0.75], dtype=float32)
    """
    return tf.math.divide_no_nan(values, tf.reduce_sum(values, axis=-1, keepdims=True))


def track(average: tf.Variable, value: tf.Tensor, decay: float | tf.Tensor) -> tf.Tensor:
    """Set the variable `average` to `decay` * average + (1 - decay) * `value`, and return that.

    Example:
        >>> float(track(tf.Variable(0.0), tf.constant(1.0), 0.75))
        0.25
    """
    updated = tf.stop_gradient(decay * average + (1 - decay) * value)
    average.assign(updated)
    return updated
