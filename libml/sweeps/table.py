"""`fewlabels table`: the mean and spread of each experiment's accuracy over its runs."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from libml.store.records import has_runs
from libml.sweeps.grouping import Repeats, grouped
from libml.sweeps.layouts import FORMATS, SCORES, Row
from libml.sweeps.published import figure_for
from libml.sweeps.results import CHOSEN, NOT_RUN, Result, find_results
from libml.sweeps.sweep_file import PlannedRun, read_sweep
from libml.utils.console import say
from libml.utils.errors import UserError


def table(paths: Sequence[Path], form: str, best: bool = False) -> None:
    """Print the table of some folders and sweep files."""
    files = [path for path in paths if path.suffix.lower() == ".toml" and not path.is_dir()]
    runs = [run for file in files for run in read_sweep(file, [])]
    results = gather([path for path in paths if path not in files], runs)
    if best and not any(CHOSEN in result.scores for result in results):
        raise UserError("--best needs runs with validation and test images, and there is none.")
    say(FORMATS[form](tabulate(results, best)))


def gather(folders: Sequence[Path], runs: Sequence[PlannedRun]) -> list[Result]:
    """The results under the folders, or else where the runs go, and the runs that are missing."""
    own = {run.train_dir() for run in runs}
    found = find_results(folders or list(filter(has_runs, own)))
    kinds = {False, *(one.uneven for one in found)}
    plans = [{uneven: run.planned(uneven) for uneven in kinds} for run in runs]
    return found + [
        plan[False] for plan in plans if not any(plan[one.uneven].is_done_by(one) for one in found)
    ]


def tabulate(results: list[Result], best: bool = False) -> list[Row]:
    """A row per experiment, which has each split and seed once."""
    return [_row(group, results, best) for group in grouped(results)]


def _row(group: Repeats, everything: list[Result], best: bool) -> Row:
    runs, first = group.runs, group.runs[0]
    peers = [run for run in everything if run.dataset == first.dataset]
    size = first.settings.get("image_size")
    same_size = [run for run in peers if run.settings.get("image_size") == size]
    other_data = first.data and any(run.data not in ("", first.data) for run in same_size)
    figure = figure_for(first)
    notes = [first.status, *group.notes, *(figure.departures(first) if figure else [])]
    notes += ["mean average precision"] * bool(first.settings.get("tags"))
    row: Row = {
        "dataset": first.dataset,
        "method": first.method,
        "settings": " ".join(f"{name}={value}" for name, value in _shown(first, peers).items()),
        "note": ", ".join(filter(None, [*notes, f"data {first.data[:8]}" if other_data else ""])),
        "runs": 0 if first.status == NOT_RUN else len(runs),
        "splits": " ".join(map(str, sorted(run.split for run in runs if run.split is not None))),
    }
    for name in (*SCORES, *[CHOSEN] * best):
        # The best test accuracy flatters a run. It is only for comparing with one that is so too.
        wanted = name != "best" or (figure and figure.measure == name)
        values = [run.scores[name] for run in runs if name in run.scores and wanted]
        row[name] = statistics.fmean(values) if values else None
        row[f"{name}_std"] = statistics.stdev(values) if len(values) > 1 else None
    return row | {
        "published": figure and figure.accuracy,
        "published_std": figure and figure.std,
        "measure": figure and figure.measure,
        "source": figure and figure.source,
        "second_hand": figure and figure.second_hand,
        "also_published": figure and ", ".join(f"{k} {v:.2f}" for k, v in figure.further.items()),
    }


def _shown(run: Result, peers: list[Result]) -> dict[str, Any]:
    """The flags that it was given, and whatever else tells it from a run that looks the same."""
    twins = [other for other in peers if other.method == run.method]
    if run.shown is None:  # The original's defaults are not recorded.
        return {k: v for k, v in run.settings.items() if any(t.settings.get(k) != v for t in twins)}
    twins = [twin for twin in twins if twin.shown == run.shown]

    def differs(name: str, other: Result) -> bool:
        known = name in other.settings or other.status != NOT_RUN
        return known and other.settings.get(name) != run.settings[name]

    return run.shown | {
        name: value
        for name, value in run.settings.items()
        if any(differs(name, other) for other in (peers if name == "image_size" else twins))
    }
