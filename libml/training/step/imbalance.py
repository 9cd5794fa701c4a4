"""`--imbalance`: corrections for classes of very different sizes, which work with any method.

Each leaves the network's own last layer predicting as if the classes were equally common, and
hands the method other logits. So evaluation, `predict` and the exports need to know nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np

from libml.backend.tensorflow import tf
from libml.backend.variables import Stateful, Variables
from libml.config.fields import OnlyWith, Range
from libml.config.settings import Settings
from libml.training.step.averages import move_toward
from libml.training.step.batches import Batch
from libml.training.step.sizes import Sizes
from libml.training.step.terms import Guesses, Loss, Terms

if TYPE_CHECKING:
    from libml.networks.classifier import Classifier
    from libml.training.step.passes import Passes

Progress = Callable[[], "tf.Tensor"]  # The share of the run that is done.


class ImbalanceSettings(Settings):
    """Uneven classes"""

    imbalance: Annotated[
        Literal["auto", "no", "adjust", "abc", "simpro"],
        "Predict as if all classes were equally common: by logit adjustment, by a balanced second "
        "head, or by also estimating the unlabelled images' class shares. auto chooses by the "
        "labels.",
    ] = "auto"
    prior_weight: Annotated[
        float,
        "The factor on the logarithms of the class shares, tau.",
        Range(0),
        OnlyWith("imbalance", ("adjust", "simpro")),
    ] = 1.0
    prior_span: Annotated[
        float,
        "The share of the run that the estimates of the class shares average over.",
        Range(1e-6, 1),
        OnlyWith("imbalance", ("simpro",)),
    ] = 0.02
    abc_confidence: Annotated[
        float,
        "The balanced head trains on its own guesses that are at least this confident.",
        Range(0, 1),
        OnlyWith("imbalance", ("abc", "auto")),
    ] = 0.95


class Correction(Stateful):
    """Corrects nothing."""

    def __init__(self, settings: ImbalanceSettings, sizes: Sizes, batch: int) -> None:
        self._settings, self._sizes, self._batch = settings, sizes, batch
        self._counts = np.maximum(np.array(sizes.class_counts, np.float32), 1)
        drawn = self._counts / np.maximum(np.array(sizes.class_weights, np.float32), 1e-9)
        self._drawn = drawn / drawn.sum()  # The classes' shares of labelled batches.

    def trained(self) -> Variables:
        """Its own weights."""
        return {}

    def start(self, classifier: Classifier) -> None:
        """Called when the network has the weights that the run starts from."""

    def logits(self, logits: tf.Tensor, embedding: tf.Tensor, ema: bool) -> tf.Tensor:
        """What the method gets from a pass."""
        return logits

    def guesses(self, guesses: tf.Tensor) -> tf.Tensor:
        """The method's class probabilities for unlabelled images, before it refines them."""
        return guesses

    def terms(self, x: Batch, u: Batch, terms: Terms, passes: Passes, done: Progress) -> Terms:
        """What it adds to the method's terms."""
        return {}

    def move_averages(self, decay: tf.Tensor) -> None:
        """Of its weights."""


class Adjusted(Correction):
    """Logit adjustment: Menon et al., ICLR 2021, arXiv:2007.07314."""

    def logits(self, logits: tf.Tensor, embedding: tf.Tensor, ema: bool) -> tf.Tensor:
        return logits + self._settings.prior_weight * np.log(self._drawn)


class SimPro(Correction):
    """Du et al., ICML 2024, arXiv:2402.13505."""

    def __init__(self, settings: ImbalanceSettings, sizes: Sizes, batch: int) -> None:
        super().__init__(settings, sizes, batch)
        self.overall = tf.Variable(self._drawn, trainable=False)
        self.pool = tf.Variable(tf.fill([sizes.classes], 1 / sizes.classes), trainable=False)

    def logits(self, logits: tf.Tensor, embedding: tf.Tensor, ema: bool) -> tf.Tensor:
        return logits + self._offset(self.overall)

    def guesses(self, guesses: tf.Tensor) -> tf.Tensor:
        scaled = guesses * tf.nn.softmax(self._offset(self.pool) - self._offset(self.overall))
        return tf.math.divide_no_nan(scaled, tf.reduce_sum(scaled, axis=1, keepdims=True))

    def terms(self, x: Batch, u: Batch, terms: Terms, passes: Passes, done: Progress) -> Terms:
        found, rows = tf.zeros(self._sizes.classes), u.index.shape[0]
        for term in terms.values():
            if isinstance(term, Guesses):
                weights = 1.0 if term.weights is None else term.weights[:, None]
                found = tf.stop_gradient(tf.reduce_sum((weights * term.probabilities)[-rows:], 0))
        rate = min(self._batch / self._settings.prior_span / max(self._sizes.run, 1), 1.0)
        # Each moves by the share of its images that count, so a few early guesses move it little.
        self.pool.assign_add(rate * (found - tf.reduce_sum(found) * self.pool) / max(rows, 1))
        trained = found + self._batch * self._drawn
        self.overall.assign_add(rate * (trained / tf.reduce_sum(trained) - self.overall))
        return {}

    def _offset(self, shares: tf.Variable) -> tf.Tensor:
        return self._settings.prior_weight * tf.math.log(tf.maximum(shares, 1e-12))


class ABC(Correction):
    """Lee et al., NeurIPS 2021, arXiv:2110.10368. The method trains a plain head kept here."""

    def __init__(self, settings: ImbalanceSettings, sizes: Sizes, batch: int) -> None:
        super().__init__(settings, sizes, batch)
        shapes = {"kernel": (sizes.embedding, sizes.classes), "bias": (sizes.classes,)}
        self.head = {name: tf.Variable(tf.zeros(shape)) for name, shape in shapes.items()}
        self.ema = {name: tf.Variable(v, trainable=False) for name, v in self.head.items()}

    def trained(self) -> Variables:
        return {f"imbalance/{name}": variable for name, variable in self.head.items()}

    def start(self, classifier: Classifier) -> None:
        """As a copy of the last layer, which may have been fitted already."""
        last = [classifier.weights[name] for name in classifier.head]
        if [weight.shape for weight in last] == [weight.shape for weight in self.head.values()]:
            for name, weight in zip(self.head, last, strict=True):
                self.ema[name].assign(self.head[name].assign(weight))

    def logits(self, logits: tf.Tensor, embedding: tf.Tensor, ema: bool) -> tf.Tensor:
        head = self.ema if ema else self.head
        return embedding @ head["kernel"] + head["bias"]

    def terms(self, x: Batch, u: Batch, terms: Terms, passes: Passes, done: Progress) -> Terms:
        def thinned(name: str, labels: tf.Tensor, view: tf.Tensor, kept: tf.Tensor) -> tf.Tensor:
            targets = tf.one_hot(labels, self._sizes.classes)
            keep = passes.draws.uniform(name, labels.shape) < tf.reduce_sum(targets * kept, axis=1)
            losses = -tf.reduce_sum(targets * tf.nn.log_softmax(passes.own_logits(view)), axis=1)
            return tf.cast(keep, tf.float32) * losses

        added: Terms = {
            "abc": Loss(thinned("abc/x", x.labels, x.weak, self._drawn.min() / self._drawn))
        }
        if u.views:
            guesses = tf.stop_gradient(tf.nn.softmax(passes.own_logits(u.weak)))
            sure = tf.cast(tf.reduce_max(guesses, 1) >= self._settings.abc_confidence, tf.float32)
            kept = 1 - done() * (1 - self._counts.min() / self._counts)
            losses = thinned("abc/u", tf.argmax(guesses, axis=1), u.views[:2][-1], kept)
            added["abc_u"] = Loss(sure * losses)
        return added

    def move_averages(self, decay: tf.Tensor) -> None:
        move_toward(self.ema, self.head, decay)


def correction(settings: ImbalanceSettings, sizes: Sizes, batch: int) -> Correction:
    """The one that the settings name. `batch` is the labelled images of a step."""
    kinds = {"adjust": Adjusted, "abc": ABC, "simpro": SimPro}
    return kinds.get(settings.imbalance, Correction)(settings, sizes, batch)
