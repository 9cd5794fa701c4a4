"""Gathers the raw examples of a block of steps into arrays of a fixed shape."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from libml.backend.draws import stream_key
from libml.data.dataset import Dataset
from libml.data.sampler import BalancedSampler, Sampler
from libml.data.streaming.crops import DRAWS
from libml.data.streaming.images import StreamedImages

_BLOCK_BYTES = 32 << 20
_BLOCK_STEPS = 128
# From a block's arrays and its first step to further arrays, which hold augmented images.
MakeViews = Callable[[Mapping[str, np.ndarray], int], dict[str, np.ndarray]]


class Share(NamedTuple):
    """The rows of a batch that one worker's devices use: they are dealt out in turn."""

    own: range
    devices: int  # Of all workers.
    whole_labeled: bool  # CTAugment's probe takes the whole labelled batch.


class Feed:
    """The labelled and the unlabelled stream of a run."""

    def __init__(
        self,
        data: Dataset,
        labeled: int,
        unlabeled: int,
        seed: int,
        balanced: bool = False,
        make_views: MakeViews | None = None,
        share: Share | None = None,
    ) -> None:
        """`labeled` and `unlabeled` are the examples of each kind in a step.

        Of streamed images, a block has only the worker's `share`.
        """
        self._seed, self._share = seed, share
        self._source, self._make_views = data.source, make_views
        rows = data.in_order(data.labeled)
        self._labeled = Sampler(rows, labeled, seed, "labeled")
        if balanced:
            labels = data.source.train_labels[rows]
            members = [rows[labels == label] for label in np.unique(labels)]
            self._labeled = BalancedSampler(members, labeled, seed, "labeled")
        self._unlabeled = Sampler(data.in_order(data.unlabeled), unlabeled, seed, "unlabeled")
        step_bytes = (
            (labeled + unlabeled) * math.prod(data.shape) * data.source.train_images.dtype.itemsize
        )
        self.capacity = min(max(_BLOCK_BYTES // step_bytes, 1), _BLOCK_STEPS)

    def block(self, step: int, count: int) -> dict[str, np.ndarray]:
        """Steps `step` to `step + count - 1` on the first axis, padded with zeros to `capacity`."""
        x, u = self._labeled.batches(step, count), self._unlabeled.batches(step, count)
        arrays = {
            "x": self._images(x, step, "x"),
            "x_index": x.astype(np.int32),
            "labels": self._source.train_labels[x],
            "u": self._images(u, step, "u"),
            "u_index": u.astype(np.int32),
        }
        arrays |= self._make_views(arrays, step) if self._make_views else {}
        return {name: self._padded(array) for name, array in arrays.items()}

    def _images(self, rows: np.ndarray, first: int, name: str) -> np.ndarray:
        images: Any = self._source.train_images
        if not isinstance(images, StreamedImages):
            return images[rows]
        key, draws = stream_key(self._seed, f"crops/{name}"), np.empty((*rows.shape, DRAWS))
        for step, own in enumerate(draws, first):
            own[...] = np.random.PCG64([key, step]).random_raw(own.shape) >> np.uint64(11)
        if (share := self._share) and not (name == "x" and share.whole_labeled):
            wanted = np.isin(np.arange(rows.shape[1]) % share.devices, share.own)
            rows, draws = rows[:, wanted], draws[:, wanted]
        crops = images.crops(rows.ravel(), draws.reshape(-1, DRAWS) / 2**53)
        return crops.reshape(*rows.shape, *images.shape[1:])

    def _padded(self, array: np.ndarray) -> np.ndarray:
        if len(array) == self.capacity:
            return array
        padded = np.zeros((self.capacity, *array.shape[1:]), array.dtype)
        padded[: len(array)] = array
        return padded
