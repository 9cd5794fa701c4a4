"""A CSV file with the columns path, label and, if wanted, split."""

import csv
import itertools
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from libml.core.cells import unguarded
from libml.core.errors import UserError, explained
from libml.data.pictures import composed
from libml.data.readers.listed import POOL, ROLES, TRAIN, Entry, ListedReader

SUFFIXES = ".csv", ".tsv"
_COLUMNS = ("path", "label", "split")
_HEADER_WITHIN = 20  # Lines: a sheet may have a title above its table.


class CsvReader(ListedReader):
    """Every cell is text, so 007 and NA are labels like any other."""

    def __init__(self, path: Path) -> None:
        super().__init__(path.stem, path.parent.resolve())
        self._path = path

    def paths(self) -> list[str]:
        """The file of each row, in order. The table need not have labels."""
        return [self._entry(line, cells[0], "", "").path for line, cells in self._rows(["path"])]

    def _list(self) -> Iterator[Entry]:
        seen: dict[tuple[str, int], tuple[int, str]] = {}
        for line, cells in self._rows(["path", "label"]):
            entry = self._entry(line, *cells)
            first, label = seen.setdefault((entry.path, max(entry.role, POOL)), (line, entry.label))
            if first == line:
                yield entry
            elif label != entry.label:
                raise self._at(
                    line, f"{cells[0]} is {entry.label!r}, but {label!r} in line {first}"
                )

    def _entry(self, line: int, path: str, label: str, split: str) -> Entry:
        role = ROLES.get(split.lower() or "train")
        if not path:
            raise self._at(line, "there is no path")
        if role is None:
            raise self._at(line, f"the split {split!r} is not train, unlabeled, valid or test")
        if label == "-1":
            raise self._at(line, "-1 could be a class or no label. Rename it, or leave it empty")
        if not label and role not in (TRAIN, POOL):
            raise self._at(line, f"a {split} image needs a label. To train on it, clear its split")
        if not label or role == POOL:
            return Entry(POOL, "", self._file(path))
        return Entry(role, composed(label), self._file(path))

    def _file(self, path: str) -> str:
        """A table typed on one system may name files that another system wrote."""
        path = path.replace("\\", "/")
        spellings = dict.fromkeys([path, composed(path), unicodedata.normalize("NFD", path)])
        files = [str(self._folder / spelling) for spelling in spellings]
        return next(filter(os.path.exists, files), files[0]) if len(files) > 1 else files[0]

    def _rows(self, needed: list[str]) -> Iterator[tuple[int, list[str]]]:
        """Each row's line and its three cells."""
        with (
            explained(f"Cannot read {self._path} (save it as CSV UTF-8)", UnicodeError),
            self._path.open(encoding="utf-8-sig", newline="") as file,
        ):
            start = list(itertools.islice(file, _HEADER_WITHIN))
            line, delimiter, header = self._header(start, needed)
            lines = itertools.chain(start[line:], file)
            rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
            try:
                for row in rows:
                    cells = [unguarded(cell.strip()) for cell in row]
                    if any(cells[len(header) :]):
                        problem = f"more cells than columns. Quote text that has a {delimiter!r}"
                        raise self._at(line + rows.line_num, problem)
                    named = dict(zip(header, cells, strict=False))
                    wanted = [named.get(column, "") for column in _COLUMNS]
                    if any(wanted) and [c.lower() for c in wanted[: len(needed)]] != needed:
                        yield line + rows.line_num, wanted
            except csv.Error as error:
                raise self._at(line + rows.line_num, f"{error}. Look for a stray quote") from error

    def _header(self, lines: list[str], needed: list[str]) -> tuple[int, str, list[str]]:
        """The header's line, what separates its cells, and the columns' names."""
        for (line, text), delimiter in itertools.product(enumerate(lines, 1), ",;\t"):
            names = [name.strip().strip('"').strip().lower() for name in text.split(delimiter)]
            if set(needed) <= set(names):
                (row,) = csv.reader([text], delimiter=delimiter, skipinitialspace=True)
                names = [name.strip().lower() for name in row]
                if twice := [column for column in _COLUMNS if names.count(column) > 1]:
                    raise self._at(line, f"there are two columns {twice[0]}")
                self._unread += [f"column {name}" for name in names if name not in ("", *_COLUMNS)]
                while not names[-1]:
                    names.pop()
                return line, delimiter, names
        first = next(filter(None, map(str.strip, lines)), "")
        columns = f"column{'s' * (len(needed) > 1)} {' and '.join(needed)}"
        raise UserError(
            f"{self._path} needs a header with the {columns}, between commas, "
            f"semicolons or tabs. It {f'begins with {first[:80]!r}' if first else 'is empty'}."
        )

    def _at(self, line: int, problem: str) -> UserError:
        return UserError(f"Line {line} of {self._path}: {problem}.")
