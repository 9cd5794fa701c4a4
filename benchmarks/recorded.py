"""The runs that results/ holds, grouped into the rows of tables and plots."""

import collections
import functools
import re
import statistics
from dataclasses import dataclass
from typing import Any

from benchmarks.record import RESULTS
from libml.config.fields import as_flags
from libml.sweeps.results import Result
from libml.sweeps.sweep_file import read_sweep
from libml.training.method import load_method
from libml.training.step.length import LengthSettings
from libml.utils.console import muted
from libml.utils.files import read_json

ROOT = RESULTS.parent


@dataclass
class RecordedExperiment:
    """A row: the runs that differ only in their split or seed."""

    first: Result
    label: str
    entries: list[dict[str, Any]]  # Of the runs that have finished.
    splits: list[int | None]  # Of all its runs.
    period: float  # Steps from one report to the next.

    def curves(self) -> list[list[float]]:
        """Each run's test accuracy at its reports."""
        return [list(map(float, entry["accuracy"].split())) for entry in self.entries]

    def finals(self) -> list[float]:
        """Each run's last01."""
        return [curve[-1] for curve in self.curves()]


@functools.cache
def experiments(name: str) -> list[RecordedExperiment]:
    """Those of runs/NAME.toml, labelled by --pretrain and the flags that tell them apart."""
    path, groups = RESULTS / f"{name}.json", collections.defaultdict(list)
    recorded = read_json(path) if path.exists() else {}
    for run in read_sweep(ROOT / f"runs/{name}.toml", []):
        planned = run.planned()
        size = {name: value for name, value in run.settings.items() if name == "image_size"}
        flags = tuple(as_flags(size | (planned.shown or {})))
        groups[planned.method, planned.dataset, flags].append((run, planned))
    rows = []
    for (method, _, flags), runs in groups.items():
        others = [key[2] for key in groups if key[0] == method]
        own = [
            flag
            for flag in flags
            if flag == "--pretrain"
            or (not re.search("warmup|report_kimg", flag) and any(flag not in o for o in others))
        ]
        entries = [entry for run, _ in runs if (entry := recorded.get(run.command()))]
        (run, first), splits = runs[0], [planned.split for _, planned in runs]
        with muted():
            settings = LengthSettings.of(load_method(method)(**run.settings).settings())
        period = settings.report_kimg * 1024 / settings.batch
        rows.append(RecordedExperiment(first, " ".join([method, *own]), entries, splits, period))
    return rows


def by_method(
    name: str, datasets: list[str], splits: int, by_flags: bool = False
) -> dict[str, list[list[float]]]:
    """The final accuracies of each method that has the first splits, with scikit-learn's first.

    A method has a row for each preset, or with `by_flags` for each of its labels.
    """
    rows = collections.defaultdict[str, list[list[float]]](lambda: [[] for _ in datasets])
    baselines = read_json(RESULTS / f"baselines/{name}.json")
    for column, dataset in enumerate(datasets):
        for scores in list(baselines.get(dataset, {}).values())[:splits]:
            for features, score in scores.items():
                rows[f"scikit-learn on {features}"][column].append(score)
        for row in experiments(name):
            if row.first.dataset == dataset and len(row.splits) >= splits:
                with_preset = f"{row.first.method} --preset={(row.first.shown or {})['preset']}"
                rows[f"`{row.label if by_flags else with_preset}`"][column] = row.finals()[:splits]
    return rows


def mean(name: str, label: str) -> float:
    """Of the first row whose label starts so."""
    row = next(row for row in experiments(name) if row.label.startswith(label))
    return statistics.fmean(row.finals())
