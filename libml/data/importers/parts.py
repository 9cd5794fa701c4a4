"""Which of a table's rows are held out: by a column of any name, or by their folders."""

import os
from collections.abc import Sequence
from pathlib import Path

from libml.data.importers.column import Column, key_of, named
from libml.data.importers.flags import NONE, ReadingFlags
from libml.data.importers.roles import HELD_OUT, POOL, TEST, TRAIN, VALID, role_of
from libml.data.walk import shared_start
from libml.utils.errors import UserError

WORDS = {TRAIN: "train", POOL: "unlabeled", VALID: "valid", TEST: "test"}
_MARKS = "(is|in)(train|training|val|valid|validation|test|testing|holdout|heldout)(set|image)?"
_BARE_MARKS = "train|test|holdout|heldout"  # They could be classes, if no column has the labels.
_SUSPECT = "partition|(.*data|traintest|trainval.*)?split[0-9]*"
_PLAIN_SPLITS = "set|subset|partition|dataset|isvalid|isval"
_HELP = "Name the test rows with --split_column={0}=VALUE, or pass --split_column=none."


def splits_in(
    columns: list[Column], flags: ReadingFlags, has_labels: bool
) -> tuple[list[Column], list[str]] | None:
    """The columns that tell each row's part, and what they tell."""
    name, _, values = flags.split_column.partition("=")
    if name == NONE:
        return None
    if name and len(chosen := named(columns, name)) != 1:
        every = ", ".join(column.name for column in columns)
        raise UserError(f"--split_column={name} must be one of the table's other columns: {every}.")
    if name:
        return chosen, _as_told(chosen[0], values)
    if own := named(columns, "split"):
        return own, _in_words(own[0])
    if flags.verbatim:
        columns = [column for column in columns if column.is_called(_PLAIN_SPLITS)]
    if len(worded := list(filter(_holds_parts, columns))) > 1:
        raise UserError(
            f"{worded[0].path} is split by both {worded[0].name} and {worded[1].name}. Choose one "
            "with --split_column=NAME."
        )
    if worded:
        return worded, _in_words(worded[0])
    pattern = f"{_MARKS}|{_BARE_MARKS}" if has_labels else _MARKS
    if marked := [column for column in columns if column.is_called(pattern)]:
        return marked, _by_marks(marked)
    for column in (c for c in columns if c.is_called(_SUSPECT) and not flags.verbatim):
        raise UserError(
            f"The column {column.name} of {column.path} may hold some rows out, but its values are "
            f"not train, valid and test. {_HELP.format(column.name)}"
        )
    return None


def splits_by_folder(files: Sequence[str], labels: Sequence[str]) -> list[str]:
    """Files below a folder such as test/ are held out, if that is not their class."""
    homes = {home: Path(home).parts for home in set(map(os.path.dirname, files))}
    common, roles = shared_start(homes.values()), []
    for file, label in zip(files, labels, strict=True):
        below = homes[os.path.dirname(file)][common:]  # noqa: PTH120 (a Path for each is slow)
        found = (role_of(name) for name in below if key_of(name) != key_of(label))
        roles.append(next((role for role in found if role is not None), None))
    held_out = HELD_OUT if TRAIN in roles else (TEST,)  # Beside invalid/, valid/ is no part.
    return [WORDS[role] if role and role in held_out else "" for role in roles]


def _role(cell: str) -> int | None:
    """Kaggle has PublicTest and PrivateTest."""
    role = role_of(cell)
    held_out = key_of(cell) in ("publictest", "privatetest", "holdout", "heldout")
    return TEST if role is None and held_out else role


def _holds_parts(column: Column) -> bool:
    """Most of its values name a part, or one of a few is test. "valid" alone may be a verdict."""
    roles = list(map(_role, set(column.cells) - {""}))
    known = [role for role in roles if role is not None]
    plain = {TRAIN, TEST} & set(known) or column.is_called(_PLAIN_SPLITS)
    return (bool(plain) and 2 * len(known) > len(roles)) or (TEST in known and len(roles) <= 4)


def _in_words(column: Column) -> list[str]:
    words = {cell: "test" for cell in set(column.cells) if _role(cell) == TEST}
    return [words.get(cell, cell) for cell in column.cells]


def _by_marks(columns: list[Column]) -> list[str]:
    """A row that is not for training, and has no other mark, is for testing."""
    found = [""] * len(columns[0].cells)
    for column in sorted(columns, key=lambda column: not column.is_called(".*train.*")):
        training = column.is_called(".*train.*")
        word = "valid" if column.is_called(".*val.*") and not training else "test"
        for row, (mark, cell) in enumerate(zip(column.marks(), column.cells, strict=True)):
            if cell and mark != training:
                found[row] = word
    return found


def _as_told(column: Column, values: str) -> list[str]:
    if not values:
        return _in_words(column) if column.odd_mark() else _by_marks([column])
    wanted = {value.strip() for value in values.split(",")}
    if absent := sorted(wanted.difference(column.cells)):
        raise UserError(f"No row of {column.path} has {absent[0]!r} in the column {column.name}.")
    return ["test" * (cell in wanted) for cell in column.cells]
