"""The stamp on each row of a pile's tables, which shows later whether someone has edited the row.

A table may come back long after it was written, sorted, filtered and out of date. So each row
carries checksums of what it said, which a search and replace in the labels does not touch.
"""

from __future__ import annotations

import re
import zlib
from typing import NamedTuple

from libml.data.tags import Label

STAMP = "row_stamp"  # The column of the stamps.
PILE = "pile_folder"  # The column in which a table of `suggest` names its pile.
_PATTERN = re.compile(r"v([0-9]{1,12})-([0-9a-f]{8})(?:-([0-9a-f]{8}))?")


class Stamp(NamedTuple):
    """It begins with a letter, so that no spreadsheet takes it for a number or a date."""

    version: int  # The number of events that the pile's record had.
    answer: str  # The checksum of the person's answer, or of there being none.
    guess: str  # The checksum of the model's label, if the row had that.

    @classmethod
    def of(cls, version: int, answer: Label | None, guess: str | None = None) -> Stamp:
        """For a row that is being written."""
        return cls(version, checksum(answer), "" if guess is None else checksum(guess))

    @classmethod
    def read(cls, cell: str) -> Stamp | None:
        """None for a cell that holds no stamp, as in a row that someone has added."""
        found = _PATTERN.fullmatch(cell)
        return cls(int(found[1]), found[2], found[3] or "") if found else None

    def __str__(self) -> str:
        return "-".join(filter(None, [f"v{self.version}", self.answer, self.guess]))


def checksum(label: Label | None) -> str:
    """The same for all ways to say the same thing of an image's tags."""
    if label is None or isinstance(label, str):
        text = label or ""
    else:
        implied = False if label.whole else None
        marks = sorted(pair for pair in label.marks.items() if pair[1] is not implied)
        text = repr([marks, label.whole])
    return f"{zlib.crc32(text.encode(errors='surrogatepass')):08x}"
