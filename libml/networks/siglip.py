"""A pile's images and any words, as SigLIP's vectors. Nothing is fetched until one is needed."""

from __future__ import annotations

import functools
import hashlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from libml.data.given import Pictures
from libml.data.images import Shape, Sizing, conform
from libml.data.settings import DataSettings
from libml.data.source import DecodedData
from libml.embeddings.cache import FeatureCache
from libml.embeddings.layer_groups import WHOLE, part_count
from libml.networks import weights
from libml.networks.backbone import Backbone
from libml.networks.pretrained import SIGLIP, TRANSFORMERS
from libml.networks.settings import NetworkSettings
from libml.utils.errors import UserError
from libml.utils.files import digest
from libml.utils.rows import unit

if TYPE_CHECKING:
    from libml.networks.text import TextTower


def fetch_siglip(source: str) -> None:
    """Runs and piles do not record these weights, so only the published ones will do."""
    if weights.sha256_of(_network(source)) != (published := TRANSFORMERS[SIGLIP]).sha256:
        raise UserError(f"--names_weights are not those of hf://{published.repository}.")
    weights.located(SIGLIP, source, weights.TOKENIZER)


def _network(source: str, quantize: bool | None = None) -> NetworkSettings:
    return NetworkSettings.of(
        {"arch": SIGLIP, "frozen": True, "weights": source, "quantize": quantize}
    ).for_guessing()


class Siglip:
    """For those rows of a source. Vectors have length 1, and are cached. Threads may share it."""

    def __init__(
        self, source: DecodedData, rows: np.ndarray, settings: DataSettings, quantize: bool | None
    ) -> None:
        self._network = _network(settings.names_weights, quantize)
        self._source, self._rows, self._cache_dir = source, rows, settings.cache_dir
        self._shape = (side := self._network.sides()[0]), side, 3
        self._lock = threading.Lock()

    def images(self, places: np.ndarray) -> np.ndarray:
        """Those at some positions among the rows. Each is read again, for its details."""
        source, rows = self._source, self._rows[places]

        def pixels(some: np.ndarray) -> Iterable[np.ndarray]:
            if not source.files:
                return (conform(source.image(row), self._shape) for row in rows[some])
            paths = [source.place_of(source.files[row]) for row in rows[some]]
            return Pictures(paths, Sizing(window=source.window)).every(self._shape)

        with self._lock:
            return unit(self._images.features(source.keyed(rows)[0], pixels))

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        """A row for each."""
        hashes = b"".join(hashlib.sha256(ascii(text).encode()).digest()[:8] for text in texts)
        words = np.array(texts, object)
        with self._lock:
            return unit(self._texts.features(np.frombuffer(hashes, "<u8"), words.__getitem__))

    @functools.cached_property
    def _images(self) -> FeatureCache:
        fetch_siglip(self._network.weights)
        return FeatureCache(
            _Summaries(self._network, self._shape, self._cache_dir), self._cache_dir
        )

    @functools.cached_property
    def _texts(self) -> FeatureCache:
        fetch_siglip(self._network.weights)
        return FeatureCache(_Texts(self._network), self._cache_dir, unit="texts")


class _Summaries(Backbone):
    """The part of an embedding that words are compared with. A smaller copy gives its key."""

    def __init__(self, network: NetworkSettings, shape: Shape, cache_dir: str) -> None:
        super().__init__(network, shape, cache_dir)
        self.identity = digest([self.identity, "summaries"])

    def embedded(self, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        parts = part_count(self.layer_groups)
        return (row[: len(row) // parts] for row in super().embedded(images))


class _Texts:
    """What the cache needs of the other tower."""

    arch, layer_groups = SIGLIP, WHOLE

    def __init__(self, network: NetworkSettings) -> None:
        self._weights, self.identity = (
            network.weights,
            digest([weights.sha256_of(network), "texts"]),
        )

    def embedded(self, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        return map(self._tower.embedding, map(str, images))

    @functools.cached_property
    def _tower(self) -> TextTower:
        from libml.backend.tensorflow import load_tensorflow

        load_tensorflow()  # Quietly, before Keras does.
        from libml.networks.text import TextTower

        return TextTower(self._weights)
