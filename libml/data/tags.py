"""Several tags an image. Each is present, absent, or not yet known."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from libml.core.errors import UserError
from libml.core.rows import UNLABELED

MOST_TAGS = 500
SEPARATOR = ";"  # Between the tags in a cell that we write. No tag may have it.
NO_TAGS = "no class"  # Such a cell if there are none.
_PACKED = "\0"  # No class's name begins so.
_LETTERS = {True: "1", False: "0", None: "?"}


class Said(NamedTuple):
    """What is known of one image's tags."""

    marks: Mapping[str, bool | None]
    whole: bool  # Whether every other tag is absent, also one that nobody has named yet.

    @classmethod
    def listing(cls, present: Iterable[str]) -> Said:
        """It has these, and no others."""
        return cls(dict.fromkeys(present, True), True)

    def of(self, tag: str) -> bool | None:
        """Whether it has the tag, if that is known."""
        return self.marks.get(tag, False if self.whole else None)

    def row(self, tags: Sequence[str]) -> list[int]:
        """The same for each, as 1, 0 or -1."""
        return [UNLABELED if (mark := self.of(tag)) is None else int(mark) for tag in tags]

    def present(self) -> list[str]:
        """In the order of their names."""
        return sorted(tag for tag, mark in self.marks.items() if mark)

    def packed(self, even_if_unknown: bool = False) -> str:
        """As a label, so that it can go wherever a class's name does. "" if nothing is known."""
        known = self.whole or any(mark is not None for mark in self.marks.values())
        return (_PACKED + json.dumps(self, ensure_ascii=False, sort_keys=True)) * (
            known or even_if_unknown
        )


@functools.lru_cache(4096)
def unpacked(label: str) -> Said:
    """A plain label, such as a folder's name, is the image's only tag."""
    if label.startswith(_PACKED):
        return Said(*json.loads(label[1:]))
    return Said.listing([label] * (label != NO_TAGS)) if label else Said({}, False)


def joined(tags: Iterable[str]) -> str:
    """As a table's cell."""
    return f"{SEPARATOR} ".join(tags) or NO_TAGS


def parted(cell: str) -> list[str]:
    """The tags that `joined` was given."""
    return [tag for part in cell.split(SEPARATOR) if (tag := part.strip()) not in ("", NO_TAGS)]


def check_tags(tags: Sequence[str]) -> None:
    """Refuse those that a table could not hold."""
    if len(tags) > MOST_TAGS:
        raise UserError(f"There are {len(tags):,} tags, and the limit is {MOST_TAGS}.")
    for tag in tags:
        if SEPARATOR in tag:
            raise UserError(f"The tag {tag!r} has a semicolon, which stands between two tags.")


def marks_for(labels: Sequence[str], known: list[str]) -> tuple[list[str], np.ndarray]:
    """The known tags, then any others that the labels give, and each label's `row` for all."""
    said = {label: unpacked(label) for label in set(labels)}
    tags = known + sorted({tag for one in said.values() for tag in one.present()}.difference(known))
    rows = {label: one.row(tags) for label, one in said.items()}
    return tags, np.array([rows[label] for label in labels])


def in_letters(labels: Sequence[str]) -> tuple[list[str], list[str]]:
    """All the tags, and for each label a letter for each of them, and one for any further tag."""
    said = {label: unpacked(label) for label in set(labels)}
    check_tags(tags := sorted({tag for one in said.values() for tag in one.marks}))
    letters = {k: "".join(_LETTERS[v.of(tag)] for tag in [*tags, ""]) for k, v in said.items()}
    return tags, [letters[label] for label in labels]


def as_said(tags: Sequence[str], letters: str) -> Said:
    """One row of `in_letters`."""
    meaning, rest = {letter: mark for mark, letter in _LETTERS.items()}, letters[-1]
    marks = {tag: meaning[one] for tag, one in zip(tags, letters, strict=False) if one != rest}
    return Said(marks, rest == _LETTERS[False])


def as_marks(rows: Sequence[str]) -> np.ndarray:
    """All its rows as (images, tags), with 1, 0 and -1."""
    letters = np.frombuffer("".join(rows).encode(), np.int8).reshape(len(rows), -1)[:, :-1]
    return np.where(letters == ord("?"), UNLABELED, letters - ord("0")).astype(np.int8)
