"""A pile with tags at one moment."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from libml.core.rows import UNLABELED
from libml.data.tag_rows import TagRows
from libml.features.kernel import Fit
from libml.labelling.tag_state import TagState
from libml.labelling.view import View


@dataclass(frozen=True)
class TagView(View):
    """Each column is a tag. A label is a whole set of them, and may be new to the state."""

    state: TagState
    rows: TagRows

    @classmethod
    def fitted(
        cls, state: TagState, copies: np.ndarray, fit: Callable[[np.ndarray], Fit], learn_all: bool
    ) -> TagView:
        """As `View.of`."""
        taught = (marks := state.marks[: state.size]).copy()
        if not learn_all:
            taught[[image for image in state.held if image < state.size]] = UNLABELED
        # A tag that has only been switched on, for images that await their other tags, would seem
        # to belong to every image.
        complete = (taught != UNLABELED).all(axis=1)
        taught[:, ~((taught == 0).any(axis=0) | complete.any())] = UNLABELED
        rows = TagRows(state.tags, (fitted := fit(taught)).probabilities, marks)
        sets, places = rows.combinations
        numbers = {name: k for k, name in enumerate(dict.fromkeys([*state.names, *sets]))}
        return cls(
            state=state,
            fit=fitted,
            for_asking=lambda: fitted,
            columns=np.arange(len(state.tags)),
            headings=state.tags,
            names=list(numbers),
            probabilities=rows.chances,
            labels=np.array([numbers[name] for name in sets])[places],
            confidence=rows.confidence() * (rows.answered | (taught == 1).any()),
            answered=rows.answered,
            copies=copies,
            rows=rows,
        )

    def of_one_tag(self, column: int) -> View:
        """For counting it. Its class is 1."""
        labels, state = self.rows.given[:, column].astype(int), self.state.of_one_tag(column)
        own = {"state": state, "labels": labels, "columns": np.array([1, 0])}
        return dataclasses.replace(self, **own)  # type: ignore[arg-type]
