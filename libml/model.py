"""The base model: everything about training that is not a method's own loss."""

from __future__ import annotations

import abc
import itertools
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, ClassVar

from libml.augment import AugmentSettings
from libml.averages import AverageSettings, decay_at, move_toward
from libml.backend import tf
from libml.batches import Batch, Views
from libml.blocks import CompiledBlock, DeviceSettings
from libml.checkpoints import Checkpoint
from libml.console import headed
from libml.data import DataSettings
from libml.data.dataset import Dataset
from libml.data.feed import Feed
from libml.draws import Draws
from libml.errors import UserError
from libml.evaluation import Evaluator
from libml.files import digest
from libml.loop import Loop, LoopSettings
from libml.networks import NetworkSettings, build_network
from libml.networks.classifier import Classifier, Pass
from libml.optimizers import Optimizer, OptimizerSettings
from libml.run_folder import Experiment, FolderSettings, RunFolder
from libml.settings import Range, as_flags
from libml.state import Stateful
from libml.terms import Terms, summarize


class Model(
    DataSettings,
    AugmentSettings,
    NetworkSettings,
    LoopSettings,
    OptimizerSettings,
    AverageSettings,
    FolderSettings,
    DeviceSettings,
    Stateful,
    abc.ABC,
):
    """Training"""

    seed: Annotated[int, "Seeds everything but the labelled split.", Range(0, 2**32 - 1)] = 0
    uratio: Annotated[int, "Unlabelled images per labelled one in a step.", Range(1)] = 1
    warmup_pos: Annotated[
        float, "Share of the run over which the unlabelled loss rises to its weight.", Range(0)
    ] = 0.4
    smoothing: Annotated[
        float, "Share of each true label spread over all classes.", Range(0, 1)
    ] = 0.0

    views: ClassVar[Views] = Views()

    # What a method defines.

    @abc.abstractmethod
    def loss(self, x: Batch, u: Batch) -> Terms:
        """The terms of the loss, from the labelled batch `x` and the unlabelled batch `u`."""

    def create_state(self, examples: int, classes: int) -> None:
        """Create the method's variables as attributes. They are checkpointed with the weights."""

    def check(self) -> None:
        """Raise UserError for settings that do not go together."""

    # What its loss may call.

    def forward(self, images: tf.Tensor | Sequence[tf.Tensor], *, update_stats: bool) -> tf.Tensor:
        """Logits from one training pass; for a list of views, a list from one joint pass.

        The pass normalises with its own batch statistics, and moves the running ones if asked.
        """
        views = tf.nest.flatten(images)
        result = self._pass(tf.concat(views, axis=0), ema=False)
        if update_stats:
            decay = self._decay(self.bn_momentum)
            move_toward(self.classifier.statistics, result.statistics, decay)
        logits = tf.split(result.logits, [view.shape[0] for view in views])
        return tf.nest.pack_sequence_as(images, logits)

    def teacher(self, images: tf.Tensor) -> tf.Tensor:
        """Logits from a training pass with the averaged weights. No statistics move."""
        return self._pass(images, ema=True).logits

    def targets(self, x: Batch) -> tf.Tensor:
        """The true labels, one-hot and smoothed, (examples, classes)."""
        one_hot = tf.one_hot(x.labels, self._classes)
        return (1 - self.smoothing) * one_hot + self.smoothing / self._classes

    def ramp(self) -> tf.Tensor | float:
        """Rises from 0 to 1 over the first `warmup_pos` of the run."""
        return tf.minimum(self._progress() / self.warmup_pos, 1.0) if self.warmup_pos else 1.0

    # What users call.

    def train(self) -> dict[str, float]:
        """Train, or resume, to the end. Returns last01, last10, last20 and last50 in percent."""
        data = self._load()
        experiment = self._experiment(data)
        headed("Method", shlex.join([experiment.method, *as_flags(experiment.flags)]))
        headed("Data", data.describe(bool(self.views.unlabeled)))
        folder = RunFolder(self, experiment)
        folder.record(self.device())
        self._build(data)
        unlabeled = self.batch * self.uratio if self.views.unlabeled else 0
        self._introduce(unlabeled)
        if folder.resume(self.state()):
            headed("Resumed", f"{int(self.seen) // 1024} of {self.train_kimg} kimg were done")
        if self.seen < experiment.images:
            feed, xla = Feed(data, self.batch, unlabeled, self.seed), self.uses_xla()
            block = CompiledBlock(self._step, feed.block(0, 1), xla)
            evaluate = Evaluator(self.classifier, data, xla)
            Loop(self, feed, block, evaluate, self.seen, self.state(), folder).run()
        summary = folder.summary()
        headed("Result", f"{summary['last01']:.2f}% test accuracy at the end")
        headed("Folder", str(folder.path))
        return summary

    def evaluate(self, checkpoint: str) -> dict[str, float]:
        """The accuracies of a checkpoint, or of a run folder's newest, by TensorBoard tag."""
        saved = Checkpoint.find(checkpoint)
        data = self.load_data()
        headed("Data", data.describe(semi_supervised=False))
        if (saved.classes, saved.shape) != (data.source.classes, data.shape):
            raise UserError(f"{saved.path} was trained on other classes or another image size.")
        self._build(data)
        saved.restore({k: v for k, v in self.state().items() if k.startswith("classifier/")})
        return Evaluator(self.classifier, data, self.uses_xla())()

    # The step.

    def _build(self, data: Dataset) -> None:
        self._classes = len(data.source.classes)
        channels = data.shape[-1]
        mean, std = data.channel_statistics() if self.whiten else ([0] * channels, [1] * channels)
        network = build_network(self, data.shape, self._classes, self.seed)
        self.classifier = Classifier(network, mean, std)
        self.solver = Optimizer(self, self.classifier.weights)
        self.seen = tf.Variable(0, dtype=tf.int64, trainable=False)  # Labelled images so far.
        self.create_state(len(data.source.train_labels), self._classes)

    def _step(self, raw: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        draws = Draws(self.seed, self.seen // self.batch)

        def augment(name: str, tokens: tuple[int, ...]) -> tuple[tf.Tensor, ...]:
            return tuple(
                self._policies[token](raw[name], draws.scope(f"{name}{view}"))
                for view, token in enumerate(tokens)
            )

        x = Batch(augment("x", self.views.labeled), raw["x_index"], raw["labels"])
        u = Batch(augment("u", self.views.unlabeled), raw["u_index"])
        return self._update(x, u, draws)

    def _update(self, x: Batch, u: Batch, draws: Draws) -> dict[str, tf.Tensor]:
        """Loss, optimizer, average of the weights, counter: in that order. Returns the scalars."""
        self._pass_draws = (draws.scope(f"pass{number}") for number in itertools.count())
        weights = self.classifier.weights
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(weights)
            scalars = summarize(self.loss(x, u) | {"wd": self.solver.penalty()})
        rate = self.solver.rate(self._progress())
        self.solver.apply(tape.gradient(scalars["losses/total"], weights), rate)
        move_toward(self.classifier.ema, weights, self._decay(self.ema))
        self.seen.assign_add(self.batch)
        return scalars | {"monitors/lr": rate}

    def _pass(self, images: tf.Tensor, ema: bool) -> Pass:
        return self.classifier(images, ema=ema, draws=next(self._pass_draws))

    def _progress(self) -> tf.Tensor:
        return tf.minimum(tf.cast(self.seen, tf.float32) / (self.train_kimg * 1024), 1.0)

    def _decay(self, decay: float) -> tf.Tensor:
        return decay_at(self.seen // self.batch, decay, self.correct_averages)

    # The run.

    def _load(self) -> Dataset:
        self.check()
        self.check_augment(self.views)
        data = self.load_data()
        self._policies = self.policies(data.name.name)
        return data

    def _experiment(self, data: Dataset) -> Experiment:
        preset = {"preset": self.preset} if self.preset else {}
        return Experiment(
            method=_script_name(type(self)),
            dataset=str(data.name),
            data=data.source.digest,
            classes=data.source.classes,
            shape=data.shape,
            split=digest([data.labeled.tolist(), data.valid.tolist()]),
            changed=self.changed(),
            flags=preset | self.changed(self.preset),
            images=self.steps(self.train_kimg) * self.batch,
        )

    def _introduce(self, unlabeled: int) -> None:
        size = sum(weight.shape.num_elements() for weight in self.classifier.weights.values())
        headed("Network", f"{self.arch}, {size:,} parameters, on {self.device()}")
        headed(
            "Schedule",
            f"{self.steps(self.train_kimg):,} steps of {self.batch} labelled"
            + (f" and {unlabeled} unlabelled" if unlabeled else "")
            + f" images; {self.optimizer}, {self.lr_schedule} rate from {self.lr}; {self.augment}",
        )


def _script_name(method: type) -> str:
    """pi_model for PiModel in pi_model.py; the class's own name if its file is named otherwise."""
    stem = Path(getattr(sys.modules[method.__module__], "__file__", "")).stem
    return stem if stem.replace("_", "") == method.__name__.lower() else method.__name__
