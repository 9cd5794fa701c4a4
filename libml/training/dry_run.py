"""`--dry_run`: a run's time and memory on this machine, from a few of its steps."""

from __future__ import annotations

import math
import resource
import statistics
import sys
import time
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from libml.backend.tensorflow import load_tensorflow, tf
from libml.backend.workers import join_workers
from libml.store.checkpoints import saved_in
from libml.store.folder import FolderSettings, RunFolder
from libml.training.loop import Loop
from libml.training.run import Control, train_run, trainer_of
from libml.training.scratch import scratch_copy
from libml.training.trainer import Trainer
from libml.utils.console import duration, in_bytes, muted
from libml.utils.errors import UserError

if TYPE_CHECKING:
    from libml.model import Model

_STEP_SECONDS, _FEWEST_BLOCKS, _EVALUATION_SECONDS = 4.0, 3, 2.0  # How long each is measured.


class Cost(NamedTuple):
    """What a whole run takes, with its guide or its pre-training."""

    steps: int
    seconds: float
    memory: int  # The most bytes that the process has held.
    gpu_memory: int  # The same on the fullest GPU.
    disk: int  # The bytes of the checkpoints that are kept.

    def __str__(self) -> str:
        gpu = f", {in_bytes(self.gpu_memory)} on a GPU" if self.gpu_memory else ""
        return (
            f"{self.steps:,} steps in about {duration(self.seconds)}, with {in_bytes(self.memory)} "
            f"of memory{gpu} and {in_bytes(self.disk)} of checkpoints"
        )


def dry_run(model: Model) -> Cost:
    """Filling the cache is not counted, since the real run will find it filled."""
    if join_workers().count > 1:
        raise UserError("--dry_run measures one process. Run it on one node, with one task.")
    with scratch_copy(model) as twin:
        with muted():
            trainer_of(twin).images()
        meter = _Meter()
        load_tensorflow()
        meter.leave_out(twin)
        meter.run(Trainer(twin, meter.run), asked=True)
    seconds = time.monotonic() - meter.started + meter.skipped
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # In bytes only on macOS.
    gpus = tf.config.list_logical_devices("GPU")
    peaks = (tf.config.experimental.get_memory_info(gpu.name)["peak"] for gpu in gpus)
    memory *= 1 if sys.platform == "darwin" else 1024
    return Cost(meter.steps, seconds, memory, max(peaks, default=0), meter.disk)


class _Meter:
    """Begins runs as usual, and adds up the time of the work that it then skips."""

    def __init__(self) -> None:
        self.started, self.skipped, self.steps, self.disk = time.monotonic(), 0.0, 0, 0

    def leave_out(self, model: Model) -> None:
        """Compute the embeddings of a frozen run or a guide, with the clock stopped."""
        began = time.monotonic()
        with muted():
            trainer = trainer_of(model)
            for one in trainer, *trainer.prerequisites():
                one.load()
        self.started += time.monotonic() - began

    def run(self, trainer: Trainer, **options: Any) -> RunFolder:
        """In place of `train_run`."""
        folder = train_run(trainer, control=Control(drive=self._sample, is_kept=False), **options)
        self.disk += sum(path.stat().st_size for path in saved_in(folder.path / "tf"))
        return folder

    def _sample(self, loop: Loop) -> None:
        length, began = loop.settings, time.monotonic()
        loop.folder.save(0, loop.finite_state(), {})
        saving = time.monotonic() - began
        done, step = _step_seconds(loop)
        reports, saves = (
            math.ceil(loop.total * length.batch / 1024 / period)
            for period in (length.report_kimg, length.save_kimg)
        )
        training = (loop.total - done) * step + _evaluation_seconds(loop, reports)
        saves = max(saves, int(training / 60 / max(length.save_minutes, 1 / 60)))
        self.skipped += training + saves * saving
        self.steps += loop.total
        kept = FolderSettings.of(loop.folder.experiment.settings).keep_ckpt or math.inf
        self.disk += int(min(saves, kept - 1)) * saved_in(loop.folder.path / "tf")[0].stat().st_size


def _step_seconds(loop: Loop) -> tuple[int, float]:
    """The steps that were taken, and the seconds of one. The first also compiles the step."""
    ends, seconds = [0], list[float]()
    for end, _, spent in loop.blocks(0):
        ends.append(end)
        seconds.append(spent)
        if len(seconds) > _FEWEST_BLOCKS and sum(seconds[1:]) >= _STEP_SECONDS:
            break
    sizes = np.diff(ends)[1:]
    return ends[-1], statistics.median(np.repeat(seconds[1:] / sizes, sizes)) if len(sizes) else 0.0


def _evaluation_seconds(loop: Loop, reports: int) -> float:
    """The seconds that all reports take, less those that were spent to find that out."""
    times: list[float] = []

    def enough() -> bool:
        times.append(time.monotonic())
        return len(times) > _FEWEST_BLOCKS and times[-1] - times[1] >= _EVALUATION_SECONDS

    loop.evaluate(enough, last=False)
    batches = np.diff(times[1:]) if len(times) > 2 else np.zeros(1)
    return float(np.median(batches)) * (reports * loop.evaluate.batch_count() - len(times))
