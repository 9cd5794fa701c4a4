"""Random numbers as a pure function of (seed, step, name), so that there is no state to save."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from libml.backend import tf


def stream_key(seed: int, name: str) -> int:
    """A 63-bit key for the named stream of a run."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{name}".encode()).digest()[:8]) >> 1


@dataclass(frozen=True)
class Draws:
    """The random numbers of one step. The same name always gives the same numbers."""

    seed: int
    step: tf.Tensor | int
    prefix: str = ""

    def scope(self, name: str) -> Draws:
        """Draws that are independent of those in every other scope."""
        return Draws(self.seed, self.step, f"{self.prefix}{name}/")

    def key(self, name: str) -> tf.Tensor:
        """A seed for TensorFlow's stateless random ops: int64, (2,)."""
        key = tf.constant(stream_key(self.seed, self.prefix + name), tf.int64)
        return tf.stack([key, tf.cast(self.step, tf.int64)])

    def uniform(self, name: str, shape: Sequence[int]) -> tf.Tensor:
        """float32 in [0, 1). Philox gives the same numbers with and without XLA."""
        return tf.random.stateless_uniform(shape, self.key(name), alg="philox")

    def integers(self, name: str, shape: Sequence[int], low: int, high: int) -> tf.Tensor:
        """int32 from `low` to `high`, both included."""
        return low + tf.cast(self.uniform(name, shape) * (high - low + 1), tf.int32)

    def permutation(self, name: str, size: int) -> tf.Tensor:
        """0 to size - 1 in random order. XLA compiles a sort, but not a shuffle."""
        return tf.argsort(self.uniform(name, [size]), stable=True)
