"""How the guesses for unlabelled images are faring. True labels meet them only outside the step."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator

import numpy as np

from libml.data.dataset import Dataset
from libml.training.step.recent_guesses import RecentGuesses
from libml.utils.console import warn
from libml.utils.rows import UNLABELED

_ENOUGH = 32  # Guesses in use, to speak of their spread.
USED, CLASSES, ENTROPY, ACCURACY, ACCURACY_USED = (
    f"pseudo_labels/{name}" for name in ("used", "classes", "entropy", "accuracy", "accuracy_used")
)


class PseudoLabelReport:
    """Sums up the recent guesses at each report."""

    def __init__(self, recent: RecentGuesses, data: Dataset, flags: Collection[str]) -> None:
        """`flags` are those that the method has."""
        self._flags = flags
        self._recent = recent
        self._classes = data.source.classes
        self._expected = _spread(np.bincount(data.source.train_labels[data.labeled]))
        self._truth = data.source.train_labels.copy()
        self._truth[data.labeled] = UNLABELED  # Guessing those right shows nothing.
        self._warned = ""

    def scalars(self) -> dict[str, float]:
        """By TensorBoard tag; none for a method that makes no guesses."""
        index, guessed, weights, entropy = self._columns()
        if not len(index):
            return {}
        scalars = {USED: 100 * weights.mean(), ENTROPY: entropy.mean()}
        if weights.any():
            scalars[CLASSES] = _spread(np.bincount(guessed, weights))
        known, right = self._truth[index] != UNLABELED, self._truth[index] == guessed
        for tag, counted in (ACCURACY, known), (ACCURACY_USED, known * weights):
            if counted.any():
                scalars[tag] = 100 * np.average(right, weights=counted)
        return {tag: float(value) for tag, value in scalars.items()}

    def describe(self, scalars: dict[str, float]) -> str:
        """Those scalars in a line."""
        forms = {
            USED: "pseudo-labels: {:.0f}% used",
            ACCURACY_USED: "{:.1f}% of those right",
            CLASSES: f"spread over {{:.1f}} of {len(self._classes)} classes",
            ENTROPY: "entropy {:.2f}",
        }
        return ", ".join(form.format(scalars[tag]) for tag, form in forms.items() if tag in scalars)

    def warn(self, scalars: dict[str, float], last: bool) -> None:
        """Say when a fault sets in, and again if the run ends with it."""
        fault, text = "", ""
        _, guessed, weights, _ = self._columns()
        if scalars.get(USED) == 0:
            fault, names = "unused", ("threshold", "confidence")
            lower = "".join(f", or lower --{name}" for name in names if name in self._flags)
            text = (
                "No pseudo-label passes, so the unlabelled images teach nothing so far. If that "
                f"lasts, train for longer{lower}."
            )
        elif weights.sum() >= _ENOUGH and scalars[CLASSES] < math.sqrt(self._expected):
            fault, shares = "collapsed", np.bincount(guessed, weights) / weights.sum()
            text = (
                f"The pseudo-labels have collapsed onto few classes: {shares.max():.0%} are "
                f"{self._classes[shares.argmax()]!r}. Unless the unlabelled images are like that, "
                f"try {' or '.join(self._remedies())}."
            )
        if fault and (last or fault != self._warned):
            warn(text)
        self._warned = fault

    def _remedies(self) -> Iterator[str]:
        if "warmup_pos" in self._flags:
            yield "a later --warmup_pos"
        yield "more labels" if "ema_p" in self._flags else "adamatch, which evens them out"

    def _columns(self) -> tuple[np.ndarray, ...]:
        index = self._recent.index.numpy()
        guessed, weights, entropy = self._recent.rows.numpy()[index >= 0].astype(float).T
        return index[index >= 0], guessed.astype(int), weights, entropy


def _spread(counts: np.ndarray) -> float:
    """The number of equally common classes that has the same entropy."""
    shares = counts[counts > 0] / counts.sum()
    return math.exp(-(shares * np.log(shares)).sum())
