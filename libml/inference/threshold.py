"""A threshold on one class's probability, for a class that is worse to miss than to suspect."""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from libml.config.fields import suggestion
from libml.data.groups import independent_count
from libml.embeddings.probabilities import softmax
from libml.inference.checked import Checked
from libml.inference.saved_run import Predictions, SavedRun
from libml.stats.intervals import with_interval
from libml.utils.errors import UserError

HELP = "CLASS:P gives an image that class if, and only if, its probability is at least P."


class Threshold(NamedTuple):
    """From that probability on, an image gets the class, even one that is of no class otherwise."""

    label: int
    least: float

    @classmethod
    def parse(cls, text: str, run: SavedRun) -> Threshold | None:
        """From the value of `--threshold`."""
        return cls(*_class_and_number("threshold", text, run, 1)) if text else None

    def labels(self, outputs: Predictions) -> tuple[np.ndarray, np.ndarray]:
        """Each image's class, or -1 for none, and the probability of that class."""
        chances = softmax(outputs.logits)
        others = np.where(np.arange(chances.shape[1]) == self.label, -1, chances).argmax(axis=1)
        caught = chances[:, self.label] >= self.least
        labels = np.where(caught, self.label, np.where(outputs.no_class, -1, others))
        return labels, np.where(labels < 0, 0, chances[np.arange(len(labels)), labels])


def wanted_recall(text: str, run: SavedRun) -> tuple[int, float]:
    """The class and the percentage of `--recall`."""
    label, percent = _class_and_number("recall", text.removesuffix("%"), run, 100)
    if percent <= 1:
        raise UserError(f"--recall takes a percentage, such as 95, and not {percent:g}.")
    return label, percent


def for_recall(checked: Checked, label: int, percent: float) -> Iterator[str]:
    """In words, the highest threshold that catches that share of the class, and what it costs."""
    from scipy.special import betaincinv  # Slow to import.

    name, members = checked.classes[label], checked.truth == label
    if not members.any():
        raise UserError(f"{checked.name} has no image of the class {name!r}.")
    chances = softmax(checked.outputs.logits)[:, label]
    ranked = np.sort(chances[members])[::-1]

    def described(caught: int) -> str:
        flagged = chances >= (least := _rounded_down(ranked[caught - 1]))
        recall, alarms = (
            _share(flagged[part], checked.groups[part]) for part in (members, ~members)
        )
        return (
            f"{shlex.quote(f'--threshold={name}:{least:g}')} catches {recall} of the "
            f"{len(ranked):,} images of {name!r}. It falsely flags {alarms} of the "
            f"{(~members).sum():,} others, so {members[flagged].mean():.0%} of its flags are right."
        )

    yield described(math.ceil(len(ranked) * percent / 100 - 1e-9))
    # The recall of the k-th highest of n probabilities is distributed as Beta(k, n + 1 - k).
    worth, ranks = independent_count(checked.groups[members]) / len(ranked), np.arange(len(ranked))
    lowest = betaincinv(worth * (ranks + 1), worth * (len(ranked) - ranks - 1) + 1, 0.05)
    if len(enough := np.flatnonzero(lowest >= percent / 100)):
        yield f"To be 95% sure of {percent:g}% on new images: {described(enough[0] + 1)}"
    elif percent < 100:
        needed = math.ceil(math.log(0.05) / math.log(percent / 100))
        yield f"To be 95% sure of {percent:g}% on new images takes {needed:,} unrelated ones of it."


def _share(flagged: np.ndarray, groups: np.ndarray) -> str:
    return (
        with_interval(flagged.sum(), len(flagged), independent_count(groups))
        if len(groups)
        else "none"
    )


def _rounded_down(chance: float) -> float:
    """To three digits, with room for an export's rounding."""
    scale = 10.0 ** (2 - math.floor(math.log10(max(chance, 1e-30))))
    return float(f"{math.floor(chance * 0.9999 * scale) / scale:.3g}")


def _class_and_number(flag: str, text: str, run: SavedRun, most: int) -> tuple[int, float]:
    name, _, number = text.rpartition(":")
    classes: Sequence[str] = run.classes
    if run.tags:
        raise UserError(f"--{flag} is for a run with one class an image, and this one has tags.")
    try:
        value = float(number)
    except ValueError:
        value = math.nan
    if not (name and 0 <= value <= most):
        example = f"{classes[0]}:{0.95 * most if most > 1 else 0.2:g}"
        raise UserError(f"--{flag} takes a class and a number up to {most}, such as {example}.")
    if name not in classes:
        raise UserError(f"The run has no class {name!r}.{suggestion(name, list(classes))}")
    return classes.index(name), value
