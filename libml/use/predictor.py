"""A trained run in use: its averaged weights, with no need of its data or its method."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from libml.core.backend import tf
from libml.core.errors import explained
from libml.core.formats import BASE
from libml.core.state import variables_in
from libml.data.arrays import as_bytes, as_images
from libml.data.images import conform
from libml.networks.classifier import ClassifierSettings, build_classifier
from libml.run.checkpoints import Checkpoint
from libml.run.evaluation import batch_size


class Predictor:
    """Opens a run folder's newest checkpoint, or the checkpoint at that path."""

    def __init__(self, run: str | os.PathLike[str]) -> None:
        self._saved = saved = Checkpoint.find(os.fspath(run))
        self.classes = saved.classes
        height, width, channels = saved.shape
        self._shape = height, width, channels
        settings = ClassifierSettings.of(saved.settings | {BASE + "precision": "float32"})
        settings = settings.with_backbone(saved.backbone)
        self._classifier = build_classifier(settings, saved.shape, len(saved.classes), seed=0)
        saved.restore(variables_in({"classifier": self._classifier}))
        self._compiled = tf.function(
            lambda pixels: self._classifier(self._classifier.form.plain(pixels), ema=True).logits,
            [tf.TensorSpec((None, *saved.shape), tf.uint8)],
            autograph=False,
        )

    def predict(self, images: ArrayLike) -> np.ndarray:
        """Each image's likeliest class: a number if all classes are numbers, otherwise a name."""
        numbers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in self.classes)
        classes = np.array(self.classes).astype(np.int64 if numbers else str)
        return classes[self.probabilities(images).argmax(axis=1)]

    def probabilities(self, images: ArrayLike) -> np.ndarray:
        """(images, classes), for an array of images as in an .npz file, of any size."""
        with explained("Cannot predict", ValueError):
            array = np.asarray(images)
            if array.shape == self._shape and min(array.shape[:2]) > 4:
                raise ValueError(f"images has the shape of one image, {array.shape}. Pass [image].")
            pixels = as_bytes({"images": as_images("images", array)})
        return softmax(self._logits(conform(image, self._shape) for image in pixels))

    def _logits(self, images: Iterable[np.ndarray]) -> np.ndarray:
        """For images as they are in training, (images, classes)."""
        return np.concatenate(list(self._batches(images)))

    def _batches(self, images: Iterable[np.ndarray]) -> Iterable[np.ndarray]:
        size, remaining = batch_size(self._shape, xla=False), iter(images)
        while batch := list(itertools.islice(remaining, size)):
            yield self._compiled(np.stack(batch)).numpy()


def softmax(logits: np.ndarray) -> np.ndarray:
    """In float64, which still tells the most confident images apart."""
    return tf.nn.softmax(logits.astype(np.float64)).numpy()
