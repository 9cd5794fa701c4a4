"""The work on a pile that needs its model: questions, checks and tables."""

from __future__ import annotations

import functools
import threading
from collections.abc import Collection, Sequence

import numpy as np

from libml.data.class_names import text_for
from libml.embeddings.active_learning import choose
from libml.embeddings.classifier import PileFit, fit_classes
from libml.embeddings.zero_shot import guesses, search
from libml.labelling.answers import AnswerStore
from libml.labelling.images import PileImages
from libml.labelling.measures import goes_on
from libml.labelling.record.events import Event
from libml.labelling.record.log import PileRecord
from libml.labelling.record.state import PileState
from libml.labelling.snapshot import Snapshot
from libml.labelling.tables import Tables
from libml.utils.console import warn
from libml.utils.errors import UserError
from libml.utils.rows import UNLABELED

_generator = np.random.default_rng  # With no seed, so that nobody can foresee a sample.


class LabellingSession(AnswerStore):
    """A pile's answers with the model that learns from them. It is fitted when a view needs it."""

    def __init__(self, images: PileImages, record: PileRecord) -> None:
        super().__init__(images, record)
        self.tables, self._fitting = Tables(record, images), threading.RLock()
        self._snapshots = dict[bool, Snapshot]()
        self._fit = functools.lru_cache(3)(self._new_fit)
        self._by_names = functools.lru_cache(2)(self._new_guesses)

    def snapshot(self, learn_all: bool = False, state: PileState | None = None) -> Snapshot:
        """The labels now. It fits the model, if the answers have changed."""
        state = state or self.state()
        learn_all = learn_all and bool(state.held)
        with self._fitting:
            if (snapshot := self._snapshots.get(learn_all)) is None or snapshot.state is not state:
                self._snapshots[learn_all] = snapshot = self._new_snapshot(state, learn_all)
            return snapshot

    def copies(self, state: PileState) -> np.ndarray:
        """How many of its files each image counts for."""
        return self.images.copies.clip(max=1) if state.drops_copies else self.images.copies

    def ask(self, count: int, passed_over: Collection[int], snapshot: Snapshot) -> list[int]:
        """Those that were passed over, or wait in a check, come only when no others are left.

        The view may lack the last answers.
        """
        open_ = (state := self.state()).annotations[: state.size] == UNLABELED
        later = np.isin(np.arange(state.size), [*passed_over, *state.pending()])
        free = open_ & ~later
        narrowed = [image for image in state.narrowed if image < len(free) and free[image]]
        chosen = sorted(narrowed, key=snapshot.confidence.__getitem__)[:count]
        free[chosen] = False
        if len(chosen) < count and free.any():
            chosen += self._choose(snapshot, free, count - len(chosen)).tolist()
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
            snapshot = self.snapshot()
            state, start = snapshot.state, None
            if snapshot.answered.all():
                return []
            if not (state.checks and goes_on(state.checks[-1], snapshot)):
                start = self._new_check(self.snapshot(True, state))
            with self.held() as add:
                if self.state() is not state:
                    continue
                if start:
                    add(start)
                check, annotations = (state := self.state()).checks[-1], state.annotations
                places = np.flatnonzero(
                    (annotations[check.images] == UNLABELED) & (check.images < state.size)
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
            texts = self.tables.texts(self.snapshot(state=state))
            with self.held():
                if self.state() is state:  # Otherwise they are the later writer's to bring up.
                    self.tables.write(texts, self._setup(state))
        except UserError as error:
            if needed:
                raise
            warn(f"{error}. The answers are saved, but the tables are out of date.")

    def _setup(self, state: PileState) -> list[Event]:
        """The events that would give an empty record this pile's settings, kind and names."""
        last = {one["do"]: one for one in self.record.events if one["do"] in ("settings", "tags")}
        names = {"do": "names", "names": state.declared()}
        return [*last.values(), names] if names["names"] else list(last.values())

    def _choose(self, snapshot: Snapshot, free: np.ndarray, count: int) -> np.ndarray:
        return choose(self.images.space.points(), snapshot.for_asking(), free, count)

    def _new_snapshot(self, state: PileState, learn_all: bool) -> Snapshot:
        def fitted(labels: np.ndarray, texts: Sequence[str]) -> PileFit:
            return self._fit(labels.tobytes(), *texts)

        return Snapshot.of(state, self.copies(state), fitted, learn_all)

    def _new_fit(self, packed: bytes, *texts: str) -> PileFit:
        named = self._by_names(*texts) if any(texts) else None
        return fit_classes(self.images.space, np.frombuffer(packed, int), len(texts), named)

    def _new_guesses(self, *texts: str) -> np.ndarray:
        """A class that has no text gets none."""
        siglip, found = self.images.siglip, np.zeros((len(self.images), len(texts)), np.float32)
        vectors = siglip.texts(list(filter(None, texts)))
        found[:, list(map(bool, texts))] = guesses(self.images.space, siglip.images, vectors)
        return found

    def _new_check(self, snapshot: Snapshot) -> Event:
        state, copies = snapshot.state, snapshot.copies
        if not state.listed():
            raise UserError("There are no labels to check yet. Answer for some images first.")
        rows = _generator().permutation(np.arange(state.size).repeat(copies * ~snapshot.answered))
        # One that has had no answer has spent no risk, and is replaced.
        unused = any(
            check.number == state.last_number
            and (state.annotations[check.sample()] == UNLABELED).all()
            for check in state.checks
        )
        return {
            "do": "check",
            "number": state.last_number + (not unused),
            "doubt": snapshot.doubt(),
            "classes": snapshot.names,
            "images": [self.images.ids[image] for image in rows.tolist()],
            "labels": snapshot.labels[rows].tolist(),
        }
