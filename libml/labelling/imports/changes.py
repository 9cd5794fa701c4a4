"""Decides which of the given labels are new answers, and which only repeat older ones.

A table or a sorted folder is read at every start, and may be out of date. So a label counts only if
someone has edited it, as a row's stamp or the same source's last reading shows, or if the pile has
never had it for that image.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from libml.data.importers.stamps import checksum
from libml.data.tags import ImageTags, Label
from libml.labelling.imports.given import ImportedLabel
from libml.labelling.record.events import Event
from libml.labelling.record.state import PileState


class Import(NamedTuple):
    """What to record of one source."""

    answers: dict[int, Label | None]  # None takes an answer back.
    seen: dict[int, ImportedLabel]  # The rows that the next reading must be compared with.
    outdated: list[int]  # Images whose given label is not taken, though nothing shows it unedited.


class LabelHistory:
    """All that a record has ever held of each image, also what was undone or changed since."""

    def __init__(self, events: Sequence[Event], numbers: Mapping[str, int]) -> None:
        self._events, self._numbers = events, numbers
        # The stamp and the label that a source last gave an image, and every row ever seen.
        self.last = dict[tuple[str, int], tuple[str, Label | None]]()
        self.rows = set[tuple[int, str, str]]()
        for event in (event for event in events if event["do"] == "import"):
            for own, stamp, label in (row for row in event["seen"] if row[0] in numbers):
                self.last[event["from"], numbers[own]] = stamp, label
                self.rows.add((numbers[own], stamp, checksum(label)))

    def has_had(self, image: int, label: Label, now: Label | None) -> bool:
        """Whether the image has had that class, or each of those marks, under any name."""
        earlier = self._labels[image]
        if isinstance(label, str):
            return any(one in self._names(label) for one in earlier)
        known = now if isinstance(now, ImageTags) else ImageTags({}, False)
        rows = [one for one in earlier if isinstance(one, ImageTags)]
        marks = {tag: label.of(tag) for tag in {*label.marks, *known.marks}}
        return bool(rows) and all(
            any(one.of(name) == mark for one in rows for name in self._names(tag))
            for tag, mark in marks.items()
            if mark not in (None, known.of(tag))
        )

    def _names(self, name: str) -> set[str]:
        return self._renamings.get(name, {name})

    @functools.cached_property
    def _renamings(self) -> dict[str, set[str]]:
        """For each name, all those that renaming or merging has linked with it."""
        linked = dict[str, set[str]]()
        for event in (event for event in self._events if event["do"] == "rename"):
            old, new = (linked.get(event[key], {event[key]}) for key in ("old", "new"))
            linked |= dict.fromkeys(old | new, old | new)
        return linked

    @functools.cached_property
    def _labels(self) -> dict[int, list[Label | None]]:
        labels = collections.defaultdict(list)
        for event in self._events:
            if event["do"] in ("answer", "given", "import", "split"):
                for own, *_, label in (*event["images"], *event.get("seen", ())):
                    labels[self._numbers.get(own, -1)].append(label)
        return labels


def new_answers(
    given: Mapping[int, ImportedLabel], source: str, past: LabelHistory, state: PileState
) -> Import:
    """`source` names the table or the folder."""
    found, known = Import({}, {}, []), set(state.listed())
    for image, row in given.items():
        label, stamp = _as_answer(row, state, known), str(row.stamp or "")
        last_stamp, last_label = past.last.get((source, image), (None, None))
        if last_stamp == stamp:
            if checksum(last_label) == checksum(row.label):
                continue
            # A label that is cleared takes back only the answer that it gave.
            is_new = label is not None or state.has_answer(image, state.renamed(last_label))
        elif row.edited:
            is_new = (image, stamp, checksum(row.label)) not in past.rows
        elif row.label is None:
            continue
        else:
            is_new = not past.has_had(image, row.label, state.answer_of(image))
            if row.stamp and not is_new:
                continue
            if not (is_new or state.has_answer(image, label)):
                found.outdated.append(image)
        found.seen[image] = row
        if is_new and not state.has_answer(image, label):
            found.answers[image] = label
    return found


def _as_answer(row: ImportedLabel, state: PileState, known: set[str]) -> Label | None:
    """In today's names. Only a row that a pile wrote can make a known tag unknown again."""
    label = row.label
    if isinstance(label, ImageTags) and not (row.edited or label.whole):
        label = label._replace(marks={k: v for k, v in label.marks.items() if v is not None})
    return state.renamed(_spelt(label, known), row.stamp.version if row.stamp else None)


def _spelt(label: Label | None, known: set[str]) -> Label | None:
    """A name that differs from a known one only in its kind of spaces is that one."""

    def spelt(name: str) -> str:
        plain = " ".join(name.split())
        return plain if plain in known and name not in known else name

    if isinstance(label, ImageTags):
        return label._replace(marks={spelt(tag): mark for tag, mark in label.marks.items()})
    return label and spelt(label)
