"""A run's folder: its name, its record of the settings, its reports and its checkpoints."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from libml.core.configuration import Configuration
from libml.core.console import warn
from libml.core.errors import UserError, explained
from libml.core.fields import UNHASHED, Range, as_flags
from libml.core.files import digest, read_json, write_json
from libml.core.formats import current_format
from libml.core.headway import made_headway
from libml.core.locks import locked
from libml.core.settings import Settings, base_values
from libml.core.state import Variables
from libml.data.levels import Levels
from libml.distribute.workers import Workers
from libml.features.no_class import Rule
from libml.networks.weights import identity_of
from libml.store.best import BEST, best_report, drop_outdone
from libml.store.checkpoints import Checkpoint, checkpoint_path, newest_whole, saved_in
from libml.store.events import Events
from libml.store.provenance import with_this_start
from libml.store.records import (
    ACCURACY_FILE,
    ARGS_FILE,
    LABELED_FILE,
    REPORTS_FILE,
    RUN_FILE,
    read_record,
    summary,
)
from libml.store.sources import Sources, write_sources

# These change a result, but not its folder, so that a run can resume on another kind of device.
ARITHMETIC = ("precision", "xla", "sync_bn")
SPEED = "global_step/sec"  # For TensorBoard alone, since no two runs agree on it.


class FolderSettings(Settings):
    """Run folder"""

    train_dir: Annotated[str, "The folder that holds all runs.", UNHASHED] = "experiments"
    rerun: Annotated[str, "An extra folder level, to repeat a finished run.", UNHASHED] = ""
    keep_ckpt: Annotated[int, "Checkpoints to keep; 0 keeps all.", Range(0), UNHASHED] = 50

    def parent(self) -> Path:
        """Where a run's folder goes."""
        return Path(self.train_dir).expanduser() / self.rerun


@dataclass(frozen=True)
class Experiment:
    """What was trained on what; stored as args/run.json."""

    method: str
    defined_in: str  # The method's file, without its folder; empty in a notebook.
    dataset: str  # In the grammar of --dataset, with a plain name in place of a path.
    data: str  # Hash of the images and labels.
    classes: list[str]
    counts: dict[str, dict[str, int]]  # Of each part's images, by class.
    pool: int  # Images that unlabelled batches are drawn from.
    jpeg: bool  # Whether any image came from a JPEG file, and so may not be a paper's.
    shape: tuple[int, ...]  # Of an image.
    split: str  # Hash of the positions of the labelled and unlabelled images.
    changed: dict[str, Any]  # The settings that differ from the method's first defaults.
    flags: dict[str, Any]  # The preset, and what differs from it today.
    images: int  # Labelled images in the whole run.
    backbone: dict[str, str]  # The file and the hash of frozen weights, if there are any.
    levels: dict[str, str]  # --pixel_range and --bands, as given or found.
    sources: Sources  # Stored beside it.

    def folder_name(self) -> str:
        """Readable, and different for every experiment."""
        sources = sorted((kind, source.hash) for kind, source in self.sources.items())
        frozen = identity_of(self.backbone)
        levels = Levels(**self.levels).unusual()  # The same pixels, but `predict` would differ.
        parts = self.method, self.data, self.split, self.changed, *frozen, *levels, *sources
        return f"{self.dataset}_{self.method}_{digest(parts)[:10]}"


class RunFolder:
    """Everything that a run writes. Every worker makes each call; only the chief uses the disk."""

    def __init__(
        self,
        settings: FolderSettings,
        configuration: Configuration,
        experiment: Experiment,
        workers: Workers,
        name: str = "",
    ) -> None:
        """`name` is that of an earlier run that it takes up."""
        self.path = settings.parent() / (name or experiment.folder_name())
        self.probe: Callable[[], np.ndarray | None] = lambda: None  # For each checkpoint.
        self.reports: list[dict[str, float]] = []
        self.pending: dict[str, float] = {}  # Of the checkpoint that was resumed.
        self.rule: Rule | None = None  # Each checkpoint gets it.
        self.keeps_best = False
        self._settings = settings
        self._configuration = configuration
        self._values = dict(configuration.values)
        self.experiment = experiment
        self._workers = workers
        self._events = Events(self.path / "tf")
        self._in_stats = 0  # Reports.
        self._saved = 0  # The images up to which a checkpoint has the reports.
        if workers.from_chief(experiment.folder_name()) != experiment.folder_name():
            raise UserError("This worker has other settings or other data than the chief.")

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
                    for left_by_a_kill in self.path.glob("*/.*.partial"):
                        left_by_a_kill.unlink()
            yield

    def record(self, device: str, labeled: np.ndarray, data: dict[str, str]) -> None:
        """Write what the run is, and how it was started this time: also where its `data` was."""
        if self._workers.chief:
            earlier, now = self._earlier()[0], current_format()
            record = asdict(self.experiment) | {
                "format": now,
                "first_format": earlier.get("first_format", now),
                "starts": with_this_start(earlier.get("starts", []), device, data),
            }
            del record["sources"]
            write_sources(self.path, self.experiment.sources)
            write_json(self.path / RUN_FILE, record)
            write_json(self.path / LABELED_FILE, labeled.tolist())
            write_json(self.path / ARGS_FILE, self._values)  # Tables look for this.

    def resume(self, variables: Variables) -> bool:
        """Take the chief back to the newest whole checkpoint, if any. Later reports are dropped."""
        found = None
        if self._workers.chief and (checkpoint := newest_whole(self.path / "tf")):
            checkpoint.restore(variables)
            found, self.rule = (checkpoint.reports, checkpoint.pending), checkpoint.rule
        self.share_rule(self.rule)
        found = self._workers.from_chief(found)
        self.reports, self.pending = found or ([], {})
        self._saved = int(self.reports[-1]["images"]) if self.reports else 0
        if self._workers.chief:
            self._events.drop_after(self._saved)
            drop_outdone(self.path, self.reports, self._saved)
        self.write_stats()
        return bool(found)

    def share_rule(self, rule: Rule | None) -> None:
        """Make the chief's rule for "no class" that of every worker and of later checkpoints."""
        arrays = self._workers.arrays_from_chief(rule._asdict() if rule else {})
        self.rule = Rule(**arrays) if arrays else None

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
                for old in saved_in(path.parent)[: -self._settings.keep_ckpt]:
                    old.unlink()

    def write_stats(self) -> None:
        """Bring stats/ up to date. After `save`, so that a run that looks finished has its end."""
        if self._workers.chief and len(self.reports) > self._in_stats:
            write_json(self.path / ACCURACY_FILE, summary(self.reports))
            write_json(self.path / REPORTS_FILE, self.reports)
            self._in_stats = len(self.reports)

    def _write(self, path: Path, arrays: dict[str, np.ndarray], pending: dict[str, float]) -> None:
        run = self.experiment
        fields = run.classes, run.shape, self.reports, pending, run.backbone, run.levels
        Checkpoint(path, arrays, self._values, *fields, self.rule, self.probe()).write()

    def _earlier(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The folder's record, if it has one. Refuses a run that this one must not continue."""
        with explained(f"Cannot read the run folder {self.path} (--train_dir moves it)", KeyError):
            if not (self.path / RUN_FILE).exists():
                return {}, {}
            run, settings = read_record(self.path)
        # The name hashes only what differs from the defaults, and those can be edited.
        if clashes := self._configuration.differences(self._configuration.schema.recall(settings)):
            raise UserError(
                f"{self.path} was trained with other defaults for {', '.join(clashes)}. "
                "Start afresh with --rerun=NAME."
            )
        return run, settings

    def _final_reports(self) -> list[dict[str, float]]:
        """All reports if the run is over, and its last checkpoint is whole or all are deleted."""
        _, settings = self._earlier()
        with contextlib.suppress(UserError, OSError):
            reports = read_json(self.path / REPORTS_FILE)
            if reports[-1]["images"] >= self.experiment.images and all(
                len(Checkpoint.read(path).reports) == len(reports)
                for path in saved_in(self.path / "tf")[-1:]
            ):
                self._note_arithmetic(settings)
                return reports
        return []

    def _note_arithmetic(self, settings: dict[str, Any]) -> None:
        then, now = base_values(settings), base_values(self._values)
        for name in ARITHMETIC:
            if now.get(name) not in (None, "auto", then.get(name)):
                (flag,) = as_flags({name: now[name]})
                warn(f"This run is finished, and was not given {flag}. Its result is shown.")
