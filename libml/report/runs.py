"""The runs that a report shows: those asked for, and the labels-only runs beside them."""

from __future__ import annotations

import functools
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from libml.core.errors import UserError
from libml.core.fields import as_flags
from libml.core.places import without_places
from libml.core.settings import base_values, in_force
from libml.data.dataset import Dataset
from libml.data.loading import DataSettings, load_data
from libml.networks.settings import NetworkSettings
from libml.networks.weights import identity_of
from libml.run.baseline import baseline_flags
from libml.run.evaluation import tag
from libml.store.checkpoints import saved_in
from libml.store.estimates import Estimate
from libml.store.records import (
    ARGS_FILE,
    BASELINE,
    MAP,
    RUN_FILE,
    damage_named,
    finished,
    read_record,
    records,
    run_folders,
    status,
)
from libml.store.tag_evaluations import TagEvaluation
from libml.use.evaluate import Evaluation

_MOST_RUNS = 20


@dataclass
class StoredRun:
    """The records of a run's folder."""

    folder: Path
    record: dict[str, Any]
    reports: list[dict[str, float]]
    stored: dict[str, Any]  # Its settings, the method's own among them.
    settings: dict[str, Any]  # As the base model's parts read them.
    status: str
    rival: str  # What a fair baseline has in common with it: data, split, labels and network.
    baseline: StoredRun | None = None
    asked_for: bool = False  # Rather than added as a baseline.

    @classmethod
    def read(cls, folder: Path) -> StoredRun:
        """Refuses a folder of the original's, whose checkpoints cannot be read."""
        if not (folder / RUN_FILE).exists():
            raise UserError(f"{folder} is not a run of fewlabels. `fewlabels table` can read it.")
        with damage_named(folder):
            (record, reports), stored = records(folder), read_record(folder)[1]
            settings = base_values(stored)
            noise = settings["corrupt_labels"] and (settings["corrupt_labels"], settings["seed"])
            shaping = {name: one for name, one in NetworkSettings.fields().items() if one.hashed}
            network, frozen = in_force(shaping, settings), identity_of(record["backbone"])
            made_of = [record["sources"].get(kind) for kind in ("network", "weights")]
            hashes = [source and (source.hash or source.name) for source in made_of]
            rival = str([record["data"], record["split"], noise, network, frozen, hashes])
            return cls(folder, record, reports, stored, settings, status(record, reports), rival)

    def title(self) -> str:
        """The method, and its flags in brief."""
        return shlex.join([self.record["method"], *as_flags(without_places(self.record["flags"]))])

    def score(self, part: str, kind: str = "") -> float | None:
        """An accuracy at the last report, or with tags the mean average precision."""
        kind = kind or MAP * self.settings["tags"]
        return self.reports[-1].get(tag(part, kind)) if self.reports else None

    def baseline_command(self, whole: bool = False) -> str:
        """What trains the baseline that it lacks, if it does. The page has no `whole` paths."""
        alone = self.settings["tags"] or self.settings["names"]  # The baseline can use neither.
        if self.baseline or self.record["method"] == BASELINE or alone:
            return ""
        places = self.record["starts"][-1]["data"] | {"train_dir": str(self.folder.parent)}
        flags = baseline_flags(self.record["flags"], self.stored)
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
        """Its data as it is now, from where it was in training, or from `dataset`."""
        place = self.record["starts"][-1]["data"] | ({"dataset": dataset} if dataset else {})
        sides = NetworkSettings.of(self.settings).sides()
        settings, seed = DataSettings.of(self.settings | place), self.settings["seed"]
        return load_data(settings, seed, sides, self.record["shape"])

    def was_trained_on(self, data: Dataset) -> bool:
        """Whether its images, labels and split are just those."""
        return (data.source.digest, data.split_hash()) == (
            self.record["data"],
            self.record["split"],
        )


def with_baselines(roots: Sequence[Path]) -> list[StoredRun]:
    """The runs under the folders, and for each the finished baselines in the folder above it."""
    read = functools.cache(StoredRun.read)  # Runs in one folder share their baselines.
    runs = {folder: read(folder) for folder in run_folders(roots)}
    if len(runs) > _MOST_RUNS:
        raise UserError(
            f"A report takes {_MOST_RUNS} runs, not {len(runs)}. Try `fewlabels table`."
        )
    for run in runs.values():
        run.asked_for = True
    for run in [run for run in runs.values() if run.record["method"] != BASELINE]:
        beside = sorted(run.folder.parent.glob(f"*_{BASELINE}_*/{ARGS_FILE}"))
        others = [*runs.values(), *(read(path.parent.parent) for path in beside)]
        fair = [
            other
            for other in others
            if (other.record["method"], other.rival) == (BASELINE, run.rival)
            if finished(other.record, other.reports)
        ]
        if fair:  # Chosen by its settings, never by its score.
            nearest = min(fair, key=lambda other: _distance(run.settings, other.settings))
            run.baseline = runs.setdefault(nearest.folder, nearest)
    return list(runs.values())


def titles(runs: list[StoredRun]) -> list[str]:
    """Runs of one method and its flags, such as two rounds, are told apart by their data."""
    names = [run.title() for run in runs]
    marks: tuple[Callable[[StoredRun], str], ...] = (
        lambda run: f", {sum(run.record['counts']['labelled'].values()):,} labels",
        lambda run: f", {run.record['dataset']}",
        lambda run: f", {run.folder.parent.name}/…{run.folder.name[-10:]}",
    )
    for mark in marks:
        names = [n + mark(run) * (names.count(n) > 1) for n, run in zip(names, runs, strict=True)]
    return names


def _distance(first: dict[str, Any], second: dict[str, Any]) -> int:
    return sum(first[name] != second[name] for name in first.keys() & second.keys())
