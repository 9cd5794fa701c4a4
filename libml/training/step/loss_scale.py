"""The loss scale that float16 needs."""

from __future__ import annotations

from libml.backend.tensorflow import tf
from libml.backend.variables import Stateful

_FIRST_SCALE, _LARGEST_SCALE = 2.0**15, 2.0**24
_DOUBLING_STEPS = 2000


class LossScale(Stateful):
    """Keeps small gradients within float16's range. The other types have float32's range.

    The variable exists with every type, so that a run can resume on another kind of device.
    """

    def __init__(self, feature_type: str) -> None:
        self._needed = feature_type == "float16"
        self.factor = tf.Variable(_FIRST_SCALE, trainable=False)

    def gradients(
        self, tape: tf.GradientTape, loss: tf.Tensor, weights: dict[str, tf.Variable]
    ) -> dict[str, tf.Tensor]:
        """The gradients of the loss, computed at the scale and divided by it."""
        factor = tf.identity(self.factor) if self._needed else None
        found = tape.gradient(loss, weights, factor, unconnected_gradients="zero")
        return found if factor is None else {name: g / factor for name, g in found.items()}

    def checked(self, gradients: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """After an overflow, zeros and half the scale. Otherwise the scale grows a little."""
        if not self._needed:
            return gradients
        finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(g)) for g in gradients.values()])
        change = tf.where(finite, 2 ** (1 / _DOUBLING_STEPS), 0.5)
        self.factor.assign(tf.clip_by_value(self.factor * change, 1.0, _LARGEST_SCALE))
        return {name: tf.where(finite, gradient, 0.0) for name, gradient in gradients.items()}
