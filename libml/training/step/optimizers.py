"""SGD with momentum, Muon and Adam, with their schedules and weight decay."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Annotated, Literal

from libml.backend.tensorflow import tf
from libml.backend.variables import Stateful, Variables
from libml.config.fields import OnlyWith, Range
from libml.config.settings import Settings
from libml.training.step.muon import muon_step
from libml.training.step.ramps import gaussian, linear
from libml.training.step.terms import Loss

_SGD, _ADAM = OnlyWith("optimizer", ("sgd",)), OnlyWith("optimizer", ("adam",))


class OptimizerSettings(Settings):
    """Optimizer"""

    optimizer: Annotated[Literal["sgd", "adam"], "The update rule."] = "sgd"
    lr: Annotated[float, "Learning rate, before its schedule and ramps.", Range(0)] = 0.03
    lr_batch: Annotated[
        int,
        "The --batch that --lr is for. The rate grows with the batch, unless this is 0.",
        Range(0),
    ] = 0
    lr_schedule: Annotated[
        Literal["cosine", "constant", "linear", "exponential", "step"],
        "cosine is lr * cos(7 pi / 16 * share of the run done).",
    ] = "cosine"
    lr_end: Annotated[
        float,
        "Where the linear and exponential schedules end.",
        Range(0),
        OnlyWith("lr_schedule", ("linear", "exponential")),
    ] = 0.02
    lr_stages: Annotated[
        int,
        "Equal parts of the run, each at a tenth of the rate before.",
        Range(1),
        OnlyWith("lr_schedule", ("step",)),
    ] = 3
    lr_warmup: Annotated[
        float, "First share of the run, in which the rate rises linearly from 0.", Range(0, 1)
    ] = 0.0
    lr_rampup: Annotated[
        float, "First share of the run, with the rate scaled by exp(-5 (1 - t)^2).", Range(0, 1)
    ] = 0.0
    lr_rampdown: Annotated[
        float, "Last share of the run, with the rate scaled by exp(-12.5 t^2).", Range(0, 1)
    ] = 0.0
    momentum: Annotated[float, "SGD's momentum.", Range(0, below=1), _SGD] = 0.9
    momentum_rampup: Annotated[
        float, "Share of the run over which momentum moves to its value.", Range(0, 1), _SGD
    ] = 0.0
    momentum_start: Annotated[
        float, "Where it moves from.", Range(0, below=1), _SGD, OnlyWith("momentum_rampup")
    ] = 0.5
    dampening: Annotated[bool, "Scale gradients by 1 - momentum.", _SGD] = False
    nesterov: Annotated[bool, "Use Nesterov's form of momentum.", _SGD] = True
    muon: Annotated[
        bool, "Move convolution kernels by Muon, which keeps their size fixed.", _SGD
    ] = False
    beta1: Annotated[float, "Decay of Adam's mean gradient.", Range(0, below=1), _ADAM] = 0.9
    beta1_end: Annotated[
        float, "Where --lr_rampdown takes it.", Range(0, below=1), _ADAM, OnlyWith("lr_rampdown")
    ] = 0.5
    beta2: Annotated[float, "Decay of Adam's mean square.", Range(0, below=1), _ADAM] = 0.999
    early_beta2: Annotated[
        float,
        "The same during --lr_rampup; 0 keeps --beta2.",
        Range(0, below=1),
        _ADAM,
        OnlyWith("lr_rampup"),
    ] = 0.0
    adam_epsilon: Annotated[float, "Added to Adam's root mean square.", Range(1e-30), _ADAM] = 1e-8
    clip_norm: Annotated[
        float, "Shorten the whole gradient to this length if it is longer; 0 never does.", Range(0)
    ] = 0.0
    wd: Annotated[float, "Weight decay of convolution and dense kernels.", Range(0)] = 0.0005
    decoupled_wd: Annotated[
        bool, "Multiply kernels by 1 - wd * rate after each step, in place of an L2 loss."
    ] = False

    def uses_muon(self) -> bool:
        """Muon takes the place of SGD, for convolutions."""
        return self.muon and self.optimizer == "sgd"

    def for_batch(self, batch: int) -> OptimizerSettings:
        """With the rates for that many labelled images a step (Goyal et al., 2017)."""
        scale = batch / (self.lr_batch or batch)
        return self.of(vars(self) | {"lr": self.lr * scale, "lr_end": self.lr_end * scale})

    def rate_at(self, progress: tf.Tensor) -> tf.Tensor:
        """The learning rate when that share of the run is done."""
        schedules = {
            "cosine": lambda: self.lr * tf.cos(7 * math.pi / 16 * progress),
            "constant": lambda: tf.constant(self.lr),
            "linear": lambda: self.lr + (self.lr_end - self.lr) * progress,
            "exponential": lambda: self.lr ** (1 - progress) * self.lr_end**progress,
            "step": lambda: self.lr * 0.1 ** tf.floor(progress * self.lr_stages),
        }
        up = gaussian(linear(progress, 0, self.lr_rampup))
        up = up * linear(progress, 0, self.lr_warmup) if self.lr_warmup else up
        return schedules[self.lr_schedule]() * up * self._down(progress)

    def momentum_at(self, progress: tf.Tensor) -> tf.Tensor:
        """SGD's momentum, or Adam's beta1."""
        if self.optimizer == "adam":
            return self.beta1 + (self.beta1_end - self.beta1) * (1 - self._down(progress))
        to_go = 1 - linear(progress, 0, self.momentum_rampup)
        return self.momentum + (self.momentum_start - self.momentum) * to_go

    def early_or_late(self, progress: tf.Tensor, early: float, late: float) -> tf.Tensor:
        """`early` during the rate's ramp-up, unless it is 0; `late` from then on."""
        return tf.where(progress < self.lr_rampup, early or late, late)

    def _down(self, progress: tf.Tensor) -> tf.Tensor:
        done = linear(progress, 1 - self.lr_rampdown, 1) if self.lr_rampdown else 0.0
        return tf.exp(-12.5 * done**2)


class Optimizer(Stateful):
    """TensorFlow 1's update rules, which the published results used.

    Keras's SGD keeps the rate inside the velocity, and so parts from them under a schedule.
    """

    not_saved = ("_weights", "_decayed")

    def __init__(
        self,
        settings: OptimizerSettings,
        weights: Variables,
        decayed: Collection[str] = (),
        rates: Mapping[str, float] | None = None,
    ) -> None:
        """`decayed` names the weights that decay. `rates` has factors on some weights' rates."""
        self._settings = settings
        self._weights = weights
        self._decayed = {name: weight for name, weight in weights.items() if name in decayed}
        self._rates = rates or {}
        self.velocity = self._zeros()
        if settings.optimizer == "adam":
            self.square = self._zeros()
            self.updates = tf.Variable(0, dtype=tf.int64, trainable=False)

    def penalty(self) -> Loss:
        """Half the sum of squares of the weights that decay, with its weight in the loss."""
        weight = 0.0 if self._settings.decoupled_wd else self._settings.wd
        squares = tf.add_n([tf.nn.l2_loss(v) for v in self._decayed.values()] or [tf.constant(0.0)])
        return Loss(squares if weight else tf.stop_gradient(squares), weight)

    def apply(self, gradients: dict[str, tf.Tensor], progress: tf.Tensor) -> tf.Tensor:
        """Move the weights one step, with that share of the run done. Returns the rate."""
        settings = self._settings
        if settings.clip_norm:
            clipped, _ = tf.clip_by_global_norm(list(gradients.values()), settings.clip_norm)
            gradients = dict(zip(gradients, clipped, strict=True))
        rate, momentum = settings.rate_at(progress), settings.momentum_at(progress)
        if settings.optimizer == "adam":
            beta2 = settings.early_or_late(progress, settings.early_beta2, settings.beta2)
            self._adam(gradients, rate, momentum, beta2)
        else:
            self._sgd(gradients, rate, momentum)
        if settings.decoupled_wd:
            for name, weight in self._decayed.items():
                weight.assign(weight * (1 - settings.wd * self._own_rate(name, rate)))
        return rate

    def _own_rate(self, name: str, rate: tf.Tensor) -> tf.Tensor:
        return rate * self._rates[name] if name in self._rates else rate

    def _sgd(self, gradients: dict[str, tf.Tensor], rate: tf.Tensor, momentum: tf.Tensor) -> None:
        if self._settings.dampening:
            gradients = {name: (1 - momentum) * gradient for name, gradient in gradients.items()}
        nesterov = self._settings.nesterov
        for name, weight in self._weights.items():
            velocity, own_rate = self.velocity[name], self._own_rate(name, rate)
            if self._settings.muon and len(weight.shape) == 4:
                muon_step(weight, velocity, gradients[name], own_rate, momentum, nesterov)
                continue
            tf.raw_ops.ResourceApplyMomentum(
                var=weight.handle,
                accum=velocity.handle,
                lr=own_rate,
                grad=gradients[name],
                momentum=momentum,
                use_nesterov=nesterov,
            )

    def _adam(
        self, gradients: dict[str, tf.Tensor], rate: tf.Tensor, beta1: tf.Tensor, beta2: tf.Tensor
    ) -> None:
        updates = tf.cast(self.updates.assign_add(1), tf.float32)
        beta1_power, beta2_power = beta1**updates, beta2**updates
        for name, weight in self._weights.items():
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=self.velocity[name].handle,
                v=self.square[name].handle,
                beta1_power=beta1_power,
                beta2_power=beta2_power,
                lr=self._own_rate(name, rate),
                beta1=beta1,
                beta2=beta2,
                epsilon=self._settings.adam_epsilon,
                grad=gradients[name],
            )

    def _zeros(self) -> Variables:
        return {
            name: tf.Variable(tf.zeros_like(weight), trainable=False)
            for name, weight in self._weights.items()
        }
