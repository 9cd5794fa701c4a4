"""The devices that train a run, each with its own copy of the step."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Annotated

from libml.backend.tensorflow import tf
from libml.backend.workers import Workers
from libml.config.fields import UNHASHED
from libml.config.settings import Settings
from libml.data.feed import Feed, Share
from libml.training.step.blocks import Block, CompiledBlock, run_eagerly
from libml.training.step.replica import Replica
from libml.training.step.step import Step
from libml.utils.console import muted
from libml.utils.errors import UserError


class DeviceSettings(Settings):
    """Devices"""

    xla: Annotated[
        bool | None, "Compile with XLA. By default on a GPU only: it is slower on a CPU.", UNHASHED
    ] = None
    eager: Annotated[
        bool,
        "Run loss() as plain Python on one device, so that print, .numpy() and breakpoints work.",
        UNHASHED,
    ] = False
    sync_bn: Annotated[
        bool | None,
        "Normalise over the batches of all devices, so that several compute what one does. Slower, "
        "and off by default on GPUs.",
        UNHASHED,
    ] = None


def uses_xla(settings: DeviceSettings) -> bool:
    """Whether the step and evaluation are compiled with XLA."""
    if settings.xla is None:
        return not settings.eager and bool(tf.config.get_visible_devices("GPU"))
    return settings.xla


@functools.cache
def _mirrored(devices: tuple[tf.config.LogicalDevice, ...]) -> tf.distribute.Strategy:
    """One for all the runs of a process. A second would give its exchanges the first one's keys."""
    return tf.distribute.MirroredStrategy(list(devices))


class Devices:
    """All visible GPUs of all workers; without any, their CPUs."""

    def __init__(self, settings: DeviceSettings, feature_type: str, workers: Workers) -> None:
        gpus = tf.config.list_logical_devices("GPU")
        local = gpus or tf.config.list_logical_devices("CPU")
        self._workers, self._strategy = workers, workers.strategy
        self._eager = settings.eager
        if settings.eager and (settings.xla or workers.count > 1):
            raise UserError("--eager runs plain Python in one process, so without --xla or srun.")
        if self._strategy is None and len(local) > 1 and not settings.eager:
            self._strategy = _mirrored(tuple(local))
        self._count = self._strategy.num_replicas_in_sync if self._strategy else 1
        self.share: Share | None = None  # Once there is a `block`, if that needs only some rows.
        self._xla, self._feature_type = uses_xla(settings), feature_type
        self._sync_bn = not gpus if settings.sync_bn is None else settings.sync_bn

    def describe(self) -> str:
        """The devices, and how they are used."""
        gpus = tf.config.get_visible_devices("GPU")
        details = tf.config.experimental.get_device_details(gpus[0]) if gpus else {}
        text = details.get("device_name", "GPU" if gpus else "CPU") + " with XLA" * self._xla
        text += ", eager" * self._eager + f", {self._feature_type}"
        if self._count == 1:
            return text
        workers = f", {self._workers.count} workers" * (self._workers.count > 1)
        return f"{self._count} x {text}{workers}, --{'' if self._sync_bn else 'no'}sync_bn"

    def block(
        self, first: Step, another: Callable[[], Step], feed: Callable[[Share | None], Feed]
    ) -> Block:
        """Steps on all devices, which start from the state of the chief's `first`."""
        strategy = self._strategy
        if self._eager:
            return functools.partial(run_eagerly, first)
        if strategy is None:
            return CompiledBlock(first, feed(None).block(0, 1), self._xla)
        steps = self._copies(first, another, strategy.extended.worker_devices)
        # With --sync_bn the devices compute what one does, down to each image's augmentation.
        even = not any(rows % self._count for rows in first.batch_sizes)
        apart = even and not self._sync_bn and not first.reads_views()
        if apart:
            local = range(self._workers.index * len(steps), (self._workers.index + 1) * len(steps))
            self.share = Share(local, self._count, whole_labeled=first.augmenter.cta is not None)

        def own_step(raw: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            context = tf.distribute.get_replica_context()
            index = int(tf.get_static_value(context.replica_id_in_sync_group))
            own = steps[index % len(steps)]
            own.replica = Replica(index, self._count, self._sync_bn, self._xla, apart)
            return own(raw)

        def step(raw: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            return strategy.experimental_local_results(strategy.run(own_step, (raw,)))[0]

        return CompiledBlock(step, feed(self.share).block(0, 1), xla=False)

    def _copies(self, first: Step, another: Callable[[], Step], devices: list[str]) -> list[Step]:
        """Plain variables on each device: mirrored ones would need a rule for every assignment."""
        steps = [first]
        for device in devices[1:]:
            with tf.device(device), muted():
                steps.append(another())
        arrays = {name: variable.numpy() for name, variable in first.variables().items()}
        arrays = self._workers.arrays_from_chief(arrays)
        for step in steps:
            for name, variable in step.variables().items():
                variable.assign(arrays[name])
        return steps
