"""A pretrained network that only gives features. Nothing is built until an image needs it."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from libml.backend.nvidia import card_expected
from libml.networks.classifier import Classifier, ClassifierSettings, build_classifier
from libml.networks.embedding import embedded, embedder
from libml.networks.lite import LiteModel, converted
from libml.networks.pretrained import TRANSFORMERS
from libml.networks.settings import NetworkSettings
from libml.networks.weights import backbone_of, identity_of
from libml.utils.errors import UserError
from libml.utils.files import cache_root, digest, read_npz, write_npz

_FORMAT = 1  # Raise it when a network's embedding changes; cached features are then unused.


class Backbone:
    """The frozen network of some settings, for images of one shape."""

    def __init__(self, network: NetworkSettings, shape: tuple[int, ...], cache_dir: str) -> None:
        self._network, self._shape = network, shape
        self.arch, self.layer_groups = network.arch, network.layer_groups()
        self.identity = digest([_FORMAT, *identity_of(backbone_of(network)), shape])
        self._file = cache_root(cache_dir) / "models" / f"{self.arch}-{self.identity[:16]}-1.npz"

    def embedded(self, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The features of each image."""
        for first in (remaining := iter(images)):
            yield from self._embedded(itertools.chain([first], remaining))

    @functools.cached_property
    def _embedded(self) -> Callable[[Iterable[np.ndarray]], Iterator[np.ndarray]]:
        if self._network.quantized() or (self.arch in TRANSFORMERS and not card_expected()):
            return LiteModel(self._lite_model()).embedded
        return functools.partial(embedded, embedder(self._built()), self._shape)

    def _lite_model(self) -> bytes:
        """Making it takes some seconds, so it is kept in the cache if that can be written."""
        with contextlib.suppress(UserError):
            return read_npz(self._file)["model"].tobytes()
        model = converted(self._built(), self._network.quantized())
        with contextlib.suppress(UserError, OSError):
            write_npz(self._file, {"model": np.frombuffer(model, np.uint8)})
        return model

    def _built(self) -> Classifier:
        settings = ClassifierSettings.of(vars(self._network) | {"precision": "float32"})
        return build_classifier(settings, self._shape, 2, seed=0)
