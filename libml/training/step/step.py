"""One step of training: augment, compute the method's loss, and update the weights."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from libml.augment.augmenter import Augmenter
from libml.augment.views import Views
from libml.backend.draws import Draws
from libml.backend.tensorflow import tf
from libml.backend.variables import Variables, keep_off_the_host, variables_in
from libml.data.dataset import Dataset
from libml.networks.classifier import build_classifier
from libml.training.step.averages import decay_at, move_toward
from libml.training.step.batches import Batch
from libml.training.step.imbalance import correction
from libml.training.step.loss_scale import LossScale
from libml.training.step.method_state import MethodState
from libml.training.step.optimizers import Optimizer
from libml.training.step.passes import Passes
from libml.training.step.recent_guesses import RecentGuesses
from libml.training.step.replica import Replica
from libml.training.step.rotation import RotationTask
from libml.training.step.settings import StepSettings
from libml.training.step.sizes import Sizes
from libml.training.step.terms import Guesses, Loss, Terms, summarize
from libml.training.step.tracing import rehearse, tracing_explained


class Method(Protocol):
    """What a step needs of a method. `libml.Model` is the only kind."""

    @property
    def views(self) -> Views: ...

    def loss(self, x: Batch, u: Batch) -> Terms: ...


class Recording(NamedTuple):
    """A step's loss, and the tape that leads to its gradients."""

    x: Batch
    u: Batch
    terms: Terms
    scalars: dict[str, tf.Tensor]
    tape: tf.GradientTape


# Lets a method's loss use a step, and creates the method's state.
Attach = Callable[[Any, "Step"], None]


class Step:
    """Owns the parts that train a method, and all the variables. Calling it takes one step."""

    def __init__(
        self, method: Method, attach: Attach, settings: StepSettings, data: Dataset, eager: bool
    ) -> None:
        self.settings, self._method, self._views = settings, method, method.views
        self.batch_sizes = settings.batch_sizes(self._views)
        training, classes = settings.training, len(data.source.classes)
        self.classifier = build_classifier(settings.classifier, data.shape, classes, training.seed)
        run = settings.length.length(len(data.unlabeled))
        self.sizes = Sizes.of(data, self.classifier, run, bool(training.balance_classes))
        self._ramp_end = settings.ramp.ramp_end(run)
        self.seen = tf.Variable(0, dtype=tf.int64, trainable=False)  # Labelled images so far.
        self.replica = Replica()
        self.imbalance = correction(settings.imbalance, self.sizes, settings.length.batch)
        self.rotation_task = RotationTask(settings.rotation, self.sizes, training.seed)
        self._new_passes(self.replica, Draws(training.seed, 0))
        keep_off_the_host(self.classifier)
        attach(method, self)
        self._own = MethodState(method, [self.classifier, self.seen], lambda: self._rehearse(eager))
        form = self.classifier.form
        self.augmenter = Augmenter(settings.augment, self._views, data.name.name, form)
        self.trained = self.classifier.weights | self._own.trained | self.imbalance.trained()
        self.trained |= (head := self.rotation_task.head)
        decayed = {*self.classifier.decayed, *self._own.decayed, "imbalance/kernel", *head}
        optimizer = settings.optimizer.for_batch(settings.length.batch)
        self.solver = Optimizer(optimizer, self.trained, decayed, self.classifier.rates)
        self.pseudo_labels = RecentGuesses()
        self.loss_scale = LossScale(self.classifier.feature_type)

    def variables(self) -> Variables:
        """All that a checkpoint holds, by path."""
        parts = "classifier", "augmenter", "solver", "pseudo_labels", "loss_scale", "seen"
        found = variables_in({name: getattr(self, name) for name in (*parts, "imbalance")})
        found |= self.rotation_task.head
        return found | self._own.saved_beside(found)

    @property
    def draws(self) -> Draws:
        """The random numbers of the loss that is being traced."""
        return self.passes.draws

    def progress(self) -> tf.Tensor:
        """The share of the run that is done."""
        return tf.minimum(tf.cast(self.seen, tf.float32) / self.sizes.run, 1.0)

    def ramp(self) -> tf.Tensor:
        """The share of its weight that an unlabelled loss has now."""
        return self.settings.ramp.ramp_at(self.progress(), self._ramp_end)

    def move_statistics(self, statistics: dict[str, tf.Tensor]) -> None:
        """Fold a batch's statistics into the running ones."""
        decay = self._decay(self.settings.averages.bn_momentum)
        move_toward(self.classifier.statistics, statistics, decay)

    def __call__(self, raw: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """One step on examples from a `Feed`. Returns the scalars to log."""
        draws = self._draws()
        batches = self._batches(raw, draws)
        probed = self.replica.compiled(lambda: self._probe(raw, draws.scope("probe")))()
        return self.update(*batches, draws.scope("update")) | probed

    def recorded(self, raw: dict[str, tf.Tensor]) -> Recording:
        """The same step up to its loss, with no update. The loss may move the method's state."""
        draws = self._draws()
        return self._record(*self._batches(raw, draws), draws.scope("update"), persistent=True)

    def terms(self, x: Batch, u: Batch) -> Terms:
        """The method's, and those of the rotation task and the correction for uneven classes."""
        terms = self._uncorrected_terms(x, u)
        return terms | self.imbalance.terms(x, u, terms, self.passes, self.progress)

    def update(self, x: Batch, u: Batch, draws: Draws) -> dict[str, tf.Tensor]:
        """The loss, and a step down its gradient. Returns the scalars."""
        x, u, terms, scalars, tape = self._record(x, u, draws)
        for term in terms.values():
            if isinstance(term, Guesses):
                self.pseudo_labels.add(term, u.index)
        gradients = self.loss_scale.gradients(tape, scalars["losses/total"], self.trained)
        rate = self.replica.compiled(self._descend)(self.replica.mean(gradients))
        return scalars | {"monitors/lr": rate}

    def reads_views(self) -> bool:
        """Trace the loss without running it. Does it use a view other than by a pass?"""
        return any(view.consumers() for view in self._rehearse(eager=False))

    def _draws(self) -> Draws:
        return Draws(self.settings.training.seed, self._number())

    def _batches(self, raw: dict[str, tf.Tensor], draws: Draws) -> tuple[Batch, Batch]:
        pixels, replica = {key: raw[key] for key in self.augmenter.inputs}, self.replica
        if replica.augments_apart:
            whole = {key: raw[f"{key[0]}_index"].shape[0] for key in pixels}
            pixels = {key: replica.own_rows(rows, whole[key]) for key, rows in pixels.items()}
            draws = draws.scope(f"replica{replica.index}")
        x_views, u_views = replica.compiled(lambda: self.augmenter(pixels, draws))()
        return Batch(x_views, raw["x_index"], raw["labels"]), Batch(u_views, raw["u_index"])

    def _record(self, x: Batch, u: Batch, draws: Draws, persistent: bool = False) -> Recording:
        self._new_passes(self.replica, draws)
        if self.replica.augments_apart:
            x, u = map(self.passes.with_stand_ins, (x, u))
        with tf.GradientTape(persistent, watch_accessed_variables=False) as tape:
            tape.watch(self.trained)
            terms = self.terms(x, u)
            scalars = summarize(terms | {"wd": self.solver.penalty()} | self._regularizers())
        self._own.refuse_new_variables()
        return Recording(x, u, terms, scalars, tape)

    def _uncorrected_terms(self, x: Batch, u: Batch) -> Terms:
        with tracing_explained():
            return self._method.loss(x, u) | self.rotation_task.terms(x, u, self.passes)

    def _rehearse(self, eager: bool) -> list[tf.Tensor]:
        """Call the loss on blank views, and return those."""
        views: list[tf.Tensor] = []

        def blank(rows: int, count: int, labeled: bool) -> Batch:
            made = tuple(tf.zeros([rows, *self.sizes.image]) for _ in range(count))
            index = tf.zeros([rows], tf.int32)
            return self.passes.with_stand_ins(Batch(made, index, index if labeled else None))

        def loss() -> None:
            self._new_passes(Replica(), Draws(0, self._number()))
            counts = len(self._views.labeled), len(self._views.unlabeled)
            x, u = map(blank, self.batch_sizes, counts, (True, False))
            views.extend(x.views + u.views)
            summarize(self._uncorrected_terms(x, u))

        state = variables_in([self.classifier, self.imbalance, vars(self._method)])
        rehearse(loss, state.values(), eager)
        return views

    def _keras_weights(self) -> list[tf.keras.Variable]:
        layers = self.classifier.description.model, *self._own.layers
        return list({id(v): v for layer in layers for v in layer.trainable_weights}.values())

    def _regularizers(self) -> Terms:
        """What Keras's `fit` would add: those of a user's network, and of the method's layers."""
        weights, passes = self._keras_weights(), self.passes.penalties
        found = [tf.cast(v.regularizer(v.value), tf.float32) for v in weights if v.regularizer]
        found += [tf.add_n(passes) / len(passes)] if passes else []
        return {"regularizers": Loss(tf.add_n(found))} if found else {}

    def _new_passes(self, replica: Replica, draws: Draws) -> None:
        self.passes = Passes(self.classifier, replica, draws, self.imbalance.logits)

    def _probe(self, raw: dict[str, tf.Tensor], draws: Draws) -> dict[str, tf.Tensor]:
        def classify(images: tf.Tensor) -> tf.Tensor:
            return self.classifier(images, ema=True).logits

        return self.augmenter.probe(raw["x"], raw["labels"], classify, draws)

    def _descend(self, gradients: dict[str, tf.Tensor]) -> tf.Tensor:
        """Optimizer, averages of the weights, counter: in that order. Returns the rate."""
        progress, averages = self.progress(), self.settings.averages
        rate = self.solver.apply(self.loss_scale.checked(gradients), progress)
        for weight in self._keras_weights():
            if weight.constraint:
                weight.assign(weight.constraint(weight.value))
        wanted = self.settings.optimizer.early_or_late(progress, averages.early_ema, averages.ema)
        decay = self._decay(wanted)
        if averages.ema or averages.early_ema:
            move_toward(self.classifier.ema, self.classifier.weights, decay)
        else:
            self.classifier.restart_average()
        self._own.move_averages(decay)
        self.imbalance.move_averages(decay)
        self.seen.assign_add(self.settings.length.batch)
        return rate

    def _number(self) -> tf.Tensor:
        return self.seen // self.settings.length.batch

    def _decay(self, decay: float | tf.Tensor) -> tf.Tensor:
        return decay_at(self._number(), decay, self.settings.averages.correct_averages)
