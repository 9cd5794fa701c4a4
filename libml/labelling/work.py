"""The work on a pile that needs its model: questions, checks and tables."""

from __future__ import annotations

import functools
import threading
from collections.abc import Collection, Sequence

import numpy as np

from libml.core.console import warn
from libml.core.errors import UserError
from libml.core.rows import UNLABELED
from libml.data.class_names import text_for
from libml.features.choice import choose
from libml.features.kernel import Fit, fit
from libml.features.names import guesses, search
from libml.labelling.answers import Answers
from libml.labelling.events import Event
from libml.labelling.images import Images
from libml.labelling.measures import goes_on
from libml.labelling.record import Record
from libml.labelling.state import State
from libml.labelling.tables import Tables
from libml.labelling.view import View

_generator = np.random.default_rng  # With no seed, so that nobody can foresee a sample.


class Work(Answers):
    """A pile's answers with the model that learns from them. It is fitted when a view needs it."""

    def __init__(self, images: Images, record: Record) -> None:
        super().__init__(images, record)
        self.tables, self._fitting = Tables(record, images), threading.RLock()
        self._views = dict[bool, View]()
        self._fit = functools.lru_cache(3)(self._new_fit)
        self._by_names = functools.lru_cache(2)(self._new_guesses)

    def view(self, learn_all: bool = False, state: State | None = None) -> View:
        """The labels now. It fits the model, if the answers have changed."""
        state = state or self.state()
        learn_all = learn_all and bool(state.held)
        with self._fitting:
            if (view := self._views.get(learn_all)) is None or view.state is not state:
                self._views[learn_all] = view = self._new_view(state, learn_all)
            return view

    def copies(self, state: State) -> np.ndarray:
        """How many of its files each image counts for."""
        return self.images.copies.clip(max=1) if state.drops_copies else self.images.copies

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

    def check(self, count: int) -> list[int]:
        """The next images of a random sample that have no answer."""
        while True:  # The model is fitted before the record is held.
            view = self.view()
            state, start = view.state, None
            if view.answered.all():
                return []
            if not (state.checks and goes_on(state.checks[-1], view)):
                start = self._new_check(self.view(True, state))
            with self.held() as add:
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

    def write_tables(self, needed: bool = False) -> None:
        """Unless they are `needed`, a failure is only a warning, since the record has it all."""
        try:
            with self.held():
                state = self.state()
            texts = self.tables.texts(self.view(state=state))
            with self.held():
                if self.state() is state:  # Otherwise they are the later writer's to bring up.
                    self.tables.write(texts, self._setup(state))
        except UserError as error:
            if needed:
                raise
            warn(f"{error}. The answers are saved, but the tables are out of date.")

    def _setup(self, state: State) -> list[Event]:
        """The events that would give an empty record this pile's settings, kind and names."""
        last = {one["do"]: one for one in self.record.events if one["do"] in ("settings", "tags")}
        names = {"do": "names", "names": state.declared()}
        return [*last.values(), names] if names["names"] else list(last.values())

    def _choose(self, view: View, free: np.ndarray, count: int) -> np.ndarray:
        return choose(self.images.space.points(), view.for_asking(), free, count)

    def _new_view(self, state: State, learn_all: bool) -> View:
        def fitted(labels: np.ndarray, texts: Sequence[str]) -> Fit:
            return self._fit(labels.tobytes(), *texts)

        return View.of(state, self.copies(state), fitted, learn_all)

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
        state, copies = view.state, view.copies
        if not state.listed():
            raise UserError("There are no labels to check yet. Answer for some images first.")
        rows = _generator().permutation(np.arange(state.size).repeat(copies * ~view.answered))
        # One that has had no answer has spent no risk, and is replaced.
        unused = any(
            check.number == state.last_number and (state.said[check.sample()] == UNLABELED).all()
            for check in state.checks
        )
        return {
            "do": "check",
            "number": state.last_number + (not unused),
            "doubt": view.doubt(),
            "classes": view.names,
            "images": [self.images.ids[image] for image in rows.tolist()],
            "labels": view.labels[rows].tolist(),
        }
