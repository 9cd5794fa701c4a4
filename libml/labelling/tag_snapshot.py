"""A pile with tags at one moment."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from libml.data.tag_rows import TagRows
from libml.data.tags import parted
from libml.embeddings.classifier import PileFit
from libml.labelling.record.tag_state import TagState
from libml.labelling.snapshot import Snapshot
from libml.utils.rows import UNLABELED


@dataclass(frozen=True)
class TagSnapshot(Snapshot):
    """Each column is a tag. A label is a whole set of them, and may be new to the state."""

    state: TagState
    rows: TagRows

    @classmethod
    def fitted(
        cls,
        state: TagState,
        copies: np.ndarray,
        fit: Callable[[np.ndarray], PileFit],
        learn_all: bool,
    ) -> TagSnapshot:
        """As `Snapshot.of`."""
        taught = (marks := state.marks[: state.size]).copy()
        if not learn_all:
            taught[[image for image in state.held if image < state.size]] = UNLABELED
        # A tag that has only been switched on, for images that await their other tags, would seem
        # to belong to every image.
        complete = (taught != UNLABELED).all(axis=1)
        taught[:, ~((taught == 0).any(axis=0) | complete.any())] = UNLABELED
        chances = (fitted := fit(taught)).probabilities.copy()
        if not learn_all:  # A tag stays on the side of a half on which the check has it.
            images, fixed = state.fixed_labels()
            sets = [[tag in parted(name) for tag in state.tags] for name in state.names]
            is_same = np.array(sets, bool)[fixed] == (chances[images] > 0.5)
            chances[images] = np.where(is_same, chances[images], 1 - chances[images])
        rows = TagRows(state.tags, chances, marks)
        labels, places = rows.combinations
        numbers = {name: k for k, name in enumerate(dict.fromkeys([*state.names, *labels]))}
        return cls(
            state=state,
            fit=fitted,
            for_asking=lambda: fitted,
            columns=np.arange(len(state.tags)),
            headings=state.tags,
            names=list(numbers),
            probabilities=rows.chances,
            labels=np.array([numbers[name] for name in labels])[places],
            confidence=rows.confidence() * (rows.answered | (taught == 1).any()),
            answered=rows.answered,
            copies=copies,
            rows=rows,
        )

    def of_one_tag(self, column: int) -> Snapshot:
        """For counting it. Its class is 1."""
        labels, state = self.rows.given[:, column].astype(int), self.state.of_one_tag(column)
        own = {"state": state, "labels": labels, "columns": np.array([1, 0])}
        return dataclasses.replace(self, **own)  # type: ignore[arg-type]
