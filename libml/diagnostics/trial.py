"""The doctor's work with TensorFlow. Each task is a process, since a failing GPU can kill one.

python -m libml.diagnostics.trial TASK OUTPUT SETTINGS_AS_JSON
"""

from __future__ import annotations

import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from libml.backend.hardware import hardware_concerns
from libml.backend.tensorflow import tf
from libml.backend.workers import Workers
from libml.data.dataset import Dataset
from libml.data.names import DatasetName
from libml.data.source import DecodedData
from libml.training.devices import Devices, uses_xla
from libml.training.evaluation import Evaluator
from libml.training.method import load_method
from libml.training.run import trainer_of
from libml.training.step.blocks import Block
from libml.training.step.step import Step
from libml.training.trainer import Trainer
from libml.utils.console import muted
from libml.utils.files import write_json

# Between them these have every kind of state: CTAugment's rates and a table of integers; Adam,
# whitening and a table of floats; a Keras layer and a queue. Every term is at work from the start.
METHODS: dict[str, dict[str, Any]] = {
    "flexmatch": {"augment": "d.d.ctac", "adepth": 1, "uratio": 1, "confidence": 0.0},
    "temporal_ensembling": {"optimizer": "adam", "adam_epsilon": 0.1, "whiten": True},
    "remixmatch": {"augment": "d.d.d", "w_kl": 0.0},
}
_SMALL = {"filters": 16, "repeat": 1, "scales": 1, "dropout": 0.1, "lr": 0.01, "warmup_pos": 0.0}
_STEPS, _TIMED_SECONDS = 3, 3.0


def describe() -> dict[str, Any]:
    """The GPUs, what may be wrong with them, and the CUDA libraries that TensorFlow has loaded."""
    cards = []
    for gpu in tf.config.get_visible_devices("GPU"):
        details = tf.config.experimental.get_device_details(gpu)
        capability = ".".join(map(str, details.get("compute_capability", "?")))
        cards.append(f"{details.get('device_name', 'GPU')}, compute capability {capability}")
    maps = Path("/proc/self/maps")
    loaded = maps.read_text(errors="replace") if maps.exists() else ""
    libraries = sorted(set(re.findall(r"/.*/lib(?:cudart|cudnn|cublas|nccl)\.so.*", loaded)))
    return {"cards": cards, "concerns": hardware_concerns(), "libraries": libraries}


def steps(cpus: int = 1, **settings: Any) -> dict[str, Any]:
    """How a few steps of each method change each kind of its state. The CPU is `cpus` devices."""
    logical = [tf.config.LogicalDeviceConfiguration()] * cpus
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], logical)
    data, changes = _stand_in(count=64, side=8), dict[str, list[float]]()
    for name, own in METHODS.items():
        trainer = trainer_of(load_method(name)(**_SMALL | own | settings))
        step, block, devices = _compiled(trainer, data)
        before = {path: variable.numpy() for path, variable in step.variables().items()}
        scalars = block(trainer.feed(data).block(0, _STEPS), _STEPS)
        changes[f"{name}'s loss"] = [scalars["losses/total"]]
        for path, variable in step.variables().items():
            if not path.startswith("loss_scale"):  # It moves in float16 alone.
                kind = path.split("/")[: 2 if path.startswith(("classifier", "solver")) else 1]
                change = np.ravel(variable.numpy() - before[path]).tolist()
                changes.setdefault(f"{name}'s {'/'.join(kind)}", []).extend(change)
    Evaluator.of(step.classifier, data, uses_xla(trainer.settings.devices), Workers())()
    return {"devices": devices, "precision": step.classifier.feature_type, "changes": changes}


def speed(**settings: Any) -> dict[str, Any]:
    """Seconds for a step of pseudo_label at its defaults, on images of CIFAR-10's size."""
    trainer, data = trainer_of(load_method("pseudo_label")(**settings)), _stand_in(1024, side=32)
    (step, block, devices), feed = _compiled(trainer, data), trainer.feed(data)
    arrays, count, spent, rates = feed.block(0, feed.capacity), 1, 0.0, []
    block(arrays, 1)  # Compiles.
    while spent < _TIMED_SECONDS:
        started = time.perf_counter()
        block(arrays, count)
        seconds = time.perf_counter() - started
        rates.append(seconds / count)
        count, spent = min(max(int(count / seconds), 1), feed.capacity), spent + seconds
    total = step.settings.length.last_step(0)
    return {"devices": devices, "step": statistics.median(rates), "steps": total}


def _compiled(trainer: Trainer, data: Dataset) -> tuple[Step, Block, str]:
    """The steps as training would run them, and on what. The weights start alike on any device."""
    step = trainer.build(data)
    trainer.initialize(step, data)
    generator = np.random.default_rng(0)
    for weight in step.trained.values():
        if weight.shape.rank > 1:
            inputs = weight.shape[:-1].num_elements()
            weight.assign(generator.normal(0, (2 / inputs) ** 0.5, weight.shape))
    step.classifier.restart_average()
    step.loss_scale.factor.assign(256)  # Training finds its scale by losing steps to overflow.
    devices = Devices(trainer.settings.devices, step.classifier.feature_type, Workers())
    return step, trainer.compile(step, data, devices), devices.describe()


def _stand_in(count: int, side: int) -> Dataset:
    """Noisy images, each of three classes bright in one colour."""
    rows = np.arange(count)
    labels = (rows % 3).astype(np.int32)
    images = np.random.default_rng(0).integers(0, 128, (count, side, side, 3), np.uint8)
    images[rows, ..., labels] += 127
    source = DecodedData(
        classes=["red", "green", "blue"],
        train_images=images,
        train_labels=labels,
        test_images=images[:0],
        test_labels=labels[:0],
        keys=rows,
        digest="",
    )
    return Dataset(DatasetName("stand_in"), source, rows, rows, rows[:0])


def main() -> None:
    """Do the task on the command line."""
    task, output, settings = sys.argv[1:]
    tasks: dict[str, Callable[..., Any]] = {"describe": describe, "steps": steps, "speed": speed}
    with muted():
        write_json(Path(output), tasks[task](**json.loads(settings)))


if __name__ == "__main__":
    main()
