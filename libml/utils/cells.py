"""CSV for spreadsheets, which would run text that begins like a formula."""

import csv
import io
from collections.abc import Iterable
from typing import Any

_FORMULA = tuple("=+-@\t\r")


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    """The rows, with an apostrophe before such text."""
    lines = []
    for row in rows:  # One at a time: the writer only quotes the line ends that it uses itself.
        csv.writer(line := io.StringIO()).writerow(map(_guarded, row))
        lines.append(line.getvalue().removesuffix("\r\n"))
    return "\n".join(lines)


def unguarded(cell: str) -> str:
    """The text that `as_csv` was given."""
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA) else cell


def _guarded(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA) else value
