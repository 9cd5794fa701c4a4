"""A run's folder: its name, its record of the settings, its reports and its checkpoints."""

import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from libml.backend import tf
from libml.checkpoints import Checkpoint, checkpoint_path, saved_in
from libml.errors import UserError, explained
from libml.files import digest, read_json, write_json
from libml.settings import UNHASHED, Range, Settings
from libml.state import Variables

FORMAT = 1
RUN_FILE = Path("args/run.json")
ARGS_FILE = Path("args/args.json")
ACCURACY_FILE = Path("stats/accuracy.json")
REPORTS_FILE = Path("stats/reports.json")


class FolderSettings(Settings):
    """Run folder"""

    train_dir: Annotated[str, "The folder that holds all runs.", UNHASHED] = "experiments"
    rerun: Annotated[str, "An extra folder level, to repeat a finished run.", UNHASHED] = ""
    keep_ckpt: Annotated[int, "Checkpoints to keep; 0 keeps all.", Range(0), UNHASHED] = 50


@dataclass(frozen=True)
class Experiment:
    """What was trained on what; stored as args/run.json."""

    method: str
    dataset: str  # In the grammar of --dataset, with a plain name in place of a path.
    data: str  # Hash of the images and labels.
    classes: list[str]
    shape: tuple[int, ...]  # Of an image.
    split: str  # Hash of the positions of the labelled and unlabelled images.
    changed: dict[str, Any]  # The settings that differ from the method's defaults.
    flags: dict[str, Any]  # The same, told briefly: the preset and what differs from it.
    images: int  # Labelled images in the whole run.

    def folder_name(self) -> str:
        """Readable, and different for every experiment."""
        short = digest([self.method, self.data, self.split, self.changed])[:10]
        return f"{self.dataset}_{self.method}_{short}"


def medians(accuracies: Sequence[float]) -> dict[str, float]:
    """The original's summary: the median of the last 1, 10, 20 and 50 reports, or of all."""
    return {f"last{n:02d}": statistics.median(accuracies[-n:]) for n in (1, 10, 20, 50)}


class RunFolder:
    """Everything that a run writes."""

    def __init__(self, settings: FolderSettings, experiment: Experiment) -> None:
        root = Path(settings.train_dir).expanduser()
        self.path = root / settings.rerun / experiment.folder_name()
        self.reports: list[dict[str, float]] = []
        self._settings = settings
        self._experiment = experiment
        self._events: Any = None

    def record(self, device: str) -> None:
        """Create the folder and write what the run is."""
        with explained(f"Cannot create the run folder {self.path} (--train_dir moves it)"):
            self.path.mkdir(parents=True, exist_ok=True)
        # The name hashes only what differs from the defaults, and those can be edited.
        earlier = read_json(self.path / ARGS_FILE) if (self.path / ARGS_FILE).exists() else {}
        if clashes := self._settings.differences(earlier):
            raise UserError(
                f"{self.path} was trained with other defaults for {', '.join(clashes)}. "
                "Start afresh with --rerun=NAME."
            )
        write_json(self.path / ARGS_FILE, self._settings.settings())
        record = asdict(self._experiment) | {"format": FORMAT, "device": device}
        write_json(self.path / RUN_FILE, record)

    def resume(self, variables: Variables) -> bool:
        """Go back to the newest checkpoint, if there is one. Reports made after it are dropped."""
        saved = saved_in(self.path / "tf")
        if saved:
            try:
                checkpoint = Checkpoint.read(saved[-1])
            except UserError as error:
                raise UserError(f"{error}. Delete it to resume from the one before.") from error
            checkpoint.restore(variables)
            self.reports = checkpoint.reports
            self._write_stats()
        return bool(saved)

    def save(self, images: int, arrays: dict[str, np.ndarray]) -> None:
        """Write a checkpoint, and then delete the oldest ones."""
        path = checkpoint_path(self.path / "tf", images)
        classes, shape = self._experiment.classes, self._experiment.shape
        Checkpoint(path, arrays, self._settings.settings(), classes, shape, self.reports).write()
        with explained(f"Cannot delete an old checkpoint in {path.parent}"):
            for old in saved_in(path.parent)[: -self._settings.keep_ckpt]:
                old.unlink()

    def report(self, images: int, scalars: dict[str, float], speed: float) -> None:
        """Add a report to stats/ and to TensorBoard. `speed` is in steps per second."""
        self.reports.append({"images": images, **scalars})
        self._write_stats()
        folder = self.path / "tf"
        with explained(f"Cannot write TensorBoard events in {folder}", tf.errors.OpError):
            self._events = self._events or tf.summary.create_file_writer(str(folder))
            with self._events.as_default(step=images):
                for tag, value in (scalars | {"global_step/sec": speed}).items():
                    tf.summary.scalar(tag, value)
            self._events.flush()

    def summary(self) -> dict[str, float]:
        """last01, last10, last20 and last50 of the test accuracy."""
        return medians([report["accuracy"] for report in self.reports])

    def _write_stats(self) -> None:
        if self.reports:
            write_json(self.path / REPORTS_FILE, self.reports)
            write_json(self.path / ACCURACY_FILE, self.summary())
