"""The work on a pile with tags."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping

import numpy as np

from libml.core.errors import UserError
from libml.data.class_names import Names, class_name
from libml.data.source import NO_CLASS
from libml.data.tags import Said, check_tags, parted, unpacked
from libml.features.choice import choose_for_tags
from libml.features.kernel import Fit
from libml.features.tagging import fit_tags
from libml.labelling.state import State
from libml.labelling.tag_state import TagState
from libml.labelling.tag_view import TagView
from libml.labelling.view import View
from libml.labelling.work import Work


class TagWork(Work):
    """Names only declare its tags."""

    _STATE = TagState

    def label_of(self, given: object) -> str:
        """A list has all of an image's tags. A dict says True, False or None of some."""
        if isinstance(given, Mapping):
            said = Said({class_name(k): _mark(k, v) for k, v in given.items()}, False)
        elif isinstance(given, str):
            said = Said.listing(map(class_name, parted(given)))
        else:
            said = Said.listing(map(class_name, given if isinstance(given, Iterable) else [given]))
        marks = {tag: mark for tag, mark in said.marks.items() if tag != NO_CLASS}
        return said._replace(marks=marks).packed(even_if_unknown=True)

    def answer(self, answers: Mapping[int, str], blind: bool = False) -> None:
        new = {tag for label in set(answers.values()) for tag in unpacked(label).marks}
        check_tags(list(new.union(self.state().listed())))
        super().answer(answers, blind)

    def rename(self, old: str, new: str, merge: bool) -> None:
        check_tags([new])
        super().rename(old, new, merge)

    def split(self, old: str, answers: Mapping[int, str]) -> None:
        raise UserError("A tag cannot be split. Add tags for its parts, and then remove it.")

    def _check_names(self, names: Names, known: list[str]) -> None:
        check_tags(list({*names, *known}))

    def _choose(self, view: View, free: np.ndarray, count: int) -> np.ndarray:
        return choose_for_tags(self.images.space.points(), view.fit, free, count)

    def _new_view(self, state: State, learn_all: bool) -> View:
        assert isinstance(state, TagState)
        return TagView.fitted(state, lambda marks: self._fit(marks.tobytes()), learn_all)

    def _new_fit(self, packed: bytes, *texts: str) -> Fit:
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
