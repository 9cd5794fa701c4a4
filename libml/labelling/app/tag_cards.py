"""The cards of a pile with tags. They make one group, and each has its own guesses."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from libml.data.source import NO_CLASS
from libml.labelling.app.cards import Card, Cards, Group
from libml.labelling.record.tag_state import TagState
from libml.labelling.session import LabellingSession
from libml.labelling.snapshot import Snapshot
from libml.utils.rows import UNLABELED

_WORTH_OFFERING, _MOST_OFFERED = 0.1, 3


def marks_of(state: TagState, image: int) -> dict[str, bool]:
    """The tags that are known for it."""
    pairs = zip(state.tags, state.marks[image].tolist(), strict=True)
    return {tag: bool(mark) for tag, mark in pairs if mark != UNLABELED}


class TagCards(Cards):
    """A card has its `marks`, and in a group the tags to `guess` and some that it `may` have."""

    def __init__(self, session: LabellingSession, snapshot: Snapshot) -> None:
        super().__init__(session, snapshot)
        assert isinstance(self.state, TagState)
        self._state, self._informed = self.state, bool((snapshot.fit.probabilities > 1e-6).any())

    def members(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        if name == NO_CLASS or name not in self.snapshot.headings:
            return (self.snapshot.labels == 0) & (name == NO_CLASS), self.snapshot.confidence
        chances = self.snapshot.probabilities[:, self.snapshot.headings.index(name)]
        marks = (
            self._state.marks[: len(chances), self._state.tags.index(name)]
            if name in self._state.tags
            else UNLABELED
        )
        return np.where(marks == UNLABELED, chances, marks) > 0.5, chances

    def card(self, image: int, **own: Any) -> Card:
        return super().card(image, marks=marks_of(self._state, image), **own)

    def ranked(self, images: Iterable[int], title: str) -> list[Group]:
        cards = [self.card(image, **self._guesses(image)) for image in images]
        return [{"title": title, "cards": cards}] * bool(cards)

    def grouped(self, images: Iterable[int], untitled: str = "Images to tag") -> list[Group]:
        return self.ranked(images, untitled)

    def _guesses(self, image: int) -> dict[str, list[str]]:
        if self.hidden[image] or not self._informed:
            return {}
        chances = self.snapshot.fit.probabilities[image]
        order = np.argsort(-chances, kind="stable")[: (chances >= _WORTH_OFFERING).sum()]
        tags, sure = [self.snapshot.headings[k] for k in order], int((chances > 0.5).sum())
        return {"guess": tags[:sure], "may": tags[sure:][:_MOST_OFFERED]}
