"""Eight real sets as piles: their features, their test images, uneven cuts, and draws of labels."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from libml.data.loading import load_data
from libml.data.settings import DataSettings
from libml.data.source import DecodedData
from libml.data.tails import tail
from libml.embeddings.cache import FeatureCache
from libml.embeddings.pool import Pool
from libml.embeddings.space import EmbeddingSpace
from libml.networks.backbone import Backbone
from libml.networks.settings import NetworkSettings
from libml.utils.console import muted
from libml.utils.rows import UNLABELED

UNEVEN, EVEN = ("tiles", "caltech_2k"), ("merced", "eurosat_5k", "flowers_2k", "kather_3k")
GROUPED = "signs_2k", "grocery_2k"  # Uneven too. Their test images are of other groups.
DRAWS = 1, 2, 3, 4, 5
_NETWORK = {"arch": "dinov2_small", "frozen": True, "quantize": False}


@dataclass(frozen=True)
class HeldOutPile:
    """Some of a set's images to learn from, and others to test on."""

    source: DecodedData
    features: np.ndarray
    rows: np.ndarray
    test: np.ndarray

    @functools.cached_property
    def space(self) -> EmbeddingSpace:
        """That of the images to learn from."""
        return EmbeddingSpace(
            lambda: self.features, self.rows, NetworkSettings.of(_NETWORK).layer_groups()
        )

    @property
    def truth(self) -> np.ndarray:
        """The labels of the images to learn from."""
        return self.source.labels[self.rows]

    def pool(self, known: np.ndarray) -> Pool:
        """With only the labels at those positions."""
        labels = np.full(len(self.rows), UNLABELED)
        labels[known] = self.truth[known]
        unmarked = np.zeros(len(labels), bool)
        return Pool(self.rows, labels, unmarked, len(self.source.classes), self.space)

    def at_random(self, count: int, draw: int) -> np.ndarray:
        """The positions of that many labels, but of no more than 60% of the pile."""
        order = np.random.default_rng([draw, count]).permutation(len(self.rows))
        return order[: min(count, int(0.6 * len(order)))]

    def by_class(self, each: int, draw: int) -> np.ndarray:
        """The positions of that many labels of each class, but of no more than half of it."""
        order = np.random.default_rng([draw, each]).permutation(len(self.rows))
        groups = (order[self.truth[order] == label] for label in np.unique(self.truth))
        return np.concatenate([rows[: min(each, max(len(rows) // 2, 1))] for rows in groups])

    def cut(self, ratio: int, draw: int) -> HeldOutPile:
        """With class sizes that fall geometrically, in a random order of the classes."""
        generator, counts = np.random.default_rng(draw), np.bincount(self.truth)
        sizes, rows = tail(counts.min(), ratio, len(counts)), generator.permutation(self.rows)
        labels = self.source.labels[rows]
        kept = [rows[labels == k][:n] for k, n in enumerate(generator.permutation(sizes))]
        return HeldOutPile(self.source, self.features, np.sort(np.concatenate(kept)), self.test)

    def test_weights(self) -> np.ndarray:
        """Those that give the test images the class sizes of the pile."""
        labels, classes = self.source.labels[self.test], len(self.source.classes)
        return np.bincount(self.truth, minlength=classes)[labels] / np.bincount(labels)[labels]


def pile(name: str, draw: int, **flags: Any) -> HeldOutPile:
    """A set under $ML_DATA. If it has no test images, each draw holds out another fifth."""
    source, features = loaded(name, **flags)
    if len(source.test_labels):
        return _whole(name, **flags)
    order = np.random.default_rng(draw).permutation(len(features))
    test, rows = map(np.sort, np.split(order, [len(order) // 5]))
    return HeldOutPile(source, features, rows, test)


@functools.cache
def _whole(name: str, **flags: Any) -> HeldOutPile:
    source, features = loaded(name, **flags)
    return HeldOutPile(
        source, features, *np.split(np.arange(len(features)), [len(source.train_labels)])
    )


@functools.cache
def loaded(name: str, **flags: Any) -> tuple[DecodedData, np.ndarray]:
    """A whole set under $ML_DATA, and its features."""
    network = NetworkSettings.of(_NETWORK | flags).for_guessing()
    settings = DataSettings.of({"dataset": name, "image_size": 112} | flags)
    with muted():
        data = load_data(settings, sides=network.sides())
    cache = FeatureCache(Backbone(network, data.shape, ""), "")
    return data.source, cache.features(*data.source.keyed(np.arange(len(data.source.keys))))
