"""Gathers the raw examples of a block of steps into arrays of a fixed shape."""

import numpy as np

from libml.data.dataset import Dataset
from libml.data.sampler import BalancedSampler, Sampler

_BLOCK_BYTES = 32 << 20
_BLOCK_STEPS = 128


class Feed:
    """The labelled and the unlabelled stream of a run."""

    def __init__(
        self, data: Dataset, labeled: int, unlabeled: int, seed: int, balanced: bool = False
    ) -> None:
        """`labeled` and `unlabeled` are the examples of each kind in a step."""
        self._source = data.source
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
        return {name: self._padded(array) for name, array in arrays.items()}

    def _padded(self, array: np.ndarray) -> np.ndarray:
        padded = np.zeros((self.capacity, *array.shape[1:]), array.dtype)
        padded[: len(array)] = array
        return padded
