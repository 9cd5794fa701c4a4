"""A table's rows as Markdown, CSV or JSON."""

import json
import re
from collections.abc import Callable
from typing import Any

from libml.sweeps.published import sources
from libml.sweeps.results import CHOSEN
from libml.utils.cells import as_csv

Row = dict[str, Any]
_LABELS = ("dataset", "method", "settings", "note", "runs", "splits")
SCORES = ("last01", "last10", "last20", "last50", "best")
_LEGEND = (
    "Test accuracy in percent: mean ± standard deviation over the runs.\n"
    "lastNN is the median of a run's last NN reports. For a short run, read last01."
)


def _markdown(rows: list[Row]) -> str:
    def score(row: Row, name: str) -> str:
        numbers = row[name], row[f"{name}_std"]
        return " ± ".join(f"{number:.2f}" for number in numbers if number is not None)

    def source(row: Row) -> str:
        return (row["source"] or "") + "†" * bool(row["second_hand"])

    def text(value: Any) -> str:
        return re.sub(r"([\\|<>\[\]*`&])", r"\\\1", " ".join(str(value).split()))

    chosen = [CHOSEN] * any(CHOSEN in row for row in rows)
    legend = [f"{name} is that of the report with the best validation accuracy." for name in chosen]
    columns = [[name, *(text(row[name]) for row in rows)] for name in _LABELS]
    columns += [[name, *(score(row, name) for row in rows)] for name in (*SCORES, *chosen)]
    columns += [["published", *(score(row, "published") for row in rows)]]
    columns += [["measure", *(row["measure"] or "" for row in rows)]]
    columns += [["also published", *(row["also_published"] or "" for row in rows)]]
    columns += [["source", *map(source, rows)]]
    padded = []
    for head, *cells in (column for column in columns if any(column[1:])):
        width = max(map(len, [head, *cells]))
        padded.append([cell.ljust(width) for cell in (head, "-" * width, *cells)])
    lines = [f"| {' | '.join(cells)} |" for cells in zip(*padded, strict=True)]
    return "\n".join([*lines, "", _LEGEND, *legend, *_cited(rows)])


def _cited(rows: list[Row]) -> list[str]:
    used = {row["source"] for row in rows}
    lines = [f"{k}: {v['title']}; {v['protocol']}." for k, v in sources().items() if k in used]
    if lines:
        lines.insert(0, "Compare a published figure with our column that its measure names.")
    return lines + ["† marks a second-hand figure."] * any(row["second_hand"] for row in rows)


FORMATS: dict[str, Callable[[list[Row]], str]] = {
    "markdown": _markdown,
    "csv": lambda rows: as_csv([rows[0], *(row.values() for row in rows)]),
    "json": lambda rows: json.dumps(rows, indent=2),
}
