"""Nesterov SGD and Adam, with their learning rate schedule and weight decay."""

from __future__ import annotations

import math
from typing import Annotated, Literal

from libml.backend import tf
from libml.settings import OnlyWith, Range, Settings
from libml.state import Stateful, Variables
from libml.terms import Loss

_SGD, _ADAM = OnlyWith("optimizer", ("sgd",)), OnlyWith("optimizer", ("adam",))


class OptimizerSettings(Settings):
    """Optimizer"""

    optimizer: Annotated[Literal["sgd", "adam"], "The update rule."] = "sgd"
    lr: Annotated[float, "Learning rate at the start.", Range(0)] = 0.03
    lr_schedule: Annotated[
        Literal["cosine", "constant"], "cosine is lr * cos(7 pi / 16 * share of the run done)."
    ] = "cosine"
    momentum: Annotated[float, "SGD's momentum.", Range(0, below=1), _SGD] = 0.9
    nesterov: Annotated[bool, "Use Nesterov's form of momentum.", _SGD] = True
    beta1: Annotated[float, "Decay of Adam's mean gradient.", Range(0, below=1), _ADAM] = 0.9
    beta2: Annotated[float, "Decay of Adam's mean square.", Range(0, below=1), _ADAM] = 0.999
    wd: Annotated[float, "Weight decay of convolution and dense kernels.", Range(0)] = 0.0005
    decoupled_wd: Annotated[
        bool, "Multiply kernels by 1 - wd * rate after each step, in place of an L2 loss."
    ] = False


class Optimizer(Stateful):
    """TensorFlow 1's update rules, which the published results used.

    Keras's SGD keeps the rate inside the velocity, and so parts from them under a schedule.
    """

    def __init__(self, settings: OptimizerSettings, weights: Variables) -> None:
        self._settings = settings
        self._weights = weights
        self._kernels = [weight for name, weight in weights.items() if name.endswith("kernel")]
        self.velocity = self._zeros()
        if settings.optimizer == "adam":
            self.square = self._zeros()
            self.updates = tf.Variable(0, dtype=tf.int64, trainable=False)

    def rate(self, progress: tf.Tensor) -> tf.Tensor:
        """The learning rate when that share of the run is done."""
        if self._settings.lr_schedule == "constant":
            return tf.constant(self._settings.lr)
        return self._settings.lr * tf.cos(7 * math.pi / 16 * progress)

    def penalty(self) -> Loss:
        """Half the sum of squares of the kernels, with its weight in the loss."""
        weight = 0.0 if self._settings.decoupled_wd else self._settings.wd
        return Loss(tf.add_n([tf.nn.l2_loss(kernel) for kernel in self._kernels]), weight)

    def apply(self, gradients: dict[str, tf.Tensor], rate: tf.Tensor) -> None:
        """Move the weights one step."""
        if self._settings.optimizer == "adam":
            self._adam(gradients, rate)
        else:
            self._sgd(gradients, rate)
        if self._settings.decoupled_wd:
            for kernel in self._kernels:
                kernel.assign(kernel * (1 - self._settings.wd * rate))

    def _sgd(self, gradients: dict[str, tf.Tensor], rate: tf.Tensor) -> None:
        for name, weight in self._weights.items():
            tf.raw_ops.ResourceApplyMomentum(
                var=weight.handle,
                accum=self.velocity[name].handle,
                lr=rate,
                grad=gradients[name],
                momentum=self._settings.momentum,
                use_nesterov=self._settings.nesterov,
            )

    def _adam(self, gradients: dict[str, tf.Tensor], rate: tf.Tensor) -> None:
        beta1, beta2 = self._settings.beta1, self._settings.beta2
        updates = tf.cast(self.updates.assign_add(1), tf.float32)
        beta1_power, beta2_power = beta1**updates, beta2**updates
        for name, weight in self._weights.items():
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=self.velocity[name].handle,
                v=self.square[name].handle,
                beta1_power=beta1_power,
                beta2_power=beta2_power,
                lr=rate,
                beta1=beta1,
                beta2=beta2,
                epsilon=1e-8,
                grad=gradients[name],
            )

    def _zeros(self) -> Variables:
        return {
            name: tf.Variable(tf.zeros_like(weight), trainable=False)
            for name, weight in self._weights.items()
        }
