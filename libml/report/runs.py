"""The runs that a report shows: those asked for, and the labels-only runs beside them."""

from __future__ import annotations

import contextlib
import functools
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from libml.config.fields import as_flags
from libml.config.settings import in_force
from libml.data.dataset import Dataset
from libml.data.loading import load_data
from libml.data.settings import DataSettings
from libml.inference.evaluate import Evaluation
from libml.networks.settings import NetworkSettings
from libml.networks.weights import identity_of
from libml.store.checkpoints import saved_in
from libml.store.estimates import Estimate
from libml.store.manifest import MANIFEST_FILE, trained_data
from libml.store.records import (
    BASELINE,
    MAP,
    StoredRun,
    damage_named,
    is_run,
    run_folders,
    runs_in,
)
from libml.store.tag_evaluations import TagEvaluation
from libml.training.baseline import baseline_flags
from libml.training.evaluation import tag
from libml.utils.errors import UserError
from libml.utils.paths import without_places

_MOST_RUNS = 20


@dataclass
class ReportedRun:
    """A stored run, with its place in the report."""

    record: StoredRun
    baseline: ReportedRun | None = None
    asked_for: bool = False  # Rather than added as a baseline.

    def __post_init__(self) -> None:
        record = self.record
        self.folder, self.reports, self.settings = record.folder, record.reports, record.values
        self.status = record.status

    @classmethod
    def read(cls, folder: Path) -> ReportedRun:
        """Refuses a folder of the original's, whose checkpoints cannot be read."""
        if not is_run(folder):
            raise UserError(f"{folder} is not a run of fewlabels. `fewlabels table` can read it.")
        return cls(StoredRun.read(folder))

    def rivalry(self) -> list[Any]:
        """What a fair baseline has in common with it: data, split, labels and network."""
        record, settings = self.record, self.settings
        noise = settings["corrupt_labels"] and (settings["corrupt_labels"], settings["seed"])
        shaping = {name: one for name, one in NetworkSettings.fields().items() if one.hashed}
        network = in_force(shaping, settings), identity_of(record.backbone)
        made_of = [record.sources.get(kind) for kind in ("network", "weights")]
        hashes = [source and (source.hash or source.name) for source in made_of]
        return [record.data, record.split, noise, network, hashes]

    def title(self) -> str:
        """The method, and its flags in brief."""
        return shlex.join([self.record.method, *as_flags(without_places(self.record.flags))])

    def score(self, part: str, kind: str = "") -> float | None:
        """An accuracy at the last report, or with tags the mean average precision."""
        kind = kind or MAP * self.settings["tags"]
        return self.reports[-1].get(tag(part, kind)) if self.reports else None

    def baseline_command(self, whole: bool = False) -> str:
        """What trains the baseline that it lacks, if it does. The page has no `whole` paths."""
        alone = self.settings["tags"] or self.settings["names"]  # The baseline can use neither.
        if self.baseline or self.record.method == BASELINE or alone:
            return ""
        places = self.record.starts[-1]["data"] | {"train_dir": str(self.folder.parent)}
        flags = baseline_flags(self.record.flags, self.record.settings)
        flags |= {name: place for name, place in places.items() if place}
        if not whole:
            flags = {name: value for name, value in without_places(flags).items() if value != ""}
        return shlex.join(["fewlabels", "train", BASELINE, *as_flags(flags)])

    def estimate(self) -> Estimate | None:
        """By cross-validation."""
        with damage_named(self.folder):
            return Estimate.read(self.folder)

    def evaluations(self) -> list[Evaluation]:
        """Those that `fewlabels evaluate` made of its newest checkpoint."""
        newest = [path.name for path in saved_in(self.folder / "tf")[-1:]]
        with damage_named(self.folder):
            return Evaluation.current(self.folder, *newest) if newest else []

    def tag_evaluations(self) -> list[TagEvaluation]:
        """Those of training, and of `fewlabels evaluate`."""
        with damage_named(self.folder):
            return list(TagEvaluation.every(self.folder).values())

    def data(self, dataset: str) -> Dataset:
        """Its data as it is now, since today's labels judge it, or else as it was in training."""
        record = self.record
        if not (dataset or (self.folder / MANIFEST_FILE).exists()):
            with contextlib.suppress(UserError):  # Today's rules may read its table otherwise.
                return trained_data(record, {})[0]
        place = record.starts[-1]["data"] | ({"dataset": dataset} if dataset else {})
        settings, sides = (
            DataSettings.of(self.settings | place),
            NetworkSettings.of(self.settings).sides(),
        )
        try:
            return load_data(settings, self.settings["seed"], sides, record.shape)
        except UserError:
            if dataset:
                raise
            return trained_data(record, {})[0]

    def was_trained_on(self, data: Dataset) -> bool:
        """Whether its images, labels and split are just those."""
        return (data.source.digest, data.split_hash()) == (self.record.data, self.record.split)


def with_baselines(roots: Sequence[Path]) -> list[ReportedRun]:
    """The runs under the folders, and for each the finished baselines in the folder above it."""
    # Runs in one folder share their baselines.
    read, in_folder = functools.cache(ReportedRun.read), functools.cache(runs_in)
    runs = {folder: read(folder) for folder in run_folders(roots)}
    if len(runs) > _MOST_RUNS:
        raise UserError(
            f"A report takes {_MOST_RUNS} runs, not {len(runs)}. Try `fewlabels table`."
        )
    for run in runs.values():
        run.asked_for = True
    for run in [run for run in runs.values() if run.record.method != BASELINE]:
        beside = [
            read(one.folder) for one in in_folder(run.folder.parent) if one.method == BASELINE
        ]
        fair = [
            other
            for other in [*runs.values(), *beside]
            if other.record.method == BASELINE and other.record.finished
            if other.rivalry() == run.rivalry()
        ]
        if fair:  # Chosen by its settings, never by its score.
            nearest = min(fair, key=lambda other: _distance(run.settings, other.settings))
            run.baseline = runs.setdefault(nearest.folder, nearest)
    return list(runs.values())


def titles(runs: list[ReportedRun]) -> list[str]:
    """Runs of one method and its flags, such as two rounds, are told apart by their data."""
    names = [run.title() for run in runs]
    marks: tuple[Callable[[ReportedRun], str], ...] = (
        lambda run: f", {sum(run.record.counts['labelled'].values()):,} labels",
        lambda run: f", {run.record.dataset}",
        lambda run: f", {run.folder.parent.name}/…{run.folder.name[-10:]}",
    )
    for mark in marks:
        names = [n + mark(run) * (names.count(n) > 1) for n, run in zip(names, runs, strict=True)]
    return names


def _distance(first: dict[str, Any], second: dict[str, Any]) -> int:
    return sum(first[name] != second[name] for name in first.keys() & second.keys())
