"""Gathers the raw examples of a block of steps into arrays of a fixed shape."""

from collections.abc import Callable, Mapping

import numpy as np

from libml.data.dataset import Dataset
from libml.data.sampler import BalancedSampler, Sampler

_BLOCK_BYTES = 32 << 20
_BLOCK_STEPS = 128
# From a block's arrays and its first step to further arrays, which hold augmented images.
MakeViews = Callable[[Mapping[str, np.ndarray], int], dict[str, np.ndarray]]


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
    ) -> None:
        """`labeled` and `unlabeled` are the examples of each kind in a step."""
        self._source, self._make_views = data.source, make_views
        rows = data.in_order(data.labeled)
        self._labeled = Sampler(rows, labeled, seed, "labeled")
        if balanced:
            labels = data.source.train_labels[rows]
            members = [rows[labels == label] for label in np.unique(labels)]
            self._labeled = BalancedSampler(members, labeled, seed, "labeled")
        self._unlabeled = Sampler(data.in_order(data.unlabeled), unlabeled, seed, "unlabeled")
        step_bytes = (labeled + unlabeled) * data.source.train_images[0].nbytes
        self.capacity = min(max(_BLOCK_BYTES // step_bytes, 1), _BLOCK_STEPS)

    def block(self, step: int, count: int) -> dict[str, np.ndarray]:
        """Steps `step` to `step + count - 1` on the first axis, padded with zeros to `capacity`."""
        x, u = self._labeled.batches(step, count), self._unlabeled.batches(step, count)
        images = self._source.train_images
        arrays = {
            "x": images[x],
            "x_index": x.astype(np.int32),
            "labels": self._source.train_labels[x],
            "u": images[u],
            "u_index": u.astype(np.int32),
        }
        arrays |= self._make_views(arrays, step) if self._make_views else {}
        return {name: self._padded(array) for name, array in arrays.items()}

    def _padded(self, array: np.ndarray) -> np.ndarray:
        padded = np.zeros((self.capacity, *array.shape[1:]), array.dtype)
        padded[: len(array)] = array
        return padded
