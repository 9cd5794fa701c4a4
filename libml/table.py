"""`fewlabels table`: the mean and spread of each experiment's accuracy over its runs."""

import json
import re
import statistics
from collections.abc import Callable
from typing import Any

from libml.cells import as_csv
from libml.results import Result

Row = dict[str, Any]

_LABELS = ("dataset", "method", "settings", "note", "runs", "splits")
_SCORES = ("last01", "last10", "last20", "last50")
_LEGEND = (
    "Test accuracy in percent: mean ± standard deviation over the runs.\n"
    "lastNN is the median of a run's last NN reports. For a short run, read last01."
)


def tabulate(results: list[Result]) -> list[Row]:
    """A row per experiment. Unfinished runs are never averaged with finished ones."""
    groups: dict[tuple[str, ...], list[Result]] = {}
    for run in results:
        settings = json.dumps(run.settings, sort_keys=True)
        key = run.dataset, run.method, run.data, settings, run.status
        groups.setdefault(key, []).append(run)
    return [_row(runs, key[-1], results) for key, runs in sorted(groups.items())]


def _row(runs: list[Result], status: str, everything: list[Result]) -> Row:
    first = runs[0]
    peers = [run for run in everything if run.dataset == first.dataset]
    shown = first.shown
    if shown is None:  # The original's defaults are not recorded, so show what tells rows apart.
        twins = [run.settings for run in peers if run.method == first.method]
        shown = {k: v for k, v in first.settings.items() if any(t.get(k) != v for t in twins)}
    other_data = first.data and any(run.data not in ("", first.data) for run in peers)
    row: Row = {
        "dataset": first.dataset,
        "method": first.method,
        "settings": " ".join(f"{name}={value}" for name, value in shown.items()),
        "note": ", ".join(filter(None, [status, f"data {first.data[:8]}" if other_data else ""])),
        "runs": len(runs),
        "splits": " ".join(map(str, sorted(run.split for run in runs if run.split is not None))),
    }
    for name in _SCORES:
        values = [run.scores[name] for run in runs if run.scores]
        row[name] = statistics.fmean(values) if values else None
        row[f"{name}_std"] = statistics.stdev(values) if len(values) > 1 else None
    return row


def _markdown(rows: list[Row]) -> str:
    def score(row: Row, name: str) -> str:
        numbers = row[name], row[f"{name}_std"]
        return " ± ".join(f"{number:.2f}" for number in numbers if number is not None)

    def text(value: Any) -> str:
        return re.sub(r"([\\|<>\[\]*`&])", r"\\\1", " ".join(str(value).split()))

    columns = [[name, *(text(row[name]) for row in rows)] for name in _LABELS]
    columns += [[name, *(score(row, name) for row in rows)] for name in _SCORES]
    padded = []
    for head, *cells in (column for column in columns if any(column[1:])):
        width = max(map(len, [head, *cells]))
        padded.append([cell.ljust(width) for cell in (head, "-" * width, *cells)])
    lines = [f"| {' | '.join(cells)} |" for cells in zip(*padded, strict=True)]
    return "\n".join([*lines, "", _LEGEND])


FORMATS: dict[str, Callable[[list[Row]], str]] = {
    "markdown": _markdown,
    "csv": lambda rows: as_csv([rows[0], *(row.values() for row in rows)]),
    "json": lambda rows: json.dumps(rows, indent=2),
}
