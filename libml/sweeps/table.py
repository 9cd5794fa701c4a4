"""`fewlabels table`: the mean and spread of each experiment's accuracy over its runs."""

import functools
import os
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from libml.config.settings import Settings
from libml.store.records import has_runs
from libml.store.source_copy import SOURCE
from libml.sweeps.comparison import differences
from libml.sweeps.grouping import Repeats, grouped
from libml.sweeps.latex import latex
from libml.sweeps.layouts import FORMATS, SCORES, Row
from libml.sweeps.outdated import marked
from libml.sweeps.published import figure_for
from libml.sweeps.results import (
    CHOSEN,
    NO_VALIDATION,
    NOT_RUN,
    SHARES_GROUPS,
    Part,
    Result,
    by_key,
    find_results,
    varied_reading,
)
from libml.sweeps.sweep_file import PlannedRun, part_shown, read_sweep
from libml.training.evaluation import TOP5
from libml.training.identity import edits_from
from libml.utils.console import say
from libml.utils.errors import UserError

_PARTS: dict[str, Part] = {"test": "test", "valid": "validation"}


class TableOptions(Settings):
    """The command's own flags."""

    format: Annotated[Literal["markdown", "csv", "json", "latex"], "The layout."] = "markdown"
    on: Annotated[
        Literal["", "test", "valid"],
        "The images whose accuracy is shown. Default: test, unless a sweep file has hide_test.",
    ] = ""
    against: Annotated[str, "Add the difference from this method, paired by split."] = ""
    score: Annotated[
        Literal["last01", "last10", "last20", "last50"], "The one that LaTeX and --against use."
    ] = "last01"
    best: Annotated[bool, "Add the accuracy at the best validation accuracy."] = False


def table(paths: Sequence[Path], options: TableOptions) -> None:
    """Print the table of some folders and sweep files."""
    files = [path for path in paths if path.suffix.lower() == ".toml" and not path.is_dir()]
    runs = [run for file in files for run in read_sweep(file, [])]
    show_table([path for path in paths if path not in files], runs, options)


def show_table(folders: Sequence[Path], runs: Sequence[PlannedRun], options: TableOptions) -> None:
    """The same for runs that are planned already."""
    part = _PARTS.get(options.on) or part_shown(runs)
    results = gather(folders, runs, part)
    if options.best and part == "test" and not any(CHOSEN in one.scores for one in results):
        raise UserError("--best needs runs with validation and test images, and there is none.")
    if {one.status for one in results} == {NO_VALIDATION}:
        raise UserError("No run has validation images. digits.1@40-200 holds out 200, for example.")
    groups = list(grouped(results))
    rows = [_row(group, results, part, options.best) for group in groups]
    if options.against:
        further = differences(groups, options.against, options.score)
        rows = [row | cells for row, cells in zip(rows, further, strict=True)]
    if options.format == "latex":
        say(latex(rows, groups, options.score, options.against))
    else:
        say(FORMATS[options.format](rows, options.score, options.against))


def gather(
    folders: Sequence[Path], runs: Sequence[PlannedRun], part: Part = "test"
) -> list[Result]:
    """The results under the folders, or else where the runs go, and the runs that are missing."""
    own = {run.train_dir() for run in runs}
    found = find_results(folders or list(filter(has_runs, own)), part)
    kinds = {False, *(one.uneven for one in found)}
    edits = functools.cache(edits_from)
    plans = [{uneven: run.planned(uneven, edits) for uneven in kinds} for run in runs]
    varied = varied_reading(plan[False] for plan in plans)
    found = [one.showing(varied) for one in found]
    plans = [{uneven: one.showing(varied) for uneven, one in plan.items()} for plan in plans]
    near = by_key(found)
    return marked(found, [one for plan in plans for one in plan.values()]) + [
        plan[False]
        for plan in plans
        if not any(
            plan[one.uneven].is_done_by(one) and one.division == plan[False].division
            for one in near[plan[False].key]
        )
    ]


def _row(group: Repeats, everything: list[Result], part: Part, best: bool) -> Row:
    runs, first = group.runs, group.runs[0]
    peers = [run for run in everything if run.dataset == first.dataset]
    size = first.settings.get("image_size")
    same_size = [run for run in peers if run.settings.get("image_size") == size]
    other_data = first.data and any(run.data not in ("", first.data) for run in same_size)
    figure = found if (found := figure_for(first)) and found.part == part else None
    notes = [
        first.status,
        group.outdated,
        *group.notes,
        *(figure.departures(first) if figure else []),
    ]
    notes += ["mean average precision"] * bool(first.settings.get("tags"))
    notes += [SHARES_GROUPS] * any(one.run and one.run.caveat(part) for one in runs)
    row: Row = {
        "dataset": first.dataset,
        "method": first.method,
        "settings": " ".join(f"{name}={value}" for name, value in _shown(first, peers).items()),
        "note": ", ".join(filter(None, [*notes, f"data {first.data[:8]}" if other_data else ""])),
        "runs": 0 if first.status == NOT_RUN else len(runs),
        "splits": " ".join(map(str, sorted(run.split for run in runs if run.split is not None))),
    }
    top5 = [TOP5] * any(TOP5 in run.scores for run in everything)
    for name in (*SCORES, *top5, *[CHOSEN] * (best and part == "test")):
        # The best test accuracy flatters a run. It is only for comparing with one that is so too.
        wanted = name != "best" or (figure and figure.measure == name) or (best and part != "test")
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
        "on": part,
        "code": first.code,
        "code_folder": _code_folder(first),
    }


def _code_folder(result: Result) -> str | None:
    folder = result.run and result.run.folder / SOURCE
    return os.path.relpath(folder) if folder and folder.is_dir() else None


def _shown(run: Result, peers: list[Result]) -> dict[str, Any]:
    """The flags that it was given, and whatever else tells it from a run that looks the same."""
    twins = [other for other in peers if other.method == run.method]
    if run.shown is None:  # The original's defaults are not recorded.
        return {k: v for k, v in run.settings.items() if any(t.settings.get(k) != v for t in twins)}
    twins = [twin for twin in twins if (twin.shown, twin.code) == (run.shown, run.code)]

    def differs(name: str, other: Result) -> bool:
        known = name in other.settings or other.status != NOT_RUN
        return known and other.settings.get(name) != run.settings[name]

    twins = [twin for twin in twins if twin.settings != run.settings]
    return run.shown | {
        name: value
        for name, value in run.settings.items()
        if any(differs(name, other) for other in (peers if name == "image_size" else twins))
    }
