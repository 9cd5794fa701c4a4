"""Times the start of a real run, and prints the figures as a last line of JSON.

python -m benchmarks.one_run SECONDS METHOD [FLAGS]
"""

from __future__ import annotations

import contextlib
import json
import math
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from libml import Model, tf
from libml.augment.augmenter import Augmenter
from libml.backend.draws import Draws
from libml.config.flags import parse_flags
from libml.data.feed import Feed
from libml.data.loading import dataset_name
from libml.training.devices import uses_xla
from libml.training.evaluation import batch_shape, compiled_predict
from libml.training.loop import Loop
from libml.training.method import load_method
from libml.training.run import trainer_of
from libml.training.step.blocks import CompiledBlock
from libml.training.trainer import Trainer

_FEWEST_BLOCKS = 3


class _Enough(Exception):
    """Ends the run once it is measured."""


def measure(model: Model, seconds: float) -> dict[str, float]:
    """Train for about that long after the first step, through the product's own loop."""
    figures: dict[str, float] = {}
    blocks, trainer = Loop.blocks, trainer_of(model)

    def timed(loop: Loop, step: int) -> Iterator[Any]:
        ends, clocks, memory = [], [], []
        for block in blocks(loop, step):
            ends.append(block[0])
            clocks.append(time.time())
            memory.append(_memory("RssAnon"))
            if len(ends) > _FEWEST_BLOCKS and clocks[-1] - clocks[0] >= seconds:
                break
            yield block
        steps = [(clocks[i] - clocks[i - 1]) / (ends[i] - ends[i - 1]) for i in range(1, len(ends))]
        figures.update(first_step_at=clocks[0], step=statistics.median(steps), steps=ends[-1])
        figures.update(own_early=memory[len(memory) // 4], own_late=memory[-1])
        figures["evaluation"] = _evaluation_rate(model, trainer)
        figures["peak"] = _memory("VmHWM")
        figures["input"] = _input_seconds(model, trainer, loop.feed)
        figures["forward_flop"] = _forward_flop(model.classifier.description.model)
        raise _Enough

    with mock.patch.object(Loop, "blocks", timed), contextlib.suppress(_Enough):
        model.train()
    return figures


def fastest(work: Callable[[], object], repeats: int) -> float:
    """The least seconds that the work takes, after a first time that may compile it."""
    work()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def _evaluation_rate(model: Model, trainer: Trainer) -> float:
    """Images a second, each through the averaged and the raw weights."""
    data, xla = trainer.load(), uses_xla(trainer.settings.devices)
    predict = compiled_predict(model.classifier, shape := batch_shape(data, xla), xla)
    images = data.source.test_images[: shape[0]]
    return len(images) / fastest(lambda: predict(images).numpy(), 3)


def _input_seconds(model: Model, trainer: Trainer, feed: Feed) -> float:
    """A step's gathering and augmentation, with CTAugment's probe but for its network pass."""
    settings, xla = trainer.settings, uses_xla(trainer.settings.devices)
    name = dataset_name(settings.data).name
    augmenter = Augmenter(settings.step.augment, model.views, name, model.classifier.form)

    def classify(images: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(images, (1, 2, 3))[:, None] * tf.ones(model.sizes.classes)

    def step(raw: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        draws = Draws(0, model.seen.assign_add(1))
        views = tf.nest.flatten(augmenter(raw, draws))
        probed = augmenter.probe(raw["x"], raw["labels"], classify, draws.scope("probe"))
        return probed | {"losses/total": tf.add_n([tf.reduce_sum(view) for view in views])}

    block, count = CompiledBlock(step, feed.block(0, 1), xla), feed.capacity
    return fastest(lambda: block(feed.block(0, count), count), 2) / count


def _forward_flop(network: tf.keras.Model) -> int:
    """Multiplications and additions of the kernels, for one image."""
    return sum(
        2 * math.prod(layer.kernel.shape) * math.prod(layer.output.shape[1:-1])
        for layer in network.layers
        if hasattr(layer, "kernel")
    )


def _memory(field: str) -> int:
    """Bytes, from Linux's account of this process."""
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kilobytes)


if __name__ == "__main__":
    method = load_method(sys.argv[2])
    print(
        json.dumps(
            measure(method(**parse_flags(method.fields(), sys.argv[3:])), float(sys.argv[1]))
        )
    )
