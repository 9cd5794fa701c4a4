"""Which examples each step sees: a pure function of (seed, step), in NumPy alone."""

import functools

import numpy as np

from libml.backend.draws import stream_key


class Sampler:
    """Batches from an endless run of epochs, each a new permutation of the examples."""

    def __init__(self, examples: np.ndarray, batch: int, seed: int, name: str) -> None:
        self._examples = examples
        self._batch = batch
        self._key = stream_key(seed, name)
        self._epoch = functools.lru_cache(maxsize=2)(self._shuffle)

    def batches(self, step: int, count: int) -> np.ndarray:
        """The examples of `count` steps from `step` on, (count, batch)."""
        start, stop = step * self._batch, (step + count) * self._batch
        size = len(self._examples)
        pieces = [
            self._epoch(epoch)[max(start - epoch * size, 0) : stop - epoch * size]
            for epoch in range(start // size, stop // size + 1)
        ]
        return np.concatenate(pieces).reshape(count, self._batch)

    def _shuffle(self, epoch: int) -> np.ndarray:
        # NumPy keeps a bit generator's stream fixed across versions, but not `permutation`'s.
        keys = np.random.PCG64([self._key, epoch]).random_raw(len(self._examples))
        return self._examples[np.argsort(keys, kind="stable")]


class BalancedSampler(Sampler):
    """Rounds of one example from each class. A class goes through its own in epochs."""

    def __init__(self, members: list[np.ndarray], batch: int, seed: int, name: str) -> None:
        super().__init__(np.arange(len(members)), batch, seed, name)
        self._classes = [Sampler(rows, 1, seed, f"{name}/{i}") for i, rows in enumerate(members)]

    def _shuffle(self, epoch: int) -> np.ndarray:
        return np.array([self._classes[i].batches(epoch, 1)[0, 0] for i in super()._shuffle(epoch)])
