"""A trained run in use: its averaged weights, with no need of its data or its method."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from libml.core.backend import tf
from libml.core.console import counted
from libml.core.errors import explained
from libml.core.formats import BASE
from libml.core.settings import base_values
from libml.core.state import variables_in
from libml.data.arrays import as_images
from libml.data.given import Pictures, items_of, picture_files
from libml.data.loading import DataSettings
from libml.data.source import Source
from libml.networks.classifier import ClassifierSettings, build_classifier
from libml.run.checkpoints import Checkpoint
from libml.run.evaluation import batch_size
from libml.run.features import features_of


class Predictor:
    """Opens a run folder's newest checkpoint, or the checkpoint at that path.

    Images are an array as in an .npz file; a picture's file, a folder or a table; or a list of
    those paths, of Pillow images or of arrays, of any sizes.
    """

    def __init__(self, run: str | os.PathLike[str]) -> None:
        self._saved = saved = Checkpoint.find(os.fspath(run))
        self.classes = saved.classes
        height, width, channels = saved.shape
        self._shape = height, width, channels
        levels = {BASE + name: value for name, value in saved.levels.items()}
        self._sizing = DataSettings.of(saved.settings | levels).sizing(())
        settings = ClassifierSettings.of(saved.settings | {BASE + "precision": "float32"})
        self._settings = settings = settings.with_backbone(saved.backbone)
        self._classifier = build_classifier(settings, saved.shape, len(saved.classes), seed=0)
        saved.restore(variables_in({"classifier": self._classifier}))
        self._compiled = tf.function(
            lambda pixels: self._classifier(self._classifier.form.plain(pixels), ema=True)[:2],
            [tf.TensorSpec((None, *saved.shape), tf.uint8)],
            autograph=False,
        )

    def predict(self, images: Any) -> np.ndarray:
        """Each image's likeliest class: a number if all classes are numbers, otherwise a name."""
        numbers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in self.classes)
        classes = np.array(self.classes).astype(np.int64 if numbers else str)
        return classes[self.probabilities(images).argmax(axis=1)]

    def probabilities(self, images: Any) -> np.ndarray:
        """(images, classes)."""
        return softmax(self._logits(self._pixels(images)))

    def embeddings(self, images: Any) -> np.ndarray:
        """What the last layer gets, (images, features)."""
        return np.concatenate([embedding for _, embedding in self._batches(self._pixels(images))])

    @staticmethod
    def paths(images: str | os.PathLike[str]) -> list[str]:
        """The pictures of a folder or a table, in the order of the rows that the others return."""
        return picture_files(images)

    def _pixels(self, images: Any) -> Iterator[np.ndarray]:
        with explained("Cannot predict", ValueError):
            if not (items := items_of("images", images)):
                if self._is_one_image(array := np.asarray(images)):
                    raise ValueError(
                        f"images has the shape of one image, {array.shape}. Pass [image]."
                    )
                items = [*as_images("images", array)]
            (pictures := Pictures(items, self._sizing)).as_for_a_run(self._shape)
            yield from pictures.every(self._shape)

    def _is_one_image(self, array: np.ndarray) -> bool:
        """Three axes are grey images, but those are rarely 1, 3 or 4 pixels wide."""
        narrow = array.ndim == 3 and array.shape[-1] in (1, 3, 4)
        return narrow and array.shape[1:] != self._shape[:2]

    def _cache_dir(self) -> str:
        """The run's own, if it is on this machine."""
        folder = base_values(self._saved.settings)["cache_dir"]
        return folder if Path(folder).expanduser().is_dir() else ""

    def _outputs(
        self, source: Source, rows: np.ndarray, cache_dir: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """The logits and the embeddings of stored images. A frozen run's come from the cache."""
        if self._settings.network.frozen:
            features = features_of(source, rows, self._settings.network, cache_dir)
            return self._head(features), features
        batches = self._batches(counted(map(source.image, rows), len(rows), "predicting"))
        logits, embeddings = zip(*batches, strict=True)
        return np.concatenate(logits), np.concatenate(embeddings)

    def _head(self, embeddings: np.ndarray) -> np.ndarray:
        """A frozen run's logits."""
        kernel, bias = (self._classifier.ema[name].numpy() for name in self._classifier.head)
        return embeddings @ kernel + bias

    def _logits(self, images: Iterable[np.ndarray]) -> np.ndarray:
        """For images as they are in training, (images, classes)."""
        return np.concatenate([logits for logits, _ in self._batches(images)])

    def _batches(self, images: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The logits and the embeddings."""
        size, remaining = batch_size(self._shape, xla=False), iter(images)
        while batch := list(itertools.islice(remaining, size)):
            logits, embeddings = self._compiled(np.stack(batch))
            yield logits.numpy(), embeddings.numpy()


def softmax(logits: np.ndarray) -> np.ndarray:
    """In float64, which still tells the most confident images apart."""
    return tf.nn.softmax(logits.astype(np.float64)).numpy()
