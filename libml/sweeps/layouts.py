"""A table's rows as Markdown, CSV or JSON."""

import json
import re
from collections.abc import Callable
from typing import Any

from libml.sweeps.published import sources
from libml.sweeps.results import CHOSEN
from libml.training.evaluation import TOP5
from libml.utils.cells import as_csv
from libml.utils.console import printable

Row = dict[str, Any]
_LABELS = ("dataset", "method", "code", "settings", "note", "runs", "splits")
SCORES = ("last01", "last10", "last20", "last50", "best")
_LEGEND = (
    "{} accuracy in percent: mean ± standard deviation over the runs.\n"
    "lastNN is the median of a run's last NN reports. For a short run, read last01."
)


def difference_of(row: Row) -> str:
    """With its interval, or with why it has none."""
    if (count := row.get("paired_splits")) is None:
        return ""
    if row["difference_low"] is not None:
        return "{difference:+.2f} [{difference_low:+.2f}, {difference_high:+.2f}]".format(**row)
    return f"{row['difference']:+.2f} (too few splits to tell)" if count else "no split in common"


def _markdown(rows: list[Row], measure: str, against: str) -> str:
    def score(row: Row, name: str) -> str:
        numbers = row[name], row[f"{name}_std"]
        return " ± ".join(f"{number:.2f}" for number in numbers if number is not None)

    def source(row: Row) -> str:
        return (row["source"] or "") + "†" * bool(row["second_hand"])

    def text(value: Any) -> str:
        return re.sub(r"([\\|<>\[\]*`&])", r"\\\1", " ".join(str(value).split()))

    chosen = [CHOSEN] * any(CHOSEN in row for row in rows)
    top5 = [TOP5] * (TOP5 in rows[0])
    legend = [_LEGEND.format(rows[0]["on"].capitalize())]
    legend += [f"{name} counts a label among the five likeliest, at the end." for name in top5]
    legend += [f"{name} is that of the report with the best validation score." for name in chosen]
    if against:
        legend.append(
            f"difference is that of {measure} from {text(against)}, paired by split, with its 95% "
            "interval. It shows no gain if the interval holds 0."
        )
    sources = {row["code"]: row["code_folder"] for row in rows if row["code_folder"]}
    legend += [f"Code {code} is in {printable(path)}" for code, path in sources.items() if code]
    columns = [[name, *(text(row[name]) for row in rows)] for name in _LABELS]
    columns += [[name, *(score(row, name) for row in rows)] for name in (*SCORES, *top5, *chosen)]
    columns += [["difference", *map(difference_of, rows)]]
    columns += [["published", *(score(row, "published") for row in rows)]]
    columns += [["measure", *(row["measure"] or "" for row in rows)]]
    columns += [["also published", *(row["also_published"] or "" for row in rows)]]
    columns += [["source", *map(source, rows)]]
    padded = []
    for head, *cells in (column for column in columns if any(column[1:])):
        width = max(map(len, [head, *cells]))
        padded.append([cell.ljust(width) for cell in (head, "-" * width, *cells)])
    lines = [f"| {' | '.join(cells)} |" for cells in zip(*padded, strict=True)]
    return "\n".join([*lines, "", *legend, *_cited(rows)])


def _cited(rows: list[Row]) -> list[str]:
    used = {row["source"] for row in rows}
    lines = [f"{k}: {v['title']}; {v['protocol']}." for k, v in sources().items() if k in used]
    if lines:
        lines.insert(0, "Compare a published figure with our column that its measure names.")
    return lines + ["† marks a second-hand figure."] * any(row["second_hand"] for row in rows)


# Each takes the rows, and the score and the method that their differences are of.
FORMATS: dict[str, Callable[[list[Row], str, str], str]] = {
    "markdown": _markdown,
    "csv": lambda rows, *_: as_csv([rows[0], *(row.values() for row in rows)]),
    "json": lambda rows, *_: json.dumps(rows, indent=2),
}
