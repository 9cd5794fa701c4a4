"""Several tags an image. Each is present, absent, or not yet known.

The tags of many images are held as a matrix of marks, (images, tags), with 1 for present, 0 for
absent and -1 for not known. `ImageTags` is one row as a person or a table gives it.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from libml.utils.errors import UserError
from libml.utils.rows import UNLABELED

MOST_TAGS = 500
SEPARATOR = ";"  # Between the tags in a cell that we write. No tag may have it.
NO_TAGS = "no class"  # Such a cell if there are none.
TAGGED = "tagged"  # The one class of all images that have some known tag.


class ImageTags(NamedTuple):
    """What is known of one image's tags."""

    marks: Mapping[str, bool | None]
    whole: bool  # Whether every other tag is absent, also one that nobody has named yet.

    @classmethod
    def listing(cls, present: Iterable[str]) -> ImageTags:
        """The image has these tags, and no others."""
        return cls(dict.fromkeys((tag for tag in present if tag != NO_TAGS), True), True)

    @classmethod
    def of_row(cls, tags: Sequence[str], row: Sequence[int], whole: bool) -> ImageTags:
        """From a row of marks. What goes without saying is left out."""
        meaning, implied = {1: True, 0: False, UNLABELED: None}, 0 if whole else UNLABELED
        pairs = zip(tags, row, strict=True)
        return cls({tag: meaning[mark] for tag, mark in pairs if mark != implied}, whole)

    @classmethod
    def of_stored(cls, text: str) -> ImageTags:
        """The reverse of `stored`."""
        return cls(*json.loads(text.removeprefix("\0")))

    def stored(self) -> str:
        """As text, for a run's folder. A data set's images are in the order of this text."""
        return "\0" + json.dumps(self, ensure_ascii=False, sort_keys=True)

    def if_known(self) -> ImageTags | None:
        """None if it says nothing about any tag."""
        return self if self.whole or any(one is not None for one in self.marks.values()) else None

    def of(self, tag: str) -> bool | None:
        """Whether the image has the tag, if that is known."""
        return self.marks.get(tag, False if self.whole else None)

    def row(self, tags: Sequence[str]) -> list[int]:
        """The same for each of those tags, as marks."""
        return [UNLABELED if (mark := self.of(tag)) is None else int(mark) for tag in tags]

    def present(self) -> list[str]:
        """The tags that the image has, in the order of their names."""
        return sorted(tag for tag, mark in self.marks.items() if mark)


Label = str | ImageTags  # A person's answer for an image: its class, or its tags.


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


def marks_of(images: Sequence[ImageTags | None], tags: Sequence[str]) -> np.ndarray:
    """The matrix of marks for those tags."""
    marks = np.full((len(images), len(tags)), UNLABELED, np.int8)
    for number, one in enumerate(images):
        if one:
            marks[number] = one.row(tags)
    return marks


def with_further_tags(known: Sequence[str], images: Iterable[ImageTags | None]) -> list[str]:
    """The known tags, and then any others that the images have."""
    present = {tag for one in images if one for tag in one.present()}
    return [*known, *sorted(present.difference(known))]
