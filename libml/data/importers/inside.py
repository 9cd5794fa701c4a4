"""Tables of labels that lie inside a folder of pictures, as tools export them."""

import collections
import contextlib
import itertools
import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from libml.data.importers.finder import ONLY_LABELS
from libml.data.importers.flags import ReadingFlags
from libml.data.importers.listed import Entry
from libml.data.importers.roles import TRAIN, role_within
from libml.data.importers.sheets import SUFFIXES
from libml.data.importers.sisters import pattern_of, with_likelier_cause
from libml.data.importers.table import TableImporter
from libml.data.walk import listing
from libml.utils.errors import UserError

_MOST_TABLES = 20  # In one folder. More are notes on single pictures, unless they are Parquet.


def table_files(folder: Path) -> list[Path]:
    """The files in it, or in a subfolder such as annotations/, that may be tables."""
    found = []
    for place in filter(Path.is_dir, (folder, *map(folder.joinpath, ONLY_LABELS))):
        files = [Path(e.path) for e in listing(place) if e.name.lower().endswith(SUFFIXES)]
        few = len(files) <= _MOST_TABLES
        found += [file for file in files if file.is_file() and (few or file.suffix == ".parquet")]
    return found


def label_tables(
    root: Path, roles: Mapping[int, Path], flags: ReadingFlags
) -> tuple[list[TableImporter], list[UserError]]:
    """Those in the folder or its parts that label pictures, and why another does not."""
    tables, errors = [], list[UserError]()
    for own, folder in (None, root), *roles.items():
        for path in table_files(folder):
            role = role_within(path.stem) if own is None else own
            # What one part does not list is another's.
            table = TableImporter(
                path, flags if role is None else flags._replace(unlisted=False), role
            )
            table.labels_needed = False
            try:
                rows = table.rows
            except UserError as error:
                if not errors and _names_pictures(path, flags):
                    errors.append(with_likelier_cause(error, path))
                continue
            found = (row for file, row in rows if row.label and os.path.lexists(file))
            if any(found) and not table.table.is_output:
                tables.append(table)
            elif (
                not (errors or table.table.is_output)
                and table.table.plain
                and any(row.label for _, row in rows)
            ):
                errors.append(
                    UserError(f"No picture that {path} labels is there. {table.advice()}")
                )
    return tables, errors


def chosen(tables: list[TableImporter], root: Path) -> list[TableImporter]:
    """The only one, or those that are named as the parts of one data set."""
    if len(tables) == 1:
        return tables
    parts = [table for table in tables if table.role is not None]
    counts = collections.Counter(one.role for one in parts if one.path.suffix != ".parquet")
    if TRAIN in {table.role for table in parts} and max(counts.values(), default=1) == 1:
        return parts
    names = ", ".join(str(table.path.relative_to(root)) for table in tables[:10])
    patterns = filter(None, (pattern_of(table.path) for table in parts))
    split = "".join(
        f", or those of one split, as in --dataset={shlex.quote(str(pattern))}"
        for pattern in itertools.islice(patterns, 1)
    )
    raise UserError(
        f"{root} has several tables of labels: {names}. Give one as the data set{split}."
    )


def refuse_other_labels(tables: list[TableImporter], entries: Iterable[Entry]) -> None:
    """A table may number the folders' classes, or divide them further, but not cut across them."""
    folders = {os.path.realpath(entry.path): entry.label for entry in entries if entry.label}
    for table in (table for table in tables if table.table.plain):
        homes = dict[str, str]()
        for file, row in table.rows:
            home = folders.get(os.path.realpath(file))
            if row.label and home and homes.setdefault(row.label, home) != home:
                raise UserError(
                    f"{table.path} labels the pictures otherwise than their folders do: "
                    f"{row.label!r} is in both {homes[row.label]}/ and {home}/. Give that table as "
                    "the data set, or pass --subfolders=classes."
                )


def _names_pictures(path: Path, flags: ReadingFlags) -> bool:
    """Notes and licences do not. A spreadsheet that cannot be read at all may."""
    with contextlib.suppress(UserError):
        return any(map(os.path.isfile, TableImporter(path, flags).paths()))
    return (
        path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet")
        or "label" in path.name
        or "annot" in path.name
    )
