"""Images as a page shows them: each on a card, and the cards in groups by the model's guess."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from libml.labelling.record.state import NONE
from libml.labelling.session import LabellingSession
from libml.labelling.snapshot import Snapshot
from libml.utils.rows import UNLABELED

Card = dict[str, Any]
Group = dict[str, Any]
_WORTH_OFFERING = 0.02  # The least chance of a second guess that is shown.


class Cards:
    """Guesses are those of a view, and answers those of now."""

    def __init__(self, session: LabellingSession, snapshot: Snapshot) -> None:
        self.images, self.snapshot, self.state = session.images, snapshot, session.state()
        self.annotations = self.state.annotations[: self.state.size]
        self.names = snapshot.state.names
        # Whoever is still to check an image must not see its guess.
        self.hidden = np.isin(np.arange(self.state.size), self.state.pending())
        self.labels = np.where(self.annotations != UNLABELED, self.annotations, snapshot.labels)
        self._has_junk = bool((self.annotations == NONE).any())

    def members(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Whether each image has that label, and how sure the model is of it."""
        number = self.state.names.index(name) if name in self.state.names else UNLABELED
        return self.labels == number, self.snapshot.confidence

    def ranked(self, images: Iterable[int], title: str) -> list[Group]:
        """One group in that order. Each guess is offered by itself."""
        return [{"title": title, "cards": [self.card(i, other=self.guess(i)) for i in images]}]

    def card(self, image: int, **own: Any) -> Card:
        """With no guess on it."""
        annotations, copies = self.annotations[image], self.images.copies[image]
        note = f"{copies - 1} dropped" if self.state.drops_copies else f"{copies} copies"
        return {
            "id": self.images.ids[image],
            "name": Path(self.images.first[image]).name.encode(errors="replace").decode(),
            "label": self.state.names[annotations] if annotations != UNLABELED else None,
            "note": note if copies > 1 else "",
        } | own

    def guess(self, image: int) -> str:
        """Nothing for an image that is merely far from every answer."""
        if self.annotations[image] != UNLABELED:
            return self.state.names[self.annotations[image]]
        known = self.snapshot.labels[image] != NONE or self._has_junk
        stale = self.snapshot.answered[image]  # Its answer has just been undone.
        return self.names[self.snapshot.labels[image]] * (
            known and not (stale or self.hidden[image])
        )

    def other(self, image: int, guess: str) -> str:
        """The likeliest class beside that one."""
        chances = self.snapshot.fit.probabilities[image]
        for column in np.argsort(-chances)[:2]:
            name = self.names[self.snapshot.columns[column]]
            if name != guess and chances[column] >= _WORTH_OFFERING and len(chances) > 1:
                return name * (not self.hidden[image])
        return ""

    def grouped(self, images: Iterable[int], untitled: str = "No guess yet") -> list[Group]:
        """The largest group first, and those with no guess last. In a group, the order is kept."""
        found = dict[str, list[Card]]()
        for image in images:
            guess = self.guess(image)
            found.setdefault(guess, []).append(self.card(image, other=self.other(image, guess)))
        order = sorted(found, key=lambda guess: (not guess, -len(found[guess])))
        return [{"guess": one, "title": one or untitled, "cards": found[one]} for one in order]
