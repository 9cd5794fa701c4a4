"""One step of training: what a method defines, what its loss may call, and the update."""

from __future__ import annotations

import abc
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from libml.augment import Augmenter, AugmentSettings
from libml.averages import AverageSettings, decay_at, move_toward
from libml.backend import tf
from libml.batches import Batch, Views
from libml.data.dataset import Dataset
from libml.draws import Draws
from libml.errors import UserError
from libml.length import LengthSettings
from libml.networks.classifier import ClassifierSettings, Pass
from libml.optimizers import Optimizer, OptimizerSettings
from libml.precision import LossScale
from libml.pseudo_labels import RecentGuesses
from libml.ramps import RampSettings
from libml.replica import Replica
from libml.settings import Range
from libml.state import Stateful, keep_off_the_host, variables_in
from libml.terms import Guesses, Terms, summarize

# The attributes that hold the network's weights, or those of an earlier call of `train`.
_REBUILT = ("classifier", "solver", "_trained")
_MOST_STATE = 2_000_000_000  # 8 GB, in memory and in every checkpoint.


@dataclass(frozen=True)
class Sizes:
    """The sizes that follow from the data and the network."""

    examples: int  # Training images, and so rows of a per-example table.
    pool: int  # Those that unlabelled batches are drawn from.
    classes: int
    image: tuple[int, ...]  # (height, width, channels).
    embedding: int
    run: int  # Labelled images that the schedules span.


class Learner(
    AugmentSettings,
    ClassifierSettings,
    LengthSettings,
    RampSettings,
    OptimizerSettings,
    AverageSettings,
    Stateful,
    abc.ABC,
):
    """Training"""

    seed: Annotated[int, "Seeds everything but the labelled split.", Range(0, 2**32 - 1)] = 0
    smoothing: Annotated[
        float, "Share of each true label spread over all classes.", Range(0, 1)
    ] = 0.0
    balance_classes: Annotated[bool, "Draw labelled images from all classes equally often."] = False

    _replica = Replica()

    # What a method defines.

    @property
    def views(self) -> Views:
        """The views that `loss` gets. A plain class attribute will do."""
        return Views()

    @abc.abstractmethod
    def loss(self, x: Batch, u: Batch) -> Terms:
        """The terms of the loss, from the labelled batch `x` and the unlabelled batch `u`."""

    def create_state(self) -> None:
        """Create variables as attributes. All are checkpointed, and the trainable ones trained."""

    def class_table(self) -> tf.Variable:
        """For `create_state`: zeros, with a row for each image and a column for each class."""
        shape = self.sizes.examples, self.sizes.classes
        if math.prod(shape) > _MOST_STATE:
            raise UserError(
                f"This method keeps a number for each of {shape[0]:,} images and {shape[1]:,} "
                f"classes, and the limit is {_MOST_STATE:,} in all. mean_teacher keeps none."
            )
        return tf.Variable(tf.zeros(shape), trainable=False)

    # What its loss may call, beside `sizes`, `seen` and `draws`.

    def forward(
        self,
        images: tf.Tensor | Sequence[tf.Tensor],
        *,
        update_stats: bool,
        noise: str = "",
        exact: bool = False,
    ) -> tf.Tensor:
        """Logits from one training pass; for a list of views, a list from one joint pass.

        The pass normalises with its own batch statistics, and moves the running ones if asked. It
        draws its own dropout and other noise, unless passes give that `noise` the same name. An
        `exact` pass is in float32 whatever `precision` is.
        """
        views = tf.nest.flatten(images)
        result = self._pass(tf.concat(views, axis=0), noise=noise, exact=exact)
        if update_stats:
            decay = self._decay(self.bn_momentum)
            move_toward(self.classifier.statistics, result.statistics, decay)
        logits = tf.split(result.logits, [view.shape[0] for view in views])
        return tf.nest.pack_sequence_as(images, logits)

    def embed(self, images: tf.Tensor) -> tf.Tensor:
        """What the last layer would get, before dropout, in a training pass. No statistics move."""
        return self._pass(images).embedding

    def teacher(self, images: tf.Tensor, *, training: bool = True) -> tf.Tensor:
        """Logits from the averaged weights, in training or inference mode. No statistics move."""
        if training:
            return self._pass(images, ema=True).logits
        return self._replica.run(partial(self.classifier, ema=True), images, draws=None).logits

    def targets(self, x: Batch) -> tf.Tensor:
        """The true labels, one-hot and smoothed, (examples, classes)."""
        classes = self.sizes.classes
        return (1 - self.smoothing) * tf.one_hot(x.labels, classes) + self.smoothing / classes

    def ramp(self) -> tf.Tensor:
        """Rises from 0 to 1 as the `warmup_*` settings say."""
        return self.ramp_at(self._progress(), self._ramp_end)

    # The step.

    def _build(self, data: Dataset) -> None:
        classes, pool = len(data.source.classes), len(data.unlabeled)
        self.classifier = self._new_classifier(data.shape, classes, self.seed)
        examples, embedding = len(data.source.train_labels), self.classifier.embedding_size
        self.sizes = Sizes(examples, pool, classes, data.shape, embedding, self.length(pool))
        self._ramp_end = self.ramp_end(self.sizes.run)
        self.create_state()
        keep_off_the_host(self)
        self.augmenter = Augmenter(self, self.views, data.name.name)
        own = {name: value for name, value in vars(self).items() if name not in _REBUILT}
        floats = {path: v for path, v in variables_in(own).items() if v.dtype.is_floating}
        trainable = {path: v for path, v in floats.items() if v.trainable}
        self._trained = self.classifier.weights | {f"method/{k}": v for k, v in trainable.items()}
        self.solver = Optimizer(self, self._trained)
        self.pseudo_labels = RecentGuesses()
        self.loss_scale = LossScale(self.feature_type())
        self.seen = tf.Variable(0, dtype=tf.int64, trainable=False)  # Labelled images so far.

    def _step(self, raw: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        def classify(images: tf.Tensor) -> tf.Tensor:
            return self.classifier(images, ema=True).logits

        draws, compiled = Draws(self.seed, self.seen // self.batch), self._replica.compiled
        x_views, u_views = compiled(lambda: self.augmenter(raw["x"], raw["u"], draws))()
        probed = compiled(
            lambda: self.augmenter.probe(raw["x"], raw["labels"], classify, draws.scope("probe"))
        )()
        x, u = Batch(x_views, raw["x_index"], raw["labels"]), Batch(u_views, raw["u_index"])
        return self._update(x, u, draws.scope("update")) | probed

    def _update(self, x: Batch, u: Batch, draws: Draws) -> dict[str, tf.Tensor]:
        """The loss, and a step down its gradient. Returns the scalars."""
        self.draws, self._passes = draws, itertools.count()
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(self._trained)
            terms = self.loss(x, u)
            scalars = summarize(terms | {"wd": self.solver.penalty()})
        for term in terms.values():
            if isinstance(term, Guesses):
                self.pseudo_labels.add(term, u.index)
        gradients = self.loss_scale.gradients(tape, scalars["losses/total"], self._trained)
        rate = self._replica.compiled(self._descend)(self._replica.mean(gradients))
        return scalars | {"monitors/lr": rate}

    def _descend(self, gradients: dict[str, tf.Tensor]) -> tf.Tensor:
        """Optimizer, average of the weights, counter: in that order. Returns the rate."""
        progress = self._progress()
        rate = self.solver.apply(self.loss_scale.checked(gradients), progress)
        decay = self._decay(self.early_or_late(progress, self.early_ema, self.ema))
        move_toward(self.classifier.ema, self.classifier.weights, decay)
        self.seen.assign_add(self.batch)
        return rate

    def _pass(
        self, images: tf.Tensor, ema: bool = False, noise: str = "", exact: bool = False
    ) -> Pass:
        draws = self.draws.scope(f"pass/{noise or next(self._passes)}")
        return self._replica.run(partial(self.classifier, ema=ema, exact=exact), images, draws)

    def _progress(self) -> tf.Tensor:
        return tf.minimum(tf.cast(self.seen, tf.float32) / self.sizes.run, 1.0)

    def _decay(self, decay: float | tf.Tensor) -> tf.Tensor:
        return decay_at(self.seen // self.batch, decay, self.correct_averages)
