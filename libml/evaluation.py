"""Accuracy of the averaged and of the raw weights, without augmentation."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from libml.backend import tf
from libml.batches import to_unit_range
from libml.data.dataset import Dataset
from libml.networks.classifier import Classifier
from libml.workers import Workers

_MOST_LABELED = 10_000
_CPU_PIXELS, _XLA_PIXELS = 128 * 32 * 32, 1024 * 32 * 32  # In a batch.

# Each set's ending in the original's TensorBoard tags.
_SETS = {"labelled": "/train_labeled", "validation": "/valid", "test": ""}

# From a batch of uint8 images to their classes by the averaged and by the raw weights, (2, images).
Predict = Callable[[np.ndarray], "tf.Tensor"]


def predictor(classifier: Classifier, shape: tuple[int, ...], xla: bool) -> Predict:
    """Compiled for uint8 batches of that shape. Always in float32, so that devices agree."""

    def classes(pixels: tf.Tensor) -> tf.Tensor:
        images = to_unit_range(pixels)
        return tf.argmax([classifier(images, ema=e, exact=True).logits for e in (True, False)], -1)

    return tf.function(classes, [tf.TensorSpec(shape, tf.uint8)], autograph=False, jit_compile=xla)


def batch_shape(data: Dataset, xla: bool) -> tuple[int, ...]:
    """The batches to evaluate in: small enough for a CPU's caches, or large enough for a GPU."""
    fitting = max((_XLA_PIXELS if xla else _CPU_PIXELS) // (data.shape[0] * data.shape[1]), 8)
    largest_set = max(len(data.labeled), len(data.valid), len(data.source.test_labels))
    return min(fitting, largest_set), *data.shape


class Evaluator:
    """Scores a classifier on the labelled, validation and test images. Workers share them out."""

    def __init__(self, predict: Predict, batch: int, data: Dataset, workers: Workers) -> None:
        self._predict = predict
        self._batch = batch
        self._data = data
        self._workers = workers

    @classmethod
    def of(cls, classifier: Classifier, data: Dataset, xla: bool, workers: Workers) -> Evaluator:
        """One that runs the classifier in TensorFlow."""
        shape = batch_shape(data, xla)
        return cls(predictor(classifier, shape, xla), shape[0], data, workers)

    def __call__(self, stop: Callable[[], bool] = bool) -> dict[str, float]:
        """Percent correct under each TensorBoard tag; no tags if `stop` holds between batches."""
        data, source = self._data, self._data.source
        # Spread out, since a folder's images are sorted by class.
        labeled = data.labeled[:: -(-len(data.labeled) // _MOST_LABELED)]
        sets = {
            "labelled": (source.train_images, source.train_labels, labeled),
            "validation": (source.train_images, source.train_labels, data.valid),
            "test": (source.test_images, source.test_labels, np.arange(len(source.test_labels))),
        }
        scores = {}
        for name, (images, labels, rows) in sets.items():
            if len(rows):
                correct = np.zeros(2, int)
                for batch in self._batches(rows):
                    if stop():
                        return {}
                    # Filled up with repeats, so that there is one shape to compile.
                    classes = np.asarray(self._predict(images[np.resize(batch, self._batch)]))
                    correct += (classes[:, : len(batch)] == labels[batch]).sum(axis=1)
                ema, raw = self._workers.gather(correct.tolist()).sum(axis=0).tolist()
                scores[f"accuracy{_SETS[name]}"] = 100 * ema / len(rows)
                scores[f"accuracy/raw{_SETS[name]}"] = 100 * raw / len(rows)
        return scores

    def _batches(self, rows: np.ndarray) -> list[np.ndarray]:
        """This worker's. All have the same number, since `stop` asks the others."""
        index, count = self._workers.index, self._workers.count
        size = self._batch * count
        return [rows[start : start + size][index::count] for start in range(0, len(rows), size)]


def describe(scores: dict[str, float], raw: bool = False) -> str:
    """The accuracies of the averaged weights, or of the raw ones, in a line."""
    tags = {name: f"accuracy{'/raw' * raw}{ending}" for name, ending in _SETS.items()}
    return "  ".join(f"{name} {scores[tag]:6.2f}" for name, tag in tags.items() if tag in scores)
