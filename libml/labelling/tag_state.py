"""The same for a pile with tags. There an image's class is the whole set of its tags.

So an image has an answer once every tag is known for it, and a check counts it as right only if all
of them are.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from libml.core.rows import UNLABELED
from libml.data.source import NO_CLASS
from libml.data.tag_rows import TagRows
from libml.data.tags import Said, joined, parted, unpacked
from libml.labelling.record import Event
from libml.labelling.state import NONE, State


class TagState(State):
    """Answers are packed tags."""

    _CHANGING = (*State._CHANGING, "tags", "marks", "_whole", "_sets")  # noqa: SLF001

    def __init__(self, ids: Sequence[str], keys: Sequence[str], events: Sequence[Event]) -> None:
        self.tags = list[str]()
        self.marks = np.zeros((len(ids), 0), np.int8)  # 1, 0, and -1 for not known.
        self._whole = np.zeros(len(ids), bool)  # Whether its tags were given as a whole list.
        self._sets = {NO_CLASS: NONE}  # The numbers of the `names`.
        super().__init__(ids, keys, events)

    def listed(self) -> list[str]:
        """The tags."""
        return self.tags.copy()

    def touched(self) -> np.ndarray:
        return (self.marks != UNLABELED).any(axis=1) | self._whole

    def of_one_tag(self, column: int) -> State:
        """As if the pile had only that tag, as the class 1."""
        has = np.array([*(self.tags[column] in parted(name) for name in self.names), UNLABELED])
        one = copy.copy(self)
        one.names, one.said = [NO_CLASS, self.tags[column]], has[self.said]
        one.checks = [dataclasses.replace(c, labels=has[c.labels]) for c in self.checks]
        return one

    def _images(self, named: Iterable[tuple[str, str]]) -> list[int]:
        found = super()._images(named)
        if gone := len(self.said) - len(self.marks):
            self.marks = np.pad(self.marks, [(0, gone), (0, 0)], constant_values=UNLABELED)
            self._whole = np.pad(self._whole, (0, gone))
        return found

    def _number(self, name: str) -> int:
        if name not in self._sets:
            self._sets[name] = len(self.names)
            self.names.append(name)
        return self._sets[name]

    _known = _number

    def _now_called(self, name: str) -> str:
        def now(tag: str) -> str:
            return tag if tag in self.tags else self._renamed.get(tag, tag)

        if (said := unpacked(name)).packed() != name:  # It is a plain tag.
            return now(name)
        pairs = sorted(said.marks.items(), key=lambda pair: {False: 0, None: 1, True: 2}[pair[1]])
        marks = {now(tag): mark for tag, mark in pairs if now(tag) != NO_CLASS}
        return Said(marks, said.whole).packed()

    def _name(self, names: dict[str, str]) -> None:
        self._add([name for name in names if name != NO_CLASS], absent=False)

    def _add(self, tags: Iterable[str], absent: bool) -> None:
        """A tag that first turns up in a list is `absent` from earlier lists. Any other is open."""
        if new := [tag for tag in dict.fromkeys(tags) if tag not in self.tags]:
            column = np.where(self._whole & absent, 0, UNLABELED).astype(np.int8)
            self.marks = np.column_stack([self.marks, *[column] * len(new)])
            self.tags += new
            self.said[column == UNLABELED] = UNLABELED
            if len(new) == len(self.tags):
                self._recount()

    def _answer(self, answers: dict[int, str], blind: bool = False) -> None:
        every = {label: unpacked(label) for label in answers.values()}
        for said in every.values():
            self._add(said.marks, absent=said.whole)
        rows = {label: np.array(said.row(self.tags), np.int8) for label, said in every.items()}
        spoken = {
            k: np.array([t in v.marks or v.whole for t in self.tags], bool)
            for k, v in every.items()
        }
        before, images = self.marks[list(answers)], list(answers)
        sampled, held = self.held.union(self.pending().tolist()), self.held
        for image, label in answers.items():
            self.marks[image] = np.where(spoken[label], rows[label], self.marks[image])
            self._whole[image] |= every[label].whole
        changed = set(np.compress((before != self.marks[images]).any(axis=1), images).tolist())
        whole = self._complete(images)
        super()._answer(whole, blind)
        self.said[[image for image in images if image not in whole]] = UNLABELED
        self.held = held | changed if changed <= sampled else frozenset()

    def _complete(self, images: list[int]) -> dict[int, str]:
        rows = TagRows(self.tags, np.zeros(1), self.marks[images])
        labels, places = rows.combinations
        return {images[row]: labels[places[row]] for row in np.flatnonzero(rows.answered).tolist()}

    def _rename(self, old: str, new: str) -> None:
        """If the new name is taken, an image has it if it had either."""
        self._renamed = {k: new if v == old else v for k, v in self._renamed.items()} | {old: new}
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
            self.checks, self.held = [], frozenset()
            self._recount()

    def _recount(self) -> None:
        whole = self._complete(np.flatnonzero(self.touched()).tolist())
        self.said[:] = UNLABELED
        self.said[list(whole)] = list(map(self._number, whole.values()))
