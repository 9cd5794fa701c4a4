"""The work on a pile: questions, answers and checks, with images by their numbers."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import numpy as np

from libml.core.console import warn
from libml.core.errors import UserError, explained
from libml.core.rows import UNLABELED
from libml.data.class_names import TOO_FEW, Names, class_name, spelt_like, strangers, text_for
from libml.data.source import NO_CLASS
from libml.features.choice import choose
from libml.features.kernel import Fit, fit
from libml.features.names import guesses, search
from libml.labelling.images import Images
from libml.labelling.measures import goes_on
from libml.labelling.record import Event, Record
from libml.labelling.state import State
from libml.labelling.tables import Tables
from libml.labelling.view import View

_generator = np.random.default_rng  # With no seed, so that nobody can foresee a sample.


class Work:
    """Threads may share it. A change is on the disk when it returns, and fits no model."""

    _STATE = State

    def __init__(self, images: Images, record: Record) -> None:
        self.images, self.record, self.folder = images, record, Path(record.path.parent)
        self._tables, self._guard, self._fitting = (
            Tables(self.folder, images),
            threading.Lock(),
            threading.RLock(),
        )
        self._read: tuple[list[Event], int, State] | None = None
        self._views = dict[bool, View]()
        self._fit = functools.lru_cache(3)(self._new_fit)
        self._by_names = functools.lru_cache(2)(self._new_guesses)
        with record.held() as add:
            known = self.state().given
            if new := {
                image: name for image, name in images.given.items() if known.get(image) != name
            }:
                add({"do": "given", "images": self._described(new)})

    def state(self) -> State:
        """With all that any process has recorded. The same object, until something changes."""
        self.record.refresh()
        damage = KeyError, IndexError, TypeError, ValueError
        with self._guard, explained(f"{self.record.path} is damaged", *damage):
            events, state = (whole := self.record.events)[:], None
            if self._read and self._read[0] is whole and (count := self._read[1]):
                state = (
                    self._read[2] if count == len(events) else self._read[2].after(events, count)
                )
            state = state or self._STATE(self.images.ids, self.images.keys, events)
            self._read = whole, len(events), state
            return state

    def view(self, learn_all: bool = False, state: State | None = None) -> View:
        """The labels now. It fits the model, if the answers have changed."""
        state = state or self.state()
        learn_all = learn_all and bool(state.held)
        with self._fitting:
            if (view := self._views.get(learn_all)) is None or view.state is not state:
                self._views[learn_all] = view = self._new_view(state, learn_all)
            return view

    def ask(self, count: int, passed_over: Collection[int], view: View) -> list[int]:
        """Those that were passed over, or wait in a check, come only when no others are left.

        The view may lack the last answers.
        """
        open_ = (state := self.state()).said[: state.size] == UNLABELED
        later = np.isin(np.arange(state.size), [*passed_over, *state.pending()])
        free = open_ & ~later
        narrowed = [image for image in state.narrowed if image < len(free) and free[image]]
        chosen = sorted(narrowed, key=view.confidence.__getitem__)[:count]
        free[chosen] = False
        if len(chosen) < count and free.any():
            chosen += self._choose(view, free, count - len(chosen)).tolist()
        return (chosen + np.flatnonzero(open_ & later).tolist())[:count]

    def search(self, words: str, count: int) -> list[int]:
        """The images that the words suit best, the best first."""
        if not (words := " ".join(words.split())):
            raise UserError("Say in words what to look for.")
        siglip = self.images.siglip
        (text,) = siglip.texts([text_for("", words)])
        return search(self.images.space, siglip.images, text, count).tolist()

    def name(self, names: Names) -> None:
        """From now on, those are the classes that need no answer."""

        def event(state: State) -> Event | None:
            spelt = spelt_like(names, known := state.listed())
            if spelt == state.named or names == state.named:
                return None
            self._check_names(spelt, known)
            return {"do": "names", "names": spelt}

        self._change(event)

    def check(self, count: int) -> list[int]:
        """The next images of a random sample that have no answer."""
        while True:  # The model is fitted before the record is held.
            view, copies = self.view(), self.images.copies
            state, start = view.state, None
            if view.answered.all():
                return []
            if not (state.checks and goes_on(state.checks[-1], view, copies)):
                start = self._new_check(self.view(True, state))
            with self.record.held() as add:
                if self.state() is not state:
                    continue
                if start:
                    add(start)
                check, said = (state := self.state()).checks[-1], state.said
                places = np.flatnonzero(
                    (said[check.images] == UNLABELED) & (check.images < state.size)
                )
                places = np.sort(places[np.unique(check.images[places], return_index=True)[1]])[
                    :count
                ]
                if len(places) and places[-1] >= check.drawn:
                    add({"do": "draw", "number": check.number, "count": int(places[-1]) + 1})
                return check.images[places].tolist()

    def label_of(self, given: object) -> str:
        """What a user has answered, as the record has it."""
        if isinstance(given, list | tuple | set | Mapping):
            raise UserError(f"An image has one class, and not {given!r}. See `tags=True`.")
        return class_name(given)

    def answer(self, answers: Mapping[int, str], blind: bool = False) -> None:
        """Each is from `label_of`. `blind` ones were given in a check, with no guess shown."""
        event = {"do": "answer", "images": self._described(answers)}
        if answers:
            self._change(lambda _: event | ({"blind": True} if blind else {}))

    def rename(self, old: str, new: str, merge: bool) -> None:
        """To `merge`, the new name must be a class, and otherwise it must not."""

        def event(state: State) -> Event | None:
            if (new in [*_names(state, old), NO_CLASS]) != merge and new != old:
                taken = f"There is already a class {new!r}. Merge the two instead."
                raise UserError(f"There is no class {new!r} to merge into." if merge else taken)
            return {"do": "rename", "old": old, "new": new} if new != old else None

        self._change(event)

    def split(self, old: str, answers: Mapping[int, str]) -> None:
        """The answers are examples of its parts."""
        if not set(answers.values()) - {old, NO_CLASS}:
            raise UserError(f"To split {old!r}, give some of its images another class.")
        event = {"do": "split", "old": old, "images": self._described(answers)}
        self._change(lambda state: event if _names(state, old) else None)

    def remove(self, old: str) -> None:
        """Its images go back to the model."""
        self._change(lambda state: {"do": "remove", "old": old} if _names(state, old) else None)

    def undo(self) -> Event | None:
        """Returns the change that is undone, if there was one."""
        return self._step("undo", lambda state: state.done)

    def redo(self) -> Event | None:
        """Returns the change that is made again, if there was one."""
        return self._step("redo", lambda state: state.undone)

    def write_tables(self, needed: bool = False) -> None:
        """Unless they are `needed`, a failure is only a warning, since the record has it all."""
        texts = self._tables.texts(view := self.view())
        try:
            with self.record.held():
                if self.state() is view.state:  # Otherwise they are the later writer's to bring up.
                    self._tables.write(texts)
        except UserError as error:
            if needed:
                raise
            warn(f"{error}. The answers are saved, but the tables are out of date.")

    def _change(self, make: Callable[[State], Event | None]) -> None:
        with self.record.held() as add:
            if event := make(self.state()):
                add(event)

    def _step(self, kind: str, stack: Callable[[State], list[int]]) -> Event | None:
        with self.record.held() as add:
            for place in stack(self.state())[-1:]:
                add({"do": kind})
                return self.record.events[place]
        return None

    def _described(self, answers: Mapping[int, str]) -> list[list[str]]:
        return [[*self.images.described(image), name] for image, name in answers.items()]

    def _check_names(self, names: Names, known: list[str]) -> None:
        if names and len({*names, *known}) < 2:
            raise UserError(TOO_FEW)
        if names and (text := strangers(names, known)):
            warn(text)

    def _choose(self, view: View, free: np.ndarray, count: int) -> np.ndarray:
        return choose(self.images.space.points(), view.for_asking(), free, count)

    def _new_view(self, state: State, learn_all: bool) -> View:
        return View.of(state, lambda labels, texts: self._fit(labels.tobytes(), *texts), learn_all)

    def _new_fit(self, packed: bytes, *texts: str) -> Fit:
        named = self._by_names(*texts) if any(texts) else None
        return fit(self.images.space, np.frombuffer(packed, int), len(texts), named)

    def _new_guesses(self, *texts: str) -> np.ndarray:
        """A class that has no text gets none."""
        siglip, found = self.images.siglip, np.zeros((len(self.images), len(texts)), np.float32)
        vectors = siglip.texts(list(filter(None, texts)))
        found[:, list(map(bool, texts))] = guesses(self.images.space, siglip.images, vectors)
        return found

    def _new_check(self, view: View) -> Event:
        state, copies = view.state, self.images.copies
        if not state.listed():
            raise UserError("There are no labels to check yet. Answer for some images first.")
        rows = _generator().permutation(np.arange(state.size).repeat(copies * ~view.answered))
        # One that has had no answer has spent no risk, and is replaced.
        unused = any(
            check.number == state.last_number
            and (state.said[check.images[: check.drawn]] == UNLABELED).all()
            for check in state.checks
        )
        return {
            "do": "check",
            "number": state.last_number + (not unused),
            "doubt": view.doubt(copies),
            "classes": view.names,
            "images": [self.images.ids[image] for image in rows.tolist()],
            "labels": view.labels[rows].tolist(),
        }


def _names(state: State, needed: str) -> list[str]:
    """Those of the classes, among which that one must be."""
    if needed not in (names := state.listed()):
        known = f"The classes are {', '.join(map(repr, names[:30]))}." if names else ""
        raise UserError(f"There is no class {needed!r}. {known}".strip())
    return names
