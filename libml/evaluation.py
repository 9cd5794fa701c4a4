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
_BATCH_PIXELS = 128 * 32 * 32

# Each set's ending in the original's TensorBoard tags.
_SETS = {"labelled": "/train_labeled", "validation": "/valid", "test": ""}


class Evaluator:
    """Scores a classifier on the labelled, validation and test images. Workers share them out."""

    def __init__(self, classifier: Classifier, data: Dataset, xla: bool, workers: Workers) -> None:
        self._workers = workers
        self._classifier = classifier
        self._data = data
        self._batch = max(_BATCH_PIXELS // (data.shape[0] * data.shape[1]), 8)
        signature = [tf.TensorSpec([self._batch, *data.shape], tf.uint8)]
        self._predict = tf.function(self._classes, signature, autograph=False, jit_compile=xla)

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
                    classes = self._predict(images[np.resize(batch, self._batch)]).numpy()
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

    def _classes(self, pixels: tf.Tensor) -> tf.Tensor:
        images = to_unit_range(pixels)
        return tf.argmax([self._classifier(images, ema=ema).logits for ema in (True, False)], -1)


def describe(scores: dict[str, float], raw: bool = False) -> str:
    """The accuracies of the averaged weights, or of the raw ones, in a line."""
    tags = {name: f"accuracy{'/raw' * raw}{ending}" for name, ending in _SETS.items()}
    return "  ".join(f"{name} {scores[tag]:6.2f}" for name, tag in tags.items() if tag in scores)
