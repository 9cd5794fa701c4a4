"""Every change that a person can make to a pile, with images by their numbers."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from libml.data.class_names import TOO_FEW, Names, class_name, spelt_like, strangers
from libml.data.source import NO_CLASS
from libml.data.tags import Label
from libml.labelling.images import PileImages
from libml.labelling.imports.changes import LabelHistory, new_answers
from libml.labelling.imports.given import ImportedLabel
from libml.labelling.imports.recovery import lost_answers, restore_setup
from libml.labelling.imports.table_log import LABELS, TableLog
from libml.labelling.record.events import Event
from libml.labelling.record.history import History
from libml.labelling.record.log import PileRecord
from libml.labelling.record.state import PileState
from libml.utils.console import headed, printable, warn
from libml.utils.errors import UserError, explained


class AnswerStore:
    """Threads may share it. A change is on the disk when it returns, and fits no model."""

    _STATE = PileState

    def __init__(self, images: PileImages, record: PileRecord) -> None:
        self.images, self.record, self.folder = images, record, Path(record.path.parent)
        self._guard = threading.Lock()
        self._followed: tuple[list[Event], History] | None = None
        self._verified: list[Event] | None = None  # Events that hold all that the tables do.
        self._restored = set[int]()  # The images whose answers a table has had to vouch for.

    def state(self) -> PileState:
        """With all that any process has recorded. The same object, until something changes."""
        self.record.refresh()
        with self._guard, self._damage_named():
            events = self.record.events
            if not self._followed or self._followed[0] is not events:
                self._followed = events, self._new_history()
            return self._followed[1].state(events[:])

    @contextlib.contextmanager
    def held(self) -> Iterator[Callable[[Event], None]]:
        """As `PileRecord.held`. What the record has lost is restored first."""
        with self.record.held() as add:
            if self._verified is not self.record.events:
                self._recover(add)
                self._verified = self.record.events
            yield add

    def label_of(self, given: object) -> Label:
        """What a user has answered, as the record has it."""
        if isinstance(given, list | tuple | set | Mapping):
            raise UserError(f"An image has one class, and not {given!r}. See `tags=True`.")
        return class_name(given)

    def answer(self, answers: Mapping[int, Label], blind: bool = False) -> None:
        """Each is from `label_of`. `blind` ones were given in a check, with no guess shown."""
        event = {"do": "answer", "images": self._described(answers)}
        if answers:
            self._change(lambda _: event | ({"blind": True} if blind else {}))

    def take_in(self, given: Mapping[int, ImportedLabel], source: str) -> None:
        """Record what is new in a table or a sorted folder, as one step that can be undone."""
        with self.held():
            past, state = LabelHistory(self.record.events, self.images.numbers), self.state()
            answers, seen, outdated = new_answers(given, source, past, state)
            # After a loss, the record no longer shows which of those a person had overruled.
            answers = {
                k: v for k, v in answers.items() if k not in self._restored or seen[k].edited
            }
            ids = self.images.ids
            rows = [(ids[image], str(row.stamp or ""), row.label) for image, row in seen.items()]
            if seen:
                self._change(lambda _: self._import(source, answers, rows))
            new = [name for name in self.state().listed() if name not in state.listed()]
        if answers:
            cleared = sum(label is None for label in answers.values())
            parts = [f"{len(answers) - cleared:,} answers from {Path(source).name}"]
            if cleared:
                parts.append(f"{cleared:,} were cleared there, and are taken back")
            if new and state.listed():
                parts.append(f"new are {', '.join(map(printable, new[:10]))}")
            headed("Imported", f"{'; '.join(parts)}. Undo takes back the whole import.")
        if outdated:
            warn(
                f"{len(outdated):,} labels in {Path(source).name}, such as that of "
                f"{Path(self.images.first[outdated[0]]).name}, were changed in the pile after it "
                f"had them, and are not taken again. To change them back, edit {LABELS}."
            )

    def reserve(self, rows: Sequence[int]) -> None:
        """Keep those rows of the data as the random sample that `suggest` marks in its tables."""
        images = {self.images.at_path[self.images.files[row].path] for row in rows}
        event = {"do": "sample", "images": sorted(self.images.ids[image] for image in images)}
        self._change(lambda _: event if not images <= self.reserved() else None)

    def reserved(self) -> set[int]:
        """The images of that sample."""
        samples = (event["images"] for event in self.record.events if event["do"] == "sample")
        numbers = self.images.numbers
        return {numbers[own] for ids in samples for own in ids if own in numbers}

    def name(self, names: Names) -> None:
        """From now on, those are the classes that need no answer."""

        def event(state: PileState) -> Event | None:
            spelt = spelt_like(names, known := state.listed())
            if spelt == state.named or names == state.named:
                return None
            self._check_names(spelt, known)
            return {"do": "names", "names": spelt}

        self._change(event)

    def rename(self, old: str, new: str, merge: bool) -> None:
        """To `merge`, the new name must be a class, and otherwise it must not."""

        def event(state: PileState) -> Event | None:
            if (new in [*_names(state, old), NO_CLASS]) != merge and new != old:
                taken = f"There is already a class {new!r}. Merge the two instead."
                raise UserError(f"There is no class {new!r} to merge into." if merge else taken)
            return {"do": "rename", "old": old, "new": new} if new != old else None

        self._change(event)

    def split(self, old: str, answers: Mapping[int, Label]) -> None:
        """The answers are examples of its parts."""
        if all(label in (old, NO_CLASS) for label in answers.values()):
            raise UserError(f"To split {old!r}, give some of its images another class.")
        event = {"do": "split", "old": old, "images": self._described(answers)}
        self._change(lambda state: event if _names(state, old) else None)

    def remove(self, old: str) -> None:
        """Its images go back to the model."""
        self._change(lambda state: {"do": "remove", "old": old} if _names(state, old) else None)

    def drop_copies(self, drop: bool) -> None:
        """Whether the results have only the first file of each image. No file is deleted."""
        event = {"do": "copies", "drop": drop}
        self._change(lambda state: event if state.drops_copies != drop else None)

    def undo(self) -> Event | None:
        """Returns the change that is undone, if there was one."""
        with self.held() as add:
            if change := self.state().to_undo:
                add({"do": "undo"})
            return change

    def redo(self) -> Event | None:
        """Returns the change that is made again, if there was one."""
        with self.held() as add:
            if change := self.state().to_redo:
                add({"do": "redo"})
            return change

    def _change(self, make: Callable[[PileState], Event | None]) -> None:
        with self.held() as add:
            if event := make(self.state()):
                add(event)

    def _recover(self, add: Callable[[Event], None]) -> None:
        written = TableLog.read(self.folder)
        if written.is_backed_by(self.record) or not (self.folder / LABELS).exists():
            return
        restore_setup(self.record)

        def replay(events: Sequence[Event]) -> PileState:
            with self._damage_named():
                return self._new_history().state(events)

        lost, listed = lost_answers(self.record, self.images, replay, written)
        if lost:
            add(self._import(LABELS, lost, []))
            self._restored = listed
        written.record = list(self.record.fingerprint())
        written.write(self.folder)

    def _import(
        self, source: str, answers: Mapping[int, Label | None], seen: Sequence[object]
    ) -> Event:
        return {"do": "import", "from": source, "images": self._described(answers), "seen": seen}

    def _described(self, answers: Mapping[int, Label | None]) -> list[list[object]]:
        return [[*self.images.described(image), label] for image, label in answers.items()]

    def _new_history(self) -> History:
        return History(self._STATE(self.images.numbers, len(self.images)))

    def _damage_named(self) -> contextlib.AbstractContextManager[None]:
        kinds = AttributeError, LookupError, TypeError, ValueError
        return explained(f"{self.record.path} is damaged", *kinds)

    def _check_names(self, names: Names, known: list[str]) -> None:
        if names and len({*names, *known}) < 2:
            raise UserError(TOO_FEW)
        if names and (text := strangers(names, known)):
            warn(text)


def _names(state: PileState, needed: str) -> list[str]:
    """Those of the classes, among which that one must be."""
    if needed not in (names := state.listed()):
        known = f"The classes are {', '.join(map(repr, names[:30]))}." if names else ""
        raise UserError(f"There is no class {needed!r}. {known}".strip())
    return names
