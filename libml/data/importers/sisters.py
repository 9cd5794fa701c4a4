"""Tables that belong with another beside them: as a further part of its split, or by a key."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from libml.data.importers.roles import HELD_OUT, TRAIN, role_of, role_within
from libml.data.importers.sheets import NoColumn, Sheet, read_sheet
from libml.data.walk import is_picture, listing
from libml.utils.errors import UserError

_MOST_COMPARED = 20  # Tables.


def parts_at(pattern: Path) -> list[Path]:
    """The tables that have a part's name, such as train or val, in place of the star."""
    before, star, after = pattern.name.partition("*")
    found = []
    for path in _beside(pattern) if star else ():
        part = re.fullmatch(f"{re.escape(before)}(.+){re.escape(after)}", path.name)
        found += [path] * bool(part and role_of(part[1]) is not None)
    return found


def pattern_of(table: Path) -> Path | None:
    """That which gives a training table with its held-out sisters, if it has any."""
    pattern = table.with_name(re.sub("(?i)train(ing)?", "*", table.name, count=1))
    roles = {role_within(path.stem) for path in parts_at(pattern)}
    return pattern if TRAIN in roles and roles.intersection(HELD_OUT) else None


def to_be_joined(table: Path) -> str:
    """A sentence, if of it and another table one has the pictures, and a column links the two."""
    sheets = dict(_read([table, *_beside(table)[:_MOST_COMPARED]]))
    listing_pictures = [path for path, sheet in sheets.items() if _has_pictures(sheet)]
    for files in listing_pictures:
        for labels in (one for one in sheets if one not in listing_pictures):
            if table in (files, labels) and (key := _key(sheets[files], sheets[labels])):
                return (
                    f"{files.name} lists the pictures, and their labels seem to be in another "
                    f"table, {labels.name}. Join the two by the column {key}, with pandas.merge or "
                    "a spreadsheet's XLOOKUP, and give the result."
                )
    return ""


def with_likelier_cause(error: UserError, table: Path) -> UserError:
    """A column that the table lacks may be in another."""
    cause = to_be_joined(table) if isinstance(error, NoColumn) else ""
    return UserError(f"{cause}\n{error}") if cause else error


def _beside(table: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return [Path(entry) for entry in listing(table.parent) if entry.name.endswith(table.suffix)]
    return []


def _read(paths: list[Path]) -> Iterator[tuple[Path, Sheet]]:
    for path in dict.fromkeys(paths):
        with contextlib.suppress(UserError):
            yield path, read_sheet(path, lambda cells: sum(map(bool, cells)) > 1, "")


def _has_pictures(sheet: Sheet) -> bool:
    return any(is_picture(cell) for _, cells in sheet.rows[:20] for cell in cells)


def _key(files: Sheet, labels: Sheet) -> str:
    """A column of both, which has another value for each picture."""
    shared = list(filter(labels.header.__contains__, files.header))
    for name in shared if 2 * len(shared) <= len(labels.header) else ():  # Or they are joined.
        own, others = ({row[s.header.index(name)] for _, row in s.rows} for s in (files, labels))
        if len(own) == len(files.rows) and own & others:
            return name
    return ""
