"""A pile at one moment: each image's label, from a person or else from the model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from libml.data.class_names import text_for
from libml.embeddings.classifier import PileFit
from libml.labelling.record.state import NONE, PileState
from libml.utils.rows import UNLABELED

Fitting = Callable[[np.ndarray, Sequence[str]], PileFit]  # From labels, and the text of each class.


@dataclass(frozen=True)
class Snapshot:
    """Labels are the state's numbers of classes."""

    state: PileState
    fit: PileFit
    for_asking: Callable[[], PileFit]  # It ignores the names, so that misleading ones hide nothing.
    columns: np.ndarray  # The class of each column of probabilities. "No class" is the last.
    headings: list[str]  # Their names.
    names: list[str]  # Of the labels.
    probabilities: np.ndarray
    labels: np.ndarray
    confidence: np.ndarray
    answered: np.ndarray
    copies: np.ndarray  # How many of its files each image counts for.

    @classmethod
    def of(cls, state: PileState, copies: np.ndarray, fit: Fitting, learn_all: bool) -> Snapshot:
        """Unless it is to `learn_all`, the model stays as a check found it."""
        columns, annotations = np.array([*state.classes(), NONE]), state.annotations[: state.size]
        column_of = np.full(len(state.names) + 1, UNLABELED)
        column_of[columns] = np.arange(len(columns))
        taught, answered = column_of[annotations], annotations != UNLABELED
        if not learn_all:
            taught[[image for image in state.held if image < state.size]] = UNLABELED
        heard = {*state.described, *columns[np.unique(taught[taught != UNLABELED])].tolist()}
        texts = [
            text_for(state.names[k], state.described.get(k, "")) * (k in heard and k != NONE)
            for k in columns.tolist()
        ]
        plain = [""] * len(texts)
        texts = texts if state.described and sum(map(bool, texts)) > 1 else plain
        probabilities = (fitted := fit(taught, texts)).with_outliers()
        if not learn_all:  # The fixed label and the likeliest one change places.
            images, fixed = state.fixed_labels()
            images, fixed = images[column_of[fixed] >= 0], column_of[fixed[column_of[fixed] >= 0]]
            best, before = probabilities[images].argmax(axis=1), probabilities.copy()
            probabilities[images, best] = before[images, fixed]
            probabilities[images, fixed] = before[images, best] + 1e-6 * (best != fixed)
        for image, parts in state.narrowed.items():
            if image < state.size and (allowed := np.isin(columns, parts)).any():
                within = (probabilities[image] + 1e-9) * allowed
                probabilities[image] = within / within.sum()
        probabilities[answered] = annotations[answered, None] == columns
        informed = any(texts) or (taught != UNLABELED).any()
        return cls(
            state=state,
            fit=fitted,
            for_asking=lambda: fit(taught, plain) if any(texts) else fitted,
            columns=columns,
            headings=[state.names[number] for number in columns],
            names=state.names,
            probabilities=probabilities,
            labels=columns[probabilities.argmax(axis=1)],
            confidence=probabilities.max(axis=1) * (answered | informed),
            answered=answered,
            copies=copies,
        )

    def doubt(self) -> float:
        """The share of its own labels that the model takes to be wrong."""
        weights = self.copies * ~self.answered
        return float(weights @ (1 - self.confidence.astype(float)) / max(weights.sum(), 1))
