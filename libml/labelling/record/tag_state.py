"""The same for a pile with tags. There an image's class is the whole set of its tags.

So an image has an answer once every tag is known for it, and a check counts it as right only if all
of them are.
"""

from __future__ import annotations

import copy
import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from libml.data.source import NO_CLASS
from libml.data.tags import ImageTags, Label, joined, parted
from libml.labelling.record.state import NONE, PileState
from libml.utils.rows import UNLABELED


class TagState(PileState):
    """Its answers are `ImageTags`, and `marks` is what they add up to."""

    _CHANGING = (*PileState._CHANGING, "tags", "marks", "_whole", "_sets")  # noqa: SLF001

    def __init__(self, numbers: Mapping[str, int], size: int) -> None:
        super().__init__(numbers, size)
        self.tags = list[str]()
        self.marks = np.zeros((size, 0), np.int8)
        self._whole = np.zeros(size, bool)  # Whether its tags were given as a whole list.
        self._sets = {NO_CLASS: NONE}  # The numbers of the `names`.

    def answer_of(self, image: int) -> ImageTags | None:
        row, complete = self.marks[image].tolist(), bool(self.annotations[image] != UNLABELED)
        return ImageTags.of_row(self.tags, row, complete).if_known()

    def has_answer(self, image: int, label: Label | None) -> bool:
        if not isinstance(label, ImageTags):
            return self.answer_of(image) is None
        if label.whole and not (self.tags or self._whole[image]):
            return False
        row = self.marks[image].tolist()
        return set(label.marks) <= set(self.tags) and self._merged(row, label) == row

    def renamed(self, label: Any, version: int | None = None) -> Any:
        if not isinstance(label, ImageTags):
            return super().renamed(label, version)
        # Of two merged tags, "present" wins over "not known", and that over "absent".
        pairs = sorted(label.marks.items(), key=lambda pair: [False, None, True].index(pair[1]))
        marks = {self.renamed(tag, version): mark for tag, mark in pairs}
        marks.pop(NO_CLASS, None)
        return ImageTags(marks, label.whole)

    def listed(self) -> list[str]:
        """The tags."""
        return self.tags.copy()

    def declared(self) -> dict[str, str]:
        return dict.fromkeys(self.tags, "")

    def touched(self) -> np.ndarray:
        return (self.marks != UNLABELED).any(axis=1) | self._whole

    def finished(self) -> np.ndarray:
        """Whether each image is confirmed, and does not merely have every tag so far."""
        return ((self.annotations != UNLABELED) & (self._whole | (self.marks == 0).any(axis=1)))[
            : self.size
        ]

    def of_one_tag(self, column: int) -> PileState:
        """As if the pile had only that tag, as the class 1."""
        has = np.array([*(self.tags[column] in parted(name) for name in self.names), UNLABELED])
        one = copy.copy(self)
        one.names, one.annotations = [NO_CLASS, self.tags[column]], has[self.annotations]
        one.checks = [dataclasses.replace(c, labels=has[c.labels]) for c in self.checks]
        return one

    def _is_in_use(self, name: str) -> bool:
        return name in self.tags

    def _grow(self, rows: int) -> None:
        super()._grow(rows)
        self.marks = np.pad(self.marks, [(0, rows), (0, 0)], constant_values=UNLABELED)
        self._whole = np.pad(self._whole, (0, rows))

    def _number(self, name: str) -> int:
        if name not in self._sets:
            self._sets[name] = len(self.names)
            self.names.append(name)
        return self._sets[name]

    _known = _number

    def _name(self, names: dict[str, str]) -> None:
        self._add([name for name in names if name != NO_CLASS], absent=False)

    def _add(self, tags: Iterable[str], absent: bool) -> None:
        """A tag that first turns up in a list is `absent` from earlier lists. Any other is open."""
        if new := [tag for tag in dict.fromkeys(tags) if tag not in self.tags]:
            column = np.where(self._whole & absent, 0, UNLABELED).astype(np.int8)
            self.marks = np.column_stack([self.marks, *[column] * len(new)])
            self.tags += new
            if (self.annotations[column == UNLABELED] != UNLABELED).any():
                self.end_checks()  # Their answers no longer say whether a label is right.
            self.annotations[column == UNLABELED] = UNLABELED
            if len(new) == len(self.tags):
                self._recount()

    def _answer(self, answers: dict[int, Any], blind: bool = False) -> None:
        for label in filter(None, answers.values()):
            self._add(label.marks, absent=label.whole)
        before = {image: self.marks[image].tolist() for image in answers}
        rows = {image: self._merged(before[image], label) for image, label in answers.items()}
        self._hold([image for image, row in rows.items() if row != before[image]])
        for image, label in answers.items():
            self.marks[image] = rows[image]
            self._whole[image] = label is not None and (label.whole or self._whole[image])
            if (number := self._set_of(rows[image])) != UNLABELED:
                self._set(image, number, blind)
            self.annotations[image] = number

    def _merged(self, row: list[int], label: ImageTags | None) -> list[int]:
        """A row of marks after an answer. None takes back all that was known."""
        if label is None:
            return [UNLABELED] * len(row)
        marks = zip(self.tags, row, label.row(self.tags), strict=True)
        return [new if label.whole or tag in label.marks else old for tag, old, new in marks]

    def _set_of(self, row: list[int]) -> int:
        """The number of a row's set of tags, if all are known."""
        if UNLABELED in row or not row:
            return UNLABELED
        return self._number(joined(sorted(itertools.compress(self.tags, row))))

    def _rename(self, old: str, new: str) -> None:
        """If the new name is taken, an image has it if it had either."""
        if old not in self.tags:  # The answer that made it has been undone.
            return
        if new in self.tags:
            both = self.marks[:, [self.tags.index(old), self.tags.index(new)]]
            self.marks[:, self.tags.index(new)] = np.where((both == 1).any(1), 1, both.min(1))
        if new in (*self.tags, NO_CLASS):
            self._forget(old, ())
            return
        self.tags[self.tags.index(old)] = new
        self.names = [joined(sorted(new if t == old else t for t in parted(n))) for n in self.names]
        self._sets = {name: number for number, name in enumerate(self.names)}

    def _forget(self, name: str, parts: tuple[int, ...]) -> None:
        """The checks were about other sets of tags, and end."""
        if name in self.tags:
            self.marks = np.delete(self.marks, self.tags.index(name), axis=1)
            self.tags.remove(name)
            self.names, self._sets = [NO_CLASS], {NO_CLASS: NONE}
            self.end_checks()
            self._recount()

    def _recount(self) -> None:
        self.annotations[:] = UNLABELED
        for image in np.flatnonzero(self.touched()).tolist():
            self.annotations[image] = self._set_of(self.marks[image].tolist())
