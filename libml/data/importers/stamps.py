"""The stamp on each row of a pile's tables, which shows later whether someone has edited the row.

A table may come back long after it was written, sorted, filtered and out of date. So each row
carries checksums of what it said, which a search and replace in the labels does not touch.
"""

from __future__ import annotations

import collections
import re
import zlib
from typing import NamedTuple

from libml.data.importers.column import Column
from libml.data.importers.sheets import at
from libml.data.source import MODEL, PERSON
from libml.data.tags import Label
from libml.data.walk import composed
from libml.utils.errors import UserError

STAMP = "row_stamp"  # The column of the stamps.
PILE = "pile_folder"  # The column in which a table of `suggest` names its pile.
_PATTERN = re.compile(r"v([0-9]{1,12})-([0-9a-f]*)-([0-9a-f]{8})(?:-([0-9a-f]{8}))?")


class Stamp(NamedTuple):
    """It begins with a letter, so that no spreadsheet takes it for a number or a date."""

    version: int  # The number of events that the pile's record had.
    image: str  # The id of the picture that the row's file held, if it could be read.
    answer: str  # The checksum of the person's answer, or of there being none.
    guess: str  # The checksum of the model's label, if the row had that.

    @classmethod
    def of(cls, version: int, image: str, answer: Label | None, guess: str | None = None) -> Stamp:
        """For a row that is being written."""
        return cls(version, image, checksum(answer), "" if guess is None else checksum(guess))

    @classmethod
    def read(cls, cell: str) -> Stamp | None:
        """None for a cell that holds no stamp, as in a row that someone has added."""
        found = _PATTERN.fullmatch(cell)
        return cls(int(found[1]), found[2], found[3], found[4] or "") if found else None

    def __str__(self) -> str:
        return f"v{self.version}-{self.image}-{self.answer}-{self.guess}".removesuffix("-")


def checksum(label: Label | None) -> str:
    """The same for all ways to say the same thing of an image's tags."""
    if label is None or isinstance(label, str):
        text = label or ""
    else:
        implied = False if label.whole else None
        marks = sorted(pair for pair in label.marks.items() if pair[1] is not implied)
        text = repr([marks, label.whole])
    return f"{zlib.crc32(text.encode(errors='surrogatepass')):08x}"


def sources_by(stamps: Column, labels: list[Column], cells: list[str]) -> list[str]:
    """Whose each row's label is, given the `cells` of the column source.

    A label that someone has typed into a model's row is a person's. An empty cell changes nothing.
    """
    if not labels:
        raise UserError(f"{stamps.path} has lost its column label.")
    found, by_guess = list(cells), collections.defaultdict(list)
    for row, stamp in enumerate(map(Stamp.read, stamps.cells)):
        if cells[row] not in ("", PERSON, MODEL):
            problem = f"source is {cells[row]!r}, and not {PERSON} or {MODEL}"
            raise at(stamps.path, stamps.lines[row], problem)
        if stamp:
            found[row] = cells[row] or (MODEL if stamp.guess else PERSON)
            if stamp.guess and found[row] == MODEL:
                by_guess[stamp.guess].append(row)
    for guess, rows in by_guess.items():
        texts = {labels[0].cells[row] for row in rows}
        typed = {text for text in texts if text and checksum(composed(text)) != guess}
        if typed and len(texts) == 1 and len(rows) > 1:
            raise UserError(
                f"In {stamps.path}, all the model's rows of one class now say {texts.pop()!r}, as "
                "after a search and replace, or when a spreadsheet takes a name for a number. Set "
                f"source to {PERSON} in those that you have looked at, and delete the others or "
                "put their label back. To rename a class, use the app."
            )
        for row in rows:
            found[row] = PERSON if labels[0].cells[row] in typed else MODEL
    return found
