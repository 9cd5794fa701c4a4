"""Runs a block of steps in one call: compiled into a loop, or for debugging in plain Python."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from libml.backend.tensorflow import tf

StepFunction = Callable[[dict[str, "tf.Tensor"]], dict[str, "tf.Tensor"]]
Block = Callable[[dict[str, np.ndarray], int], dict[str, float]]


def examples_of(block: dict[str, np.ndarray], number: int = 0) -> dict[str, tf.Tensor]:
    """Those of one step of a block from `Feed`."""
    return {name: tf.constant(array[number]) for name, array in block.items()}


def run_eagerly(step: StepFunction, block: dict[str, np.ndarray], count: int) -> dict[str, float]:
    """What a `CompiledBlock` computes, with no graph."""
    for number in range(count):
        scalars = {name: float(value) for name, value in step(examples_of(block, number)).items()}
        if not math.isfinite(scalars["losses/total"]):
            break
    return scalars


class CompiledBlock:
    """Runs the first `count` steps of a block from `Feed`.

    The count is an argument, not a shape, so that XLA compiles once for blocks of every length.
    """

    def __init__(self, step: StepFunction, example: dict[str, np.ndarray], xla: bool) -> None:
        self._source = step  # A graph does not keep its variables alive, and this does.
        specs = {name: tf.TensorSpec(array.shape, array.dtype) for name, array in example.items()}
        self._step = tf.function(step, autograph=False).get_concrete_function(
            {name: tf.TensorSpec(spec.shape[1:], spec.dtype) for name, spec in specs.items()}
        )
        signature = [specs, tf.TensorSpec([], tf.int32)]
        self.function = tf.function(self._loop, signature, autograph=False, jit_compile=xla)

    def __call__(self, block: dict[str, np.ndarray], count: int) -> dict[str, float]:
        """The scalars of the last step run. The block ends early at a step with one not finite."""
        return {name: float(value) for name, value in self.function(block, count).items()}

    def _loop(self, block: dict[str, tf.Tensor], count: tf.Tensor) -> dict[str, tf.Tensor]:
        def going(done: tf.Tensor, scalars: dict[str, tf.Tensor]) -> tf.Tensor:
            return (done < count) & tf.math.is_finite(scalars["losses/total"])

        def advance(done: tf.Tensor, _: object) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
            return done + 1, self._step({name: tf.gather(block[name], done) for name in block})

        start = tf.constant(0), dict.fromkeys(self._step.structured_outputs, tf.constant(0.0))
        return tf.while_loop(going, advance, start, parallel_iterations=1)[1]
