"""A run's training images as the feature layer takes them."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from libml.data.dataset import Dataset
from libml.data.groups import group_numbers
from libml.embeddings.cache import FeatureCache, ImageLoader
from libml.embeddings.layer_groups import LayerGroups, part_count
from libml.embeddings.pool import Pool
from libml.embeddings.space import EmbeddingSpace
from libml.embeddings.turn_normalizer import TurnNormalizer
from libml.embeddings.zero_shot import guesses
from libml.networks.backbone import Backbone
from libml.networks.classifier import Classifier
from libml.networks.embedding import embeddings_of
from libml.networks.siglip import Siglip, fetch_siglip
from libml.training.settings import RunSettings
from libml.utils.rows import UNLABELED


def as_features(data: Dataset, cache: FeatureCache) -> Dataset:
    """The data with features in place of its images."""
    source = data.source
    features = cache.features(*source.keyed(np.arange(len(source.keys))))
    train, test = np.split(features, [len(source.train_labels)])
    return replace(data, source=replace(source, train_images=train, test_images=test))


class Pools:
    """Makes the pools of one set of images. Those that differ only in labels share their graphs."""

    def __init__(self) -> None:
        self.cache: FeatureCache | None = None  # That of the features; it keeps graphs too.
        self.siglip: Siglip | None = None  # With --names.
        self.normalizer: TurnNormalizer | None = None  # With --turn.
        self._spaces: dict[bytes, EmbeddingSpace] = {}
        self._named: dict[bytes, np.ndarray] = {}

    def of_features(self, data: Dataset, settings: RunSettings, with_pool: bool) -> Dataset:
        """The data as a frozen run takes it. From here on, pools are of those features."""
        network, cache_dir = settings.network, settings.data.cache_dir
        cache = self.cache = FeatureCache(Backbone(network, data.shape, cache_dir), cache_dir)
        if data.source.texts:
            every = np.arange(len(data.source.keys))
            self.siglip = Siglip(data.source, every, settings.data, network.quantize)
            fetch_siglip(settings.data.names_weights)  # Before any long work.
        features = as_features(data, cache)
        if settings.normalizes_turns and not self.normalizer:
            self.normalize_turns(data, with_pool, cache.features, network.layer_groups())
        return features

    def normalize_turns(
        self,
        data: Dataset,
        with_pool: bool,
        embed: Callable[[np.ndarray, ImageLoader], np.ndarray],
        layer_groups: LayerGroups,
    ) -> None:
        """From the labelled images, and if a method uses them, the unlabelled ones too."""
        rows = data.in_order(
            np.union1d(data.labeled, data.unlabeled) if with_pool else data.labeled
        )
        parts = part_count(layer_groups)
        self.normalizer = TurnNormalizer.of(data.source.keyed, rows, data.shape, embed, parts)

    def of(self, classifier: Classifier, data: Dataset) -> Pool:
        """The images as the classifier sees them when they are first asked for."""
        index = data.in_order(np.union1d(np.append(data.labeled, data.marked), data.unlabeled))
        labels = np.where(np.isin(index, data.labeled), data.source.train_labels[index], UNLABELED)
        if index.tobytes() not in self._spaces:
            self._spaces[index.tobytes()] = self._space(classifier, data, index)
        marked, classes = np.isin(index, data.marked), len(data.source.classes)
        space, tags = self._spaces[index.tobytes()], None
        if data.source.tagged:
            tags = np.where(labels[:, None] == UNLABELED, UNLABELED, data.source.tags[index])
        named = self._by_names(data, index)
        groups = group_numbers(data.source)[index] if data.source.groups else None
        return Pool(index, labels, marked, classes, space, named, tags, groups)

    def _by_names(self, data: Dataset, index: np.ndarray) -> np.ndarray | None:
        if (siglip := self.siglip) and (key := index.tobytes()) not in self._named:
            texts = siglip.texts(data.source.texts)
            self._named[key] = guesses(self._spaces[key], lambda p: siglip.images(index[p]), texts)
        return self._named.get(index.tobytes())

    def _space(self, classifier: Classifier, data: Dataset, index: np.ndarray) -> EmbeddingSpace:
        examples, layer_groups = data.source.train_images, classifier.description.layer_groups
        if data.shape != (classifier.embedding_size,):
            embed = functools.partial(embeddings_of, classifier, examples, index)
            return EmbeddingSpace(embed, np.arange(len(index)), layer_groups)
        keys, normalizer = data.source.keys[index], self.normalizer
        keys = np.append(keys, normalizer.keys) if normalizer else keys
        folder = functools.partial(self.cache.space_folder, keys) if self.cache else None
        return EmbeddingSpace(lambda: examples, index, layer_groups, folder, normalizer)
