"""What the labelling page saves: answers for the first rows of a table that `suggest` wrote.

The page is made to be sent, so it knows nothing of the other rows, or of where any file is.
"""

import contextlib
import functools
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from libml.data.importers.columns import Table, TableRow
from libml.data.importers.flags import VERBATIM
from libml.data.importers.labels import whole_number
from libml.data.importers.sheets import at
from libml.data.importers.stamps import PILE
from libml.utils.errors import UserError, explained
from libml.utils.files import digest
from libml.utils.receipts import keep, kept

ROW, TABLE, RENAMED = "row", "answers_to", "renamed"  # Its further columns.
Rows = Sequence[Sequence[str]]  # Each has a path, a label, a split and any extra cells.


def remembered(name: str, written: Rows, whole: Rows, extra_names: Sequence[str]) -> str:
    """What answers call the table of that name. A copy is kept, with the `whole` paths."""
    keep("table", mark := _mark(written), json.dumps([extra_names, whole]))
    return f"{name}#{mark}"


def with_their_table(
    path: Path, table: Table, labels_needed: bool, labels_read: bool = True
) -> tuple[list[TableRow], list[str]]:
    """The records and the names of their extra cells. Answers are put into their own table."""
    tables = table.column(TABLE)
    numbers = table.column(ROW) if tables else {}
    renamed = _renamed(path, table) if numbers else {}
    answers = table.records(labels_needed, labels_read, typed=bool(numbers))
    if not numbers:
        return answers, table.extra_names()
    read = functools.cache(functools.partial(_rows_of, path))
    extra_names, rows = read(own := tables[answers[0].line] if answers else "")
    records = [TableRow(0, r[0], renamed.get(r[1], r[1]), r[2], extra=tuple(r[3:])) for r in rows]
    places = {os.path.normpath(record.path): number for number, record in enumerate(records)}
    for answer in answers:  # Some may be from an earlier version of the page, and of its table.
        theirs = read(tables[answer.line])[1]
        number = int(text) - 1 if (text := whole_number(numbers[answer.line])).isdecimal() else -1
        if not 0 <= number < len(theirs) or Path(theirs[number][0]).name.strip() != answer.path:
            raise at(path, answer.line, f"{answer.path} is not in row {text} of its table")
        if tables[answer.line] != own:
            number = places.get(os.path.normpath(theirs[number][0]), -1)
        if number < 0:
            raise at(path, answer.line, f"{answer.path} is not in the table of the first row")
        records[number] = answer._replace(path=rows[number][0], extra=records[number].extra)
    return records, extra_names


def _renamed(path: Path, table: Table) -> dict[str, str]:
    """What the page has made of the table's own classes. One that was removed has no name."""
    with explained(f"The column {RENAMED} of {path} is damaged", ValueError, AttributeError):
        cell = next(filter(None, table.column(RENAMED).values()), "{}")
        return {str(old): str(new) for old, new in json.loads(cell).items()}


def _rows_of(answers: Path, table_name: str) -> tuple[list[str], Rows]:
    name, _, mark = table_name.rpartition("#")
    for path in answers.parent / Path(name).name, Path(Path(name).name):
        with contextlib.suppress(UserError):
            records = (table := Table(path, VERBATIM)).records(labels_needed=False)
            if _mark(record[1:4] for record in records) == mark:
                folder = path.parent.resolve()
                names = ["path", "label", "split", *table.extra_names()]
                rows = [_placed((*one[1:4], *one.extra), names, folder) for one in records]
                return names[3:], rows
    with contextlib.suppress(ValueError):
        extra_names, rows = json.loads(kept("table", mark) or "")
        return extra_names, rows
    raise UserError(
        f"{answers} has only the answers for some rows of {name}. Put it beside that table, which "
        "must be as `fewlabels suggest` wrote it."
    )


def _placed(row: Sequence[str], names: Sequence[str], folder: Path) -> list[str]:
    """With whole paths, for a table that lies in the folder."""
    cells = enumerate(zip(names, row, strict=True))
    return [str(folder / c) if c and (n == 0 or name == PILE) else c for n, (name, c) in cells]


def _mark(rows: Iterable[Sequence[str]]) -> str:
    return digest([[cell.strip() for cell in row[:3]] for row in rows])[:16]
