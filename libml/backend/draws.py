"""Random numbers as a pure function of (seed, step, name), so that there is no state to save."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from libml.backend.tensorflow import tf

_PHILOX = 1
_QUANTILES = 4096


def stream_key(seed: int, name: str) -> int:
    """A 63-bit key for the named stream of a run."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{name}".encode()).digest()[:8]) >> 1


def uniform(key: tf.Tensor | int, position: tf.Tensor | int, shape: Sequence[int]) -> tf.Tensor:
    """float32 in [0, 1), from that position of the stream with that key.

    XLA and the plain graph draw the same Philox bits but make different floats of them, so the
    floats are made here.
    """
    words = tf.cast(
        tf.stack([tf.convert_to_tensor(w, tf.int64) for w in (key, 0, position)]), tf.uint64
    )
    bits = tf.raw_ops.StatelessRandomUniformFullIntV2(
        shape=shape, key=words[:1], counter=words[1:], alg=_PHILOX, dtype=tf.uint32
    )
    return tf.cast(tf.bitwise.right_shift(bits, 9), tf.float32) / 2**23


@dataclass(frozen=True)
class Draws:
    """The random numbers of one step. The same name always gives the same numbers."""

    seed: int
    step: tf.Tensor | int
    prefix: str = ""

    def scope(self, name: str) -> Draws:
        """Draws that are independent of those in every other scope."""
        return Draws(self.seed, self.step, f"{self.prefix}{name}/")

    def uniform(self, name: str, shape: Sequence[int]) -> tf.Tensor:
        """float32 in [0, 1)."""
        return uniform(stream_key(self.seed, self.prefix + name), self.step, shape)

    def integers(self, name: str, shape: Sequence[int], low: int, high: int) -> tf.Tensor:
        """int32 from `low` to `high`, both included."""
        return low + tf.cast(self.uniform(name, shape) * (high - low + 1), tf.int32)

    def normal(self, name: str, shape: Sequence[int]) -> tf.Tensor:
        """float32 with mean 0 and variance 1."""
        return tf.math.ndtri(self.uniform(name, shape) + 2**-24)  # Half a step keeps it off 0.

    def beta(self, name: str, shape: Sequence[int], alpha: float) -> tf.Tensor:
        """float32 from Beta(alpha, alpha), by its quantiles: XLA compiles no gamma sampler."""
        from scipy.special import betaincinv  # Slow to import, and few methods need it.

        quantiles = betaincinv(alpha, alpha, (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
        picks = self.integers(name, shape, 0, _QUANTILES - 1)
        return tf.gather(quantiles.astype(np.float32), picks)

    def permutation(self, name: str, size: int) -> tf.Tensor:
        """0 to size - 1 in random order. XLA compiles a sort, but not a shuffle."""
        return tf.argsort(self.uniform(name, [size]), stable=True)
