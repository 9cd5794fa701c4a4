"""The work on a pile with tags."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from libml.data.class_names import Names, class_name
from libml.data.source import NO_CLASS
from libml.data.tags import SEPARATOR, ImageTags, Label, check_tags, parted
from libml.embeddings.active_learning import choose_for_tags
from libml.embeddings.classifier import PileFit, fit_tags
from libml.labelling.record.events import Event
from libml.labelling.record.state import PileState
from libml.labelling.record.tag_state import TagState
from libml.labelling.session import LabellingSession
from libml.labelling.snapshot import Snapshot
from libml.labelling.tag_snapshot import TagSnapshot
from libml.utils.console import warn
from libml.utils.errors import UserError
from libml.utils.rows import UNLABELED


class TagSession(LabellingSession):
    """Names only declare its tags."""

    _STATE = TagState

    def label_of(self, given: object) -> ImageTags:
        """A list has all of an image's tags. A dict says True, False or None of some."""
        if isinstance(given, Mapping):
            marks = {class_name(tag): _mark(tag, mark) for tag, mark in given.items()}
            return ImageTags({tag: marks[tag] for tag in marks if tag != NO_CLASS}, False)
        if isinstance(given, str):  # A comma separates tags too, unless it is part of a known one.
            known = self.state().listed()
            parts = (one if one in known else one.replace(",", SEPARATOR) for one in parted(given))
            given = parted(SEPARATOR.join(parts))
        return ImageTags.listing(map(class_name, given if isinstance(given, Iterable) else [given]))

    def rename(self, old: str, new: str, merge: bool) -> None:
        check_tags([new])
        super().rename(old, new, merge)

    def split(self, old: str, answers: Mapping[int, Label]) -> None:
        raise UserError("A tag cannot be split. Add tags for its parts, and then remove it.")

    def _change(self, make: Callable[[PileState], Event | None]) -> None:
        """Refuses tags past the limits, and tells of answers that a new tag leaves incomplete."""

        def checked(state: PileState) -> Event | None:
            if event := make(state):
                labels = (label for *_, label in event.get("images", ()) if label)
                check_tags(list({*state.listed(), *(tag for one in labels for tag in one.marks)}))
            return event

        with self.held():
            before = self.state()
            super()._change(checked)
            after = self.state()
        new = [tag for tag in after.listed() if tag not in before.listed()]
        assert isinstance(before, TagState)
        opened = before.finished() & (after.annotations[: after.size] == UNLABELED)
        if new and opened.any():
            ended = " The check has ended." if before.checks and not after.checks else ""
            warn(
                f"The tag {new[0]!r} is not known for {opened.sum():,} images that were done. They "
                f"keep their other tags, and may be asked about again.{ended}"
            )

    def _check_names(self, names: Names, known: list[str]) -> None:
        check_tags(list({*names, *known}))

    def _choose(self, snapshot: Snapshot, free: np.ndarray, count: int) -> np.ndarray:
        return choose_for_tags(self.images.space.points(), snapshot.fit, free, count)

    def _new_snapshot(self, state: PileState, learn_all: bool) -> Snapshot:
        assert isinstance(state, TagState)
        return TagSnapshot.fitted(
            state, self.copies(state), lambda marks: self._fit(marks.tobytes()), learn_all
        )

    def _new_fit(self, packed: bytes, *texts: str) -> PileFit:
        marks = np.frombuffer(packed, np.int8)
        return fit_tags(
            self.images.space, marks.reshape(len(self.images), len(marks) // len(self.images))
        )


def _mark(tag: object, given: object) -> bool | None:
    if given is None:
        return None
    if not isinstance(given, numbers.Real | np.bool_) or given not in (0, 1):
        raise UserError(f"The tag {tag!r} is True, False or None for not known, and not {given!r}.")
    return bool(given)
