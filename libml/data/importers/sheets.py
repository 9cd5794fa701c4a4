"""A table's file as rows of text: CSV, a plain list, a workbook, or a tool's export.

Text is UTF-8, or is refused. Excel's other encodings cannot be told apart in a short table:
charset-normalizer misread four of seven small ones, which would have misspelt their classes.
"""

import collections
import csv
import itertools
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from libml.data.importers.exports import read_export
from libml.data.walk import is_picture
from libml.utils.cells import unguarded
from libml.utils.errors import UserError, explained

_EXPORTS = ".json", ".jsonl", ".xml", ".parquet"
SUFFIXES = ".csv", ".tsv", ".txt", ".xlsx", *_EXPORTS
_HEADER_WITHIN = 20  # Lines: a sheet may have a title above its table.
UNNAMED = "column {}"
_ALIGNED = "  "  # It stands for any run of spaces.
_MOST_UNPACKED = 500_000_000  # Bytes in a workbook.

Row = tuple[int, list[str]]  # The number of its line, and its cells.
IsHeader = Callable[[list[str]], int]  # The higher, the surer.


class Sheet(NamedTuple):
    """The columns' names, and the rows that are not empty, each with a cell for every column."""

    header: list[str]
    rows: list[Row]
    answers: str = ""  # The column of labels, if the format leaves no doubt.


class NoColumn(UserError):
    """The table does not plainly have the column of pictures, or that of labels."""


def read_sheet(path: Path, is_header: IsHeader, cache_dir: str) -> Sheet:
    """The header is the first line that passes the test, or else the one above a picture's name."""
    if (suffix := path.suffix.lower()) in _EXPORTS:
        records, answers = read_export(path, cache_dir)
        header = list(dict.fromkeys(name for record in records for name in record)) or ["path"]
        texts = ([_json_text(record.get(name)) for name in header] for record in records)
        return Sheet(header, list(enumerate(texts, 1)), answers)
    header, rows = (_workbook if suffix == ".xlsx" else _text)(path, is_header)
    while not header[-1]:
        header.pop()
    kept = []
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise at(path, line, "more cells than columns. Quote text that has the separator in it")
        cells = (cells + [""] * len(header))[: len(header)]
        again = list(map(str.lower, cells)) == list(map(str.lower, header))
        if not (again or set(cells) <= {"", "[t]", "[f]"}):  # EcoTaxa has a row of types.
            kept.append((line, cells))
    return Sheet(header, kept)


def at(path: Path, line: int, problem: str) -> UserError:
    """An error that names its place."""
    suffix = path.suffix.lower()
    unit = "Record" if suffix in _EXPORTS else "Row" if suffix == ".xlsx" else "Line"
    return UserError(f"{unit} {line} of {path}: {problem}.")


def _start(rows: list[list[str]], is_header: IsHeader) -> tuple[int, list[str]] | None:
    """How many of a table's first rows come before its data, and its header."""
    before = list(itertools.takewhile(lambda cells: not any(map(is_picture, cells)), rows))
    if is_header(header := max(before, key=is_header, default=[])):
        return before.index(header) + 1, header
    if len(before) == len(rows):
        return None
    above, first = next(filter(any, reversed(before)), []), rows[len(before)]
    if sum(map(bool, above)) > 1:
        return len(before), above
    width = max(place for place, cell in enumerate(first, 1) if cell)
    return (len(before), _unnamed(width)) if is_picture(first[0]) else None


def _unnamed(width: int) -> list[str]:
    """The header of a table that has none."""
    return ["path", *(["label"] if width <= 2 else map(UNNAMED.format, range(2, width + 1)))]


def _text(path: Path, is_header: IsHeader) -> tuple[list[str], Iterator[Row]]:
    with (
        explained(f"Cannot read {path} (save it as CSV UTF-8)", UnicodeError),
        path.open(encoding="utf-8-sig", newline="") as file,
    ):
        lines, found = list(itertools.islice(file, _HEADER_WITHIN)), {}
        for separator in ",;\t ":
            rows = [next(_split([line[:9999]], separator, strict=False), []) for line in lines]
            if start := _start(rows, is_header):
                # The right separator makes the most cells of the header and the first row.
                cells = sum(map(len, rows[max(start[0] - 1, 0) : start[0] + 1]))
                found[separator] = cells, start
        if not found:
            raise _no_header(path, next(filter(None, map(str.strip, lines)), ""))
        lines += file
    separator = max(found, key=lambda one: found[one][0])
    skipped, header = found[separator][1]
    rests = (
        [cells[1] for cells in _split(lines[skipped:], " ", False) if cells[1:]]
        if separator == " "
        else []
    )
    if any(re.search(r"\s\s|\t", rest) for rest in rests):
        separator, header = _ALIGNED, _unnamed(1 + max(len(rest.split()) for rest in rests))
    return header, _numbered(path, lines, skipped, separator)


def _split(lines: Iterable[str], separator: str, strict: bool) -> Iterator[list[str]]:
    """A picture's name may have spaces, and so may its label, unless columns are aligned."""
    if separator == _ALIGNED:
        for path, *rest in _split(lines, " ", strict):
            yield [path, *"".join(rest).split()]
    elif separator == " ":
        for line in map(str.strip, lines):
            ends = [m.start() for m in re.finditer(r"\s+", line) if is_picture(line[: m.start()])]
            yield [line[: ends[-1]], line[ends[-1] :].strip()] if ends else [line]
    else:
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict):
            yield [unguarded(cell.strip()) for cell in row]


def _numbered(path: Path, lines: list[str], skipped: int, separator: str) -> Iterator[Row]:
    line = skipped

    def counting() -> Iterator[str]:
        nonlocal line
        for text in lines[skipped:]:
            line += 1
            yield text

    try:
        for cells in _split(counting(), separator, strict=True):
            yield line, cells
    except csv.Error as error:
        raise at(path, line, f"{error}. Look for a stray quote") from error


def _workbook(path: Path, is_header: IsHeader) -> tuple[list[str], Iterator[Row]]:
    import openpyxl

    with (
        explained(f"Cannot read the workbook {path}", Exception),
        warnings.catch_warnings(action="ignore"),
    ):
        with zipfile.ZipFile(path) as packed:
            if sum(member.file_size for member in packed.infolist()) > _MOST_UNPACKED:
                raise ValueError(f"it unpacks to over {_MOST_UNPACKED:,} bytes. Save it as CSV.")
        values, formulas = (openpyxl.load_workbook(path, data_only=only) for only in (True, False))
    sheets = {
        sheet.title: _sheet_rows(sheet, formulas[sheet.title])
        for sheet in values.worksheets
        if sheet.sheet_state == "visible"
    }
    starts = {
        n: _start([c for _, c in rows[:_HEADER_WITHIN]], is_header) for n, rows in sheets.items()
    }
    found = {name: start for name, start in starts.items() if start}
    if len(found) > 1:
        raise UserError(f"{path} lists images on the sheets {', '.join(found)}. Hide all but one.")
    if not found:
        raise _no_header(path, next((" ".join(c) for rows in sheets.values() for _, c in rows), ""))
    ((name, (skipped, header)),) = found.items()
    return header, iter(sheets[name][skipped:])


def _sheet_rows(sheet: Any, formulas: Any) -> list[Row]:
    """Only the cells that exist are visited: formatting can stretch a sheet to a million rows."""
    cells = sheet._cells  # noqa: SLF001
    texts = {place: _cell_text(cell, formulas.cell(*place)) for place, cell in cells.items()}
    for merged in sheet.merged_cells.ranges:  # A label may be merged down over its images.
        for row in range(merged.min_row, merged.max_row + 1):
            texts[row, merged.min_col] = texts.get((merged.min_row, merged.min_col), "")
    rows = collections.defaultdict[int, list[str]](list)
    for (row, column), text in sorted(texts.items()):
        if text:
            rows[row] += [""] * (column - 1 - len(rows[row])) + [text]
    return list(rows.items())


def _cell_text(cell: Any, as_typed: Any) -> str:
    """What is neither text nor a number comes out like an error, so that no label is made of it."""
    if cell.value is None:
        return "#FORMULA!" * (as_typed.data_type == "f" and cell.data_type == "n")
    if cell.is_date:
        return "#DATE!"
    if isinstance(cell.value, int | float) and re.fullmatch("0+", cell.number_format):
        return f"{cell.value:0{len(cell.number_format)}.0f}"  # As it is shown, such as 007.
    return unguarded(str(cell.value).strip())


def _json_text(value: Any) -> str:
    if isinstance(value, list) and len(value) < 2:
        value = value[0] if value else None
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value).strip()


def _no_header(path: Path, first: str) -> UserError:
    return NoColumn(
        f"{path} needs a header with the columns path and label, between commas, semicolons or "
        f"tabs. It {f'begins with {first[:200]!r}' if first else 'is empty'}. --path_column and "
        "--label_column take other names."
    )
