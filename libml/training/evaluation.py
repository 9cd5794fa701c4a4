"""Accuracy of the averaged and of the raw weights, without augmentation."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from libml.backend.tensorflow import tf
from libml.backend.workers import Workers
from libml.data.dataset import Dataset
from libml.embeddings.outliers import OutlierDetector
from libml.networks.classifier import Classifier
from libml.networks.embedding import batch_size
from libml.store.records import MAP, Experiment
from libml.utils.rows import UNLABELED, spread_out

MOST_LABELED, _RAW_SAMPLE = 10_000, 1024
TOP5, _FEW_CLASSES = "top5", 10  # With no more classes than those, top-5 accuracy says nothing.

# Each set's ending in the original's TensorBoard tags.
_SETS = {"labelled": "/train_labeled", "validation": "/valid", "test": ""}

# From stored examples to their classes by the averaged and by the raw weights, (2, examples).
# With many classes, five further rows have the likeliest by the averaged weights.
Predict = Callable[[np.ndarray], "tf.Tensor"]


def compiled_predict(
    classifier: Classifier, shape: tuple[int | None, ...], xla: bool, raw: bool = True
) -> Any:
    """A `Predict` for batches of that shape. Always in float32, so that devices agree.

    Without `raw`, both rows are by the averaged weights, for half the work.
    """

    def classes(pixels: tf.Tensor) -> tf.Tensor:
        images = classifier.form.plain(pixels)
        averaged = classifier(images, ema=True, exact=True).logits
        other = classifier(images, ema=False, exact=True).logits if raw else averaged
        return _classes(averaged, other)

    spec = tf.TensorSpec(shape, classifier.form.dtype)
    return tf.function(classes, [spec], autograph=False, jit_compile=xla)


def _classes(averaged: tf.Tensor, raw: tf.Tensor) -> tf.Tensor:
    best = tf.argmax([averaged, raw], -1)
    if averaged.shape[-1] <= _FEW_CLASSES:
        return best
    likeliest = tf.argsort(-averaged, stable=True)[:, :5]
    return tf.concat([best, tf.cast(tf.transpose(likeliest), best.dtype)], axis=0)


def _abstaining(
    classifier: Classifier, shape: tuple[int, ...], detector: OutlierDetector, label: int
) -> Predict:
    """A `Predict` that gives that label to the images which the rule refuses."""

    def outputs(pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        images = classifier.form.plain(pixels)
        averaged = classifier(images, ema=True, exact=True)
        raw = averaged if same else classifier(images, ema=False, exact=True)
        return _classes(averaged.logits, raw.logits), averaged.embedding

    def predict(examples: np.ndarray) -> np.ndarray:
        classes, embeddings = compiled(examples)
        return np.where(detector.refuses(embeddings.numpy()), label, classes)

    same = _is_its_average(classifier)
    compiled = tf.function(outputs, [tf.TensorSpec(shape, classifier.form.dtype)], autograph=False)
    return predict


def _is_its_average(classifier: Classifier) -> bool:
    return all(np.array_equal(v, classifier.ema[name]) for name, v in classifier.weights.items())


def batch_shape(data: Dataset, xla: bool) -> tuple[int, ...]:
    """The batches to evaluate in."""
    largest_set = max(len(data.labeled), len(data.valid), len(data.source.test_labels), 1)
    return min(batch_size(data.shape, xla), largest_set), *data.shape


class Evaluator:
    """Scores a classifier on the labelled, validation and test images. Workers share them out."""

    def __init__(
        self,
        predict: Predict,
        batch: int,
        data: Dataset,
        workers: Workers,
        choose: Callable[[], tuple[Predict, Predict]] | None = None,
    ) -> None:
        """`choose` may find cheaper ones at an evaluation: for both rows, and for the first."""
        self._choose = choose or (lambda: (predict, predict))
        self._batch = batch
        self._data = data
        self._workers = workers

    @classmethod
    def of(
        cls,
        classifier: Classifier,
        data: Dataset,
        xla: bool,
        workers: Workers,
        detector: Callable[[], OutlierDetector | None] = lambda: None,
    ) -> Evaluator:
        """One that runs the classifier in TensorFlow, and says "no class" once there is a rule."""
        shape = batch_shape(data, xla)
        both, one = (compiled_predict(classifier, shape, xla, raw) for raw in (True, False))

        def choose() -> tuple[Predict, Predict]:
            if found := detector():
                abstaining = _abstaining(classifier, shape, found, data.no_class)
                return abstaining, abstaining
            if _is_its_average(classifier):
                return one, one
            return both, both if xla else one  # A second compilation would cost more than it saves.

        return cls(both, shape[0], data, workers, choose)

    def __call__(self, stop: Callable[[], bool] = bool, last: bool = True) -> dict[str, float]:
        """Percent correct under each TensorBoard tag; no tags if `stop` holds between batches.

        Before a run's `last` report, the raw weights are scored on a fixed sample of each set.
        """
        scores, (both, averaged) = {}, self._choose()
        classes = len(self._data.source.all_classes)
        for name, (images, labels, rows) in self._data.parts().items():
            if name == "labelled":
                rows = spread_out(self._data.in_order(rows), MOST_LABELED)
            sample = rows
            if not last and len(rows) > _RAW_SAMPLE:
                sample = np.sort(np.random.RandomState(0).permutation(rows)[:_RAW_SAMPLE])
            correct = np.zeros((3, classes), int)
            rest = np.setdiff1d(rows, sample)
            for some, predict, kinds in (sample, both, 2), (rest, averaged, 1):
                for batch in self._batches(some):
                    if stop():
                        return {}
                    # Filled up with repeats, so that there is one shape to compile.
                    predicted = np.asarray(predict(images[np.resize(batch, self._batch)]))
                    for kind, guessed in enumerate(predicted[:kinds, : len(batch)]):
                        np.add.at(correct[kind], labels[batch], guessed == labels[batch])
                    correct[2, 0] += (predicted[2:, : len(batch)] == labels[batch]).any(0).sum()
            totals = self._workers.gather(correct.ravel().tolist()).sum(axis=0)
            ema, raw, top5 = totals.reshape(3, -1)
            sizes = np.bincount(labels[rows], minlength=classes)
            scores[tag(name)] = 100 * int(ema.sum()) / len(rows)
            scores[tag(name, "raw")] = 100 * int(raw.sum()) / len(sample)
            scores[tag(name, "balanced")] = balanced(ema, sizes, self._data.no_class)
            if len(self._data.source.classes) > _FEW_CLASSES:
                scores[tag(name, TOP5)] = 100 * int(top5.sum()) / len(rows)
        return scores

    def batch_count(self) -> int:
        """About how many batches an evaluation has."""
        sizes = {name: len(rows) for name, (_, _, rows) in self._data.parts().items()}
        sizes["labelled"] = min(sizes.get("labelled", 0), MOST_LABELED)
        return sum(math.ceil(size / self._batch) for size in sizes.values())

    def _batches(self, rows: np.ndarray) -> list[np.ndarray]:
        """This worker's. All have the same number, since `stop` asks the others."""
        index, count = self._workers.index, self._workers.count
        size = self._batch * count
        return [rows[start : start + size][index::count] for start in range(0, len(rows), size)]


def balanced(right: np.ndarray, sizes: np.ndarray, no_class: int) -> float:
    """The mean recall in percent, from each class's counts. "No class" is none of them."""
    counted = sizes > 0
    if no_class != UNLABELED and counted.sum() > 1:
        counted[no_class] = False
    return 100 * float((right[counted] / sizes[counted]).mean())


def tag(part: str, kind: str = "") -> str:
    """The TensorBoard tag of a part's accuracy: plain, "raw", "balanced" or `TOP5`; or `MAP`."""
    if kind == MAP:
        return MAP + _SETS[part]
    return f"accuracy{f'/{kind}' if kind else ''}{_SETS[part]}"


def shown(report: dict[str, float], hide_test: bool) -> dict[str, float]:
    """The figures of a report that the user wants to see."""
    kinds = ("", "raw", "balanced", TOP5, MAP) if hide_test else ()
    hidden = {tag("test", kind) for kind in kinds}
    return {name: value for name, value in report.items() if name not in hidden}


def describe(scores: dict[str, float], kind: str = "") -> str:
    """The accuracies of that kind, in a line."""
    tags = {name: tag(name, kind) for name in _SETS}
    return "  ".join(f"{name} {scores[key]:6.2f}" for name, key in tags.items() if key in scores)


def summed_up(scores: dict[str, float]) -> str:
    """What a run with no steps scores."""
    if precisions := describe(scores, MAP):
        return f"mean average precision: {precisions}"
    return f"accuracy: {describe(scores) or 'not measured'}"


def outcome(run: Experiment, scores: dict[str, float], hide_test: bool) -> str:
    """A run's last report in words. Accuracy on the labelled images is no result."""
    caveat = run.caveat(*["test"] * (not hide_test), "validation")
    return ". ".join(filter(None, [_in_words(scores, hide_test), caveat]))


def _in_words(scores: dict[str, float], hide_test: bool) -> str:
    words = "" if tag("test") in scores else "no test images, so no test accuracy"
    if hide_test:
        scores, words = shown(scores, hide_test), "test figures are hidden"
    for part in "test", "validation":
        if tag(part, MAP) in scores:
            return f"{scores[tag(part, MAP)]:.2f}% mean average precision on the {part} images"
        if tag(part) in scores:
            found = f"{scores[tag(part)]:.2f}% {part} accuracy at the end"
            others = (kind for kind in ("balanced", TOP5) if tag(part, kind) in scores)
            further = ", ".join(f"{scores[tag(part, kind)]:.2f}% {kind}" for kind in others)
            return f"{found} ({further}){words and '; '}{words}"
    return words
