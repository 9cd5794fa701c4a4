"""A run's folder: its record, its reports and its checkpoints."""

import contextlib
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from libml.backend.variables import Variables
from libml.backend.workers import Workers
from libml.config.fields import UNHASHED, Range, as_flags
from libml.config.settings import Settings, base_values
from libml.data.dataset import Dataset
from libml.embeddings.outliers import OutlierDetector
from libml.store.best import BEST, best_report, drop_outdone
from libml.store.checkpoints import Checkpoint, checkpoint_path, newest_whole, saved_in
from libml.store.events import Events
from libml.store.manifest import write_manifest
from libml.store.migrations import current_format
from libml.store.provenance import with_this_start
from libml.store.records import (
    ACCURACY_FILE,
    REPORTS_FILE,
    Experiment,
    StoredRun,
    is_run,
    summary,
)
from libml.utils.console import warn
from libml.utils.errors import UserError, explained
from libml.utils.files import write_json
from libml.utils.headway import made_headway
from libml.utils.locks import locked

# These change a result, but not its folder, so that a run can resume on another kind of device.
ARITHMETIC = ("precision", "xla", "sync_bn")
LABELED_FILE = Path("args/labeled.json")
SPEED = "global_step/sec"  # For TensorBoard alone, since no two runs agree on it.


class FolderSettings(Settings):
    """Run folder"""

    train_dir: Annotated[str, "The folder that holds all runs.", UNHASHED] = "experiments"
    rerun: Annotated[str, "An extra folder level, to repeat a finished run.", UNHASHED] = ""
    keep_ckpt: Annotated[int, "Checkpoints to keep; 0 keeps all.", Range(0), UNHASHED] = 50
    hide_test: Annotated[
        bool, "For tuning: record the test figures, but print only the validation ones.", UNHASHED
    ] = False

    def parent(self) -> Path:
        """Where a run's folder goes. Refuses a place that is itself a run, or lies in one."""
        parent = Path(self.train_dir).expanduser() / self.rerun
        for place in parent, *parent.parents:
            with explained(f"Cannot read the folder {place} (--train_dir moves it)"):
                if is_run(place):
                    raise UserError(
                        f"{place} is a run, and --train_dir is the folder that holds runs. To go "
                        f"on with that one: {shlex.join(['fewlabels', 'resume', str(place)])}"
                    )
        return parent


class RunFolder:
    """Everything that a run writes. Every worker makes each call; only the chief uses the disk."""

    def __init__(self, path: Path, experiment: Experiment, workers: Workers) -> None:
        self.path, self.experiment, self._workers = path, experiment, workers
        self.probe: Callable[[], np.ndarray | None] = lambda: None  # For each checkpoint.
        self.reports: list[dict[str, float]] = []
        self.pending: dict[str, float] = {}  # Of the checkpoint that was resumed.
        self.detector: OutlierDetector | None = None  # Each checkpoint gets it.
        self.keeps_best = False
        self.ended_here = False  # Whether the run had reached an end that has now been moved.
        self._events = Events(self.path / "tf")
        self._in_stats = 0  # Reports.
        self._saved = 0  # The images up to which a checkpoint has the reports.

    def finished(self) -> bool:
        """Whether nothing is left to do. It changes nothing, and so needs no lock."""
        self.reports = self._workers.from_chief(
            self._final_reports() if self._workers.chief else []
        )
        return bool(self.reports)

    @contextlib.contextmanager
    def claimed(self, wait: bool) -> Iterator[None]:
        """Create the folder and keep other processes out. All that follows needs this."""
        with contextlib.ExitStack() as stack:
            if self._workers.chief:
                with explained(f"Cannot create the run folder {self.path} (--train_dir moves it)"):
                    self.path.mkdir(parents=True, exist_ok=True)
                    stack.enter_context(locked(self.path / ".lock", "this run", wait))
                    for left_by_a_kill in self.path.rglob(".*.partial"):
                        left_by_a_kill.unlink()
            yield

    def record(self, device: str, data: Dataset, places: dict[str, str]) -> None:
        """Write what the run is, and how it was started this time: also where its data was."""
        if self._workers.chief:
            earlier = StoredRun.read(self.path) if is_run(self.path) else None
            start = {"device": device, "data": places, "folder": str(self.path.resolve())}
            starts = with_this_start(earlier.starts if earlier else [], start)
            write_manifest(self.path, data)
            write_json(self.path / LABELED_FILE, data.labeled.tolist())
            first_format = earlier.first_format if earlier else current_format()
            self.experiment.write(self.path, first_format, starts)
            self.ended_here = bool(
                earlier and earlier.finished and earlier.images < self.experiment.images
            )
        self.ended_here = self._workers.from_chief(self.ended_here)

    def resume(self, variables: Variables) -> bool:
        """Take the chief back to the newest whole checkpoint, if any. Later reports are dropped."""
        found = None
        if self._workers.chief and (checkpoint := newest_whole(self.path / "tf")):
            checkpoint.restore(variables)
            found, self.detector = (checkpoint.reports, checkpoint.pending), checkpoint.detector
        self.share_detector(self.detector)
        found = self._workers.from_chief(found)
        self.reports, self.pending = found or ([], {})
        self._saved = int(self.reports[-1]["images"]) if self.reports else 0
        if self._workers.chief:
            self._events.drop_after(self._saved)
            drop_outdone(self.path, self.reports, self._saved)
        self.write_stats()
        return bool(found)

    def take_back_report(self) -> dict[str, float]:
        """Drop the last report, and return its scalars."""
        last = self.reports.pop()
        self._in_stats = 0
        if self._workers.chief:
            self._events.drop_after(int(last["images"]) - 1)
        return {name: value for name, value in last.items() if name != "images"}

    def share_detector(self, detector: OutlierDetector | None) -> None:
        """Make the chief's rule for "no class" that of every worker and of later checkpoints."""
        arrays = self._workers.arrays_from_chief(detector.arrays() if detector else {})
        self.detector = OutlierDetector(**arrays) if arrays else None

    def report(self, images: int, scalars: dict[str, float]) -> None:
        """Add a report, and show it to TensorBoard."""
        self.reports.append({"images": images} | {k: v for k, v in scalars.items() if k != SPEED})
        if self._workers.chief:
            self._events.add(images, scalars)

    def save_if_best(self, images: int, arrays: dict[str, np.ndarray]) -> None:
        """After a report, and before its `save`."""
        if (
            self._workers.chief
            and self.keeps_best
            and best_report(self.reports) is self.reports[-1]
        ):
            self._write(checkpoint_path(self.path / BEST, images), arrays, {})
            drop_outdone(self.path, self.reports, self._saved)

    def save(self, images: int, arrays: dict[str, np.ndarray], pending: dict[str, float]) -> None:
        """Write a checkpoint, and then delete the oldest ones."""
        if self._workers.chief:
            path, self._saved = checkpoint_path(self.path / "tf", images), images
            further = not path.exists() or len(self.reports) > self._in_stats
            self._write(path, arrays, pending)
            if further:
                made_headway()
            drop_outdone(self.path, self.reports, self._saved)
            with explained(f"Cannot delete an old checkpoint in {path.parent}"):
                for old in saved_in(path.parent)[
                    : -FolderSettings.of(self.experiment.settings).keep_ckpt
                ]:
                    old.unlink()

    def write_stats(self) -> None:
        """Bring stats/ up to date. After `save`, so that a run that looks finished has its end."""
        if self._workers.chief and len(self.reports) > self._in_stats:
            write_json(self.path / ACCURACY_FILE, summary(self.reports))
            write_json(self.path / REPORTS_FILE, self.reports)
            self._in_stats = len(self.reports)

    def _write(self, path: Path, arrays: dict[str, np.ndarray], pending: dict[str, float]) -> None:
        run = self.experiment
        fields = run.classes, run.shape, self.reports, pending, run.backbone, run.window
        Checkpoint(path, arrays, run.settings, *fields, self.detector, self.probe()).write()

    def _final_reports(self) -> list[dict[str, float]]:
        """All reports if the run is over, and its last checkpoint is whole or all are deleted."""
        with contextlib.suppress(UserError, OSError):
            stored = StoredRun.read(self.path)
            reports, newest = stored.reports, saved_in(self.path / "tf")[-1:]
            is_over = reports and reports[-1]["images"] >= self.experiment.images
            if is_over and all(len(Checkpoint.read(p).reports) == len(reports) for p in newest):
                self._note_arithmetic(stored.values, base_values(self.experiment.settings))
                return reports
        return []

    @staticmethod
    def _note_arithmetic(then: dict[str, Any], now: dict[str, Any]) -> None:
        for name in ARITHMETIC:
            if now.get(name) not in (None, "auto", then.get(name)):
                (flag,) = as_flags({name: now[name]})
                warn(f"This run is finished, and was not given {flag}. Its result is shown.")
