"""What a run's folder records about its experiment, and how far the run has come."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import functools
import os
import statistics
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from libml.config.settings import base_values
from libml.data.groups import GroupCounts
from libml.store.migrations import current_format, upgraded_record
from libml.store.sources import Fingerprint, Fingerprints
from libml.utils.console import tell, warn
from libml.utils.errors import UserError, explained
from libml.utils.files import read_json, write_json

RUN_FILE, ARGS_FILE = Path("args/run.json"), Path("args/args.json")
SOURCES_FILE, _ASKED_FILE = Path("args/sources.json"), Path("args/last_asked.json")
ACCURACY_FILE, REPORTS_FILE = Path("stats/accuracy.json"), Path("stats/reports.json")
BASELINE = "supervised"  # The method that learns from the labels alone.
NO_TEST = "no test images"
MAP = "mean_average_precision"  # With tags, reports have this in place of the accuracy.


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """What is trained on what."""

    method: str
    defined_in: str  # The method's file, without its folder; empty in a notebook.
    import_path: str  # The method as a command names it; empty if it cannot be imported.
    dataset: str  # In the grammar of --dataset, with a plain name in place of a path.
    data: str  # The hash of the images and labels.
    split: str  # The hash of the positions of the labelled and the validation images.
    classes: list[str]
    counts: dict[str, dict[str, int]]  # Of each part's images, by class.
    groups: dict[str, GroupCounts]  # Of each held-out part, if the images have any.
    pool: int  # The images that unlabelled batches are drawn from.
    jpeg: bool  # Whether any image came from a JPEG file, and so may not be a paper's.
    shape: tuple[int, ...]  # Of an image.
    window: dict[str, str]  # --pixel_range and --bands as found, and the decoder's version.
    backbone: dict[str, str]  # The file and the hash of frozen weights, if there are any.
    images: int  # Labelled images in the whole run.
    flags: dict[str, Any]  # The preset, and the settings that differ from it.
    settings: dict[str, Any]  # All of them, by flag.
    sources: Fingerprints

    def caveat(self, *parts: str) -> str:
        """What must go with an accuracy on the first of those parts that it has, if anything."""
        part = next(filter(self.counts.__contains__, parts), "")
        return self.groups[part].caveat(part) if part in self.groups else ""

    def write(self, folder: Path, first_format: int, starts: list[dict[str, Any]]) -> None:
        """Make it the folder's record. Tables look for the settings, which therefore come last."""
        record = {one.name: getattr(self, one.name) for one in dataclasses.fields(Experiment)}
        record |= {"format": current_format(), "first_format": first_format, "starts": starts}
        sources, settings = record.pop("sources"), record.pop("settings")
        write_json(folder / SOURCES_FILE, {kind: one._asdict() for kind, one in sources.items()})
        # A kill must leave no record whose format is not that of its settings.
        write_json(folder / RUN_FILE, record | {"settings": settings})
        write_json(folder / ARGS_FILE, settings)


@dataclass(frozen=True, kw_only=True)
class StoredRun(Experiment):
    """The record in a run's folder, in today's format."""

    folder: Path
    first_format: int
    starts: list[dict[str, Any]]  # Each one's time, command, versions, device and paths.

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Raises UserError if the folder has no whole record, or one of a later format."""
        with damage_named(folder):
            record = read_json(folder / RUN_FILE)
            record["settings"] = record.get("settings") or read_json(folder / ARGS_FILE)
            if (folder / SOURCES_FILE).exists():
                record["sources"] = read_json(folder / SOURCES_FILE)
            record = upgraded_record(record, folder)
            sources = {kind: Fingerprint(**one) for kind, one in record["sources"].items()}
            record |= {"folder": folder, "sources": sources, "shape": tuple(record["shape"])}
            record["groups"] = {part: GroupCounts(*one) for part, one in record["groups"].items()}
            return cls(**{one.name: record[one.name] for one in dataclasses.fields(StoredRun)})

    @functools.cached_property
    def values(self) -> dict[str, Any]:
        """The settings as the base model's parts read them."""
        return base_values(self.settings)

    @functools.cached_property
    def reports(self) -> list[dict[str, float]]:
        """All that it has made so far."""
        path = self.folder / REPORTS_FILE
        return read_json(path) if path.exists() else []

    @property
    def finished(self) -> bool:
        """Whether it has reported its last step."""
        with damage_named(self.folder):
            return bool(self.reports) and self.reports[-1]["images"] >= self.images

    @property
    def status(self) -> str:
        """What sets it apart from a run that has its final test accuracy."""
        if not self.finished:
            return "unfinished" if self.reports else "no report yet"
        return "" if summary(self.reports) else NO_TEST


def damage_named(folder: Path) -> AbstractContextManager[None]:
    """For reading a run's records."""
    damage = KeyError, TypeError, ValueError, AttributeError
    return explained(f"The records of the run {folder} are damaged", *damage)


def is_run(folder: Path) -> bool:
    """Whether it is the folder of one of our runs."""
    return (folder / RUN_FILE).exists()


def runs_in(parent: Path) -> list[StoredRun]:
    """The runs directly in a folder, but for any that cannot be read."""
    found = []
    for record in sorted(parent.glob(f"*/{RUN_FILE.as_posix()}")):
        with contextlib.suppress(UserError):
            found.append(StoredRun.read(record.parents[1]))
    return found


def run_folders(roots: Sequence[Path]) -> list[Path]:
    """Every run at or under the folders, once each. The original's runs count too."""
    folders: set[Path] = set()
    for root in roots:
        found = set(_runs_under(root))
        if not found:
            cause = f"has no run (no {ARGS_FILE} under it)" if root.is_dir() else "is not a folder"
            raise UserError(f"{root} {cause}.")
        folders |= found
    return sorted(folders)


def has_runs(root: Path) -> bool:
    """Whether there is a run at or under the folder."""
    return any(_runs_under(root))


def _runs_under(root: Path) -> Iterator[Path]:
    for folder, inside, _ in os.walk(root.resolve()):
        if ARGS_FILE.parts[0] in inside and Path(folder, ARGS_FILE).exists():
            inside[:] = set(inside) - {"args", "stats", "tf", "best", "source"}
            yield Path(folder)


def mark_as_latest(run: Path) -> None:
    """Note in a finished run's folder, if that can be written, that it was asked for just now."""
    with contextlib.suppress(UserError):
        write_json(run / _ASKED_FILE, datetime.datetime.now(datetime.UTC).timestamp())


def one_run(place: Path) -> Path:
    """The place itself, or for a folder of runs the one that was last trained or asked for.

    A baseline does not take that place from another method's run on the same data.
    """
    runs = runs_in(place)
    asked = [run for run in runs if (run.folder / _ASKED_FILE).exists()]
    others = [run for run in runs if run.method != BASELINE] or runs
    latest = others[0] if len(others) == 1 and not asked else None
    for run in sorted(asked, key=lambda run: read_json(run.folder / _ASKED_FILE)):
        same_data = latest and (run.data, run.split) == (latest.data, latest.split)
        if not (latest and same_data and run.method == BASELINE != latest.method):
            latest = run
    if latest:
        tell(f"Using {latest.folder}, the latest run there.")
    return latest.folder if latest else place


def warn_if_unfinished(run: Path) -> None:
    """For commands that take a run folder's newest checkpoint."""
    if is_run(run) and not StoredRun.read(run).finished:
        warn(f"{run} is unfinished. Its newest checkpoint is used.")


def medians(accuracies: Sequence[float]) -> dict[str, float]:
    """The original's summary: the median of the last 1, 10, 20 and 50 reports, or of all."""
    return {f"last{n:02d}": statistics.median(accuracies[-n:]) for n in (1, 10, 20, 50)}


def on_the_test_set(reports: Sequence[dict[str, float]]) -> list[float]:
    """Each report's accuracy, or with tags its mean average precision."""
    return [report[key] for report in reports for key in ("accuracy", MAP) if key in report]


def summary(reports: Sequence[dict[str, float]]) -> dict[str, float]:
    """Their medians; none if there are no test images."""
    return medians(scores) if (scores := on_the_test_set(reports)) else {}
