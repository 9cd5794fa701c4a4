"""A trained run in use: its averaged weights, with no need of its data or its method."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from libml.backend.tensorflow import tf
from libml.backend.variables import variables_in
from libml.config.fields import BASE
from libml.config.settings import base_values
from libml.data.importers.flags import NONE
from libml.data.settings import DataSettings
from libml.data.source import DecodedData
from libml.data.window import IntensityWindow
from libml.embeddings.cache import FeatureCache
from libml.embeddings.probabilities import softmax
from libml.networks.backbone import Backbone
from libml.networks.classifier import Classifier, ClassifierSettings, build_classifier
from libml.networks.embedding import batch_size
from libml.networks.trust import agreed, refuse_if_edited
from libml.store.checkpoints import Checkpoint
from libml.store.records import StoredRun, is_run
from libml.utils.console import counted
from libml.utils.paths import without_places

_FEW, _LIMITING = 32, threading.Lock()  # Images. The limit holds for the whole process.
_HEAD = "classifier/ema/dense/kernel", "classifier/ema/dense/bias"  # Of a frozen run.
_AT_ONCE = 1024  # Features.


class Predictions(NamedTuple):
    """What a run makes of some images."""

    logits: np.ndarray
    embeddings: np.ndarray  # What the last layer gets.
    no_class: np.ndarray  # True where the run says that the image is of none of its classes.

    def predicted(self, no_class: int) -> np.ndarray:
        """The number of each image's class, or that for no class."""
        return np.where(self.no_class, no_class, self.logits.argmax(axis=1))

    def confidence(self) -> np.ndarray:
        """The probability of each image's class, or 0 if it has none."""
        return np.where(self.no_class, 0, softmax(self.logits).max(axis=1))

    @classmethod
    def joined(cls, batches: Iterable[Predictions]) -> Predictions:
        """All of them in one."""
        return cls(*map(np.concatenate, zip(*batches, strict=True)))


class SavedRun:
    """A run folder's newest checkpoint, or the one at a path.

    A frozen run is its backbone and one matrix, so it builds no network for cached features.
    """

    def __init__(self, run: str | os.PathLike[str], arch: str = "", weights: str = "") -> None:
        """`arch` is the user's word that the run's own network may be imported, and from where.

        `weights` is one more place to look for its frozen ones.
        """
        self.checkpoint = saved = _with_places(Checkpoint.find(os.fspath(run)))
        self.classes = saved.classes
        height, width, channels = saved.shape
        self.shape = height, width, channels
        data, window = DataSettings.of(saved.settings), IntensityWindow(**saved.window)
        self.sizing, self.no_class = data.sizing(())._replace(window=window), data.no_class
        self.tags = data.tags  # Whether its `classes` are such.
        # How to find the groups of other data. An earlier release's run has none, so any may do.
        self.grouping = {"group_pattern": data.group_pattern}
        self.grouping |= {} if data.group_column == NONE else {"group_column": data.group_column}
        given = {BASE + "precision": "float32"} | ({BASE + "weights": weights} if weights else {})
        settings = ClassifierSettings.of(saved.settings | given)
        settings = replace(settings, network=agreed(settings.network, arch))
        self._settings = settings.with_backbone(saved.backbone)
        self.network = self._settings.network
        if not self.network.frozen:
            self.classifier  # noqa: B018 (so that a network that cannot be built is refused now)

    @functools.cached_property
    def classifier(self) -> Classifier:
        """The whole network, in TensorFlow."""
        classifier = build_classifier(self._settings, self.shape, len(self.classes), seed=0)
        self.checkpoint.restore(variables_in({"classifier": classifier}))
        refuse_if_edited(classifier, self.checkpoint.probe, self.network.arch)
        return classifier

    def unaveraged(self) -> SavedRun:
        """The same run with the weights that were being trained."""
        arrays, other = self.checkpoint.arrays, object.__new__(SavedRun)
        raw = {
            name.replace("weights", "ema", 1): array
            for name, array in arrays.items()
            if name.startswith("classifier/weights/")
        }
        vars(other).update(
            {k: v for k, v in vars(self).items() if k not in ("classifier", "_compiled")}
        )
        other.checkpoint = replace(self.checkpoint, arrays=arrays | raw, probe=None)
        return other

    @property
    def cache_dir(self) -> str:
        """The run's own, if it is on this machine."""
        folder = base_values(self.checkpoint.settings)["cache_dir"]
        return folder if Path(folder).expanduser().is_dir() else ""

    def cache(self, cache_dir: str) -> FeatureCache:
        """That of the features which a frozen run was fitted on."""
        return FeatureCache(self._backbone, cache_dir, optional=True)

    def of_features(self, features: np.ndarray) -> Predictions:
        """A frozen run's outputs."""
        kernel, bias = map(self.checkpoint.arrays.__getitem__, _HEAD)
        return self._outputs(features @ kernel + bias, features)

    def of_images(self, images: Iterable[np.ndarray]) -> Iterator[Predictions]:
        """The outputs of each batch of images, which are as in training."""
        if self.network.frozen:
            return map(self.of_features, _batches(self._backbone.embedded(images), _AT_ONCE))
        outputs = map(self._compiled, _batches(images, batch_size(self.shape, xla=False)))
        return (self._outputs(*map(np.asarray, pair)) for pair in outputs)

    def of_rows(self, source: DecodedData, rows: np.ndarray, cache_dir: str) -> Predictions:
        """The outputs for a data set's images. A frozen run's features come from the cache."""
        if self.network.frozen:
            return self.of_features(self.cache(cache_dir).features(*source.keyed(rows)))
        images = counted(map(source.image, rows), len(rows), "predicting")
        return Predictions.joined(self.of_images(images))

    def _outputs(self, logits: np.ndarray, embeddings: np.ndarray) -> Predictions:
        if not (detector := self.checkpoint.detector):
            return Predictions(logits, embeddings, np.zeros(len(logits), bool))
        with _one_thread() if len(logits) < _FEW else contextlib.nullcontext():
            return Predictions(logits, embeddings, detector.refuses(embeddings))

    @functools.cached_property
    def _backbone(self) -> Backbone:
        return Backbone(self.network, self.shape, self.cache_dir)

    @functools.cached_property
    def _compiled(self) -> Any:
        classifier = self.classifier
        return tf.function(
            lambda pixels: classifier(classifier.form.plain(pixels), ema=True)[:2],
            [tf.TensorSpec((None, *self.shape), tf.uint8)],
            autograph=False,
        )


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """After a product, BLAS's further threads spin, and would slow the network's next pass."""
    with _LIMITING, _blas().limit(limits=1):
        yield


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _with_places(saved: Checkpoint) -> Checkpoint:
    """With the paths that it leaves out, if it is still in its run's folder."""
    if not is_run(saved.run):
        return saved

    def restored(own: dict[str, Any], whole: dict[str, Any]) -> dict[str, Any]:
        brief = without_places(whole)
        return {k: whole[k] if k in brief and brief[k] == v else v for k, v in own.items()}

    run = StoredRun.read(saved.run)
    backbone = restored(saved.backbone, run.backbone)
    return replace(saved, settings=restored(saved.settings, run.settings), backbone=backbone)


def _batches(rows: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    remaining = iter(rows)
    while batch := list(itertools.islice(remaining, size)):
        yield np.stack(batch)
