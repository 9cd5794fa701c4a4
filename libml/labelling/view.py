"""A pile at one moment: each image's label, from a person or else from the model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from libml.core.rows import UNLABELED
from libml.features.kernel import Fit
from libml.labelling.state import NONE, State


@dataclass(frozen=True)
class View:
    """Labels are the state's numbers of classes."""

    state: State
    fit: Fit
    columns: np.ndarray  # The class of each column of probabilities. "No class" is the last.
    probabilities: np.ndarray
    labels: np.ndarray
    confidence: np.ndarray
    answered: np.ndarray

    @classmethod
    def of(cls, state: State, fit: Callable[[np.ndarray, int], Fit], learn_all: bool) -> View:
        """Unless it is to `learn_all`, the model stays as a check found it."""
        columns, said = np.array([*state.classes(), NONE]), state.said[: state.size]
        column_of = np.full(len(state.names) + 1, UNLABELED)
        column_of[columns] = np.arange(len(columns))
        taught, answered = column_of[said], said != UNLABELED
        if not learn_all:
            taught[[image for image in state.held if image < state.size]] = UNLABELED
        probabilities = (fitted := fit(taught, len(columns))).with_strays()
        for image, parts in state.narrowed.items():
            if image < state.size and (allowed := np.isin(columns, parts)).any():
                within = (probabilities[image] + 1e-9) * allowed
                probabilities[image] = within / within.sum()
        probabilities[answered] = said[answered, None] == columns
        confidence = probabilities.max(axis=1) * (answered | (taught != UNLABELED).any())
        labels = columns[probabilities.argmax(axis=1)]
        return cls(state, fitted, columns, probabilities, labels, confidence, answered)

    def doubt(self, copies: np.ndarray) -> float:
        """The share of its own labels that the model takes to be wrong."""
        weights = copies * ~self.answered
        return float(weights @ (1 - self.confidence.astype(float)) / max(weights.sum(), 1))
