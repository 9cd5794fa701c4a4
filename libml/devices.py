"""The devices that train a run, each with its own copy of the method."""

from __future__ import annotations

import copy
import os
from typing import Annotated

import numpy as np

from libml import nvidia
from libml.backend import tf
from libml.blocks import CompiledBlock
from libml.console import muted
from libml.data.dataset import Dataset
from libml.learner import Learner
from libml.precision import capabilities
from libml.replica import Replica
from libml.settings import UNHASHED, Settings
from libml.workers import Workers


class DeviceSettings(Settings):
    """Devices"""

    xla: Annotated[
        bool | None, "Compile with XLA. By default on a GPU only: it is slower on a CPU.", UNHASHED
    ] = None
    sync_bn: Annotated[
        bool | None,
        "Normalise over the batches of all devices, so that several compute what one does. Slower, "
        "and off by default on GPUs.",
        UNHASHED,
    ] = None

    def uses_xla(self) -> bool:
        """Whether the step and evaluation are compiled with XLA."""
        return bool(tf.config.get_visible_devices("GPU")) if self.xla is None else self.xla


class Devices:
    """All visible GPUs of all workers; without any, their CPUs."""

    def __init__(self, settings: DeviceSettings, feature_type: str, workers: Workers) -> None:
        gpus = tf.config.list_logical_devices("GPU")
        local = gpus or tf.config.list_logical_devices("CPU")
        self._workers, self._strategy = workers, workers.strategy
        if self._strategy is None and len(local) > 1:
            self._strategy = tf.distribute.MirroredStrategy(local)
        self._count = self._strategy.num_replicas_in_sync if self._strategy else 1
        self._xla, self._feature_type = settings.uses_xla(), feature_type
        self._sync_bn = not gpus if settings.sync_bn is None else settings.sync_bn

    def describe(self) -> str:
        """The devices, and how they are used."""
        gpus = tf.config.get_visible_devices("GPU")
        details = tf.config.experimental.get_device_details(gpus[0]) if gpus else {}
        text = details.get("device_name", "GPU" if gpus else "CPU") + " with XLA" * self._xla
        text += f", {self._feature_type}"
        if self._count == 1:
            return text
        workers = f", {self._workers.count} workers" * (self._workers.count > 1)
        return f"{self._count} x {text}{workers}, --{'' if self._sync_bn else 'no'}sync_bn"

    def block(
        self, learner: Learner, data: Dataset, example: dict[str, np.ndarray]
    ) -> CompiledBlock:
        """Steps of `learner` on all devices, which start from its state in the chief."""
        strategy = self._strategy
        if strategy is None:
            return CompiledBlock(learner._step, example, self._xla)
        copies = self._copies(learner, data, strategy.extended.worker_devices)

        def own_step(raw: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            context = tf.distribute.get_replica_context()
            index = int(tf.get_static_value(context.replica_id_in_sync_group))
            own = copies[index % len(copies)]
            own._replica = Replica(index, self._count, self._sync_bn, self._xla)
            return own._step(raw)

        def step(raw: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            return strategy.experimental_local_results(strategy.run(own_step, (raw,)))[0]

        return CompiledBlock(step, example, xla=False)

    def _copies(self, learner: Learner, data: Dataset, devices: list[str]) -> list[Learner]:
        """Plain variables on each device: mirrored ones would need a rule for every assignment."""
        copies = [copy.copy(learner) for _ in devices]  # The first shares the learner's variables.
        for other, device in zip(copies[1:], devices[1:], strict=True):
            with tf.device(device), muted():
                other._build(data)
        arrays = {name: variable.numpy() for name, variable in learner.state().items()}
        arrays = self._workers.arrays_from_chief(arrays)
        for other in copies:
            for name, variable in other.state().items():
                variable.assign(arrays[name])
        return copies


def hardware_concerns() -> list[str]:
    """What may keep this machine's GPUs from training, or slow them down."""
    if not tf.config.get_visible_devices("GPU"):
        if not nvidia.card_expected():
            return []
        unseen = "This machine has an NVIDIA GPU that TensorFlow cannot see, so it uses the CPU."
        return [f"{unseen} {nvidia.why_unseen()}"]
    concerns = [nvidia.card_concern(capability) for capability in sorted(set(capabilities()))]
    if hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) == 1:
        concerns.append(
            "This process has one CPU to compile, gather images and drive the GPU. Under Slurm, "
            "ask for four a GPU with --cpus-per-task."
        )
    return list(filter(None, concerns))
