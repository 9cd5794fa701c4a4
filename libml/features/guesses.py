"""Each image's class probabilities, from a few labels in a pile whose classes may be of any sizes.

Spreading a label along a graph is linear, so one can spread the features in its place, once and
for all. Each description then needs only a ridge regression from those to the labels, and a new
label costs no pass over the graph. The regression also tells what each label would be guessed as
without itself. Those guesses decide how far each description is trusted, and so how sure to be.

The constants were chosen as benchmarks/README.md describes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from libml.core.rows import UNLABELED, spread_out
from libml.features.faith import Faith
from libml.features.probabilities import NEVER, softmax
from libml.features.space import Space

_RIDGE = 0.07
# Before any label is seen: the sum of the descriptions' weights, and relative to their sizes, the
# standard deviations of each weight and of that sum.
_TRUST, _SPREAD_OF_EACH, _SPREAD_OF_SUM = 7.0, 1.2, 0.3
_MOST_JUDGED, _FEWEST_COUNTED, _MOST_COUNTED = 400, 50, 4096
_OF_THE_PILE = 0.8  # How far the pile's class sizes are believed, where the labels' differ.
# The variance of the logarithms of the sizes found in an even pile, times its labels a class.
_NOISE, _MOST_NOISE = 0.6, 0.21


class Guessed(NamedTuple):
    """What the labels say about a pile."""

    probabilities: np.ndarray  # (images, classes). A label is certain; a stray's are all equal.
    left_out: np.ndarray  # For each labelled image in order, its probabilities without its label.
    shares: dict[str, float]  # How much each description counts.


def guess(
    space: Space,
    labels: np.ndarray,
    classes: int,
    strays: np.ndarray,
    neighbors: int,
    alpha: float,
    named: np.ndarray | None = None,
) -> Guessed:
    """`labels` has -1 where there is none. A class with no label gets no probability.

    `named` is as for `kernel.fit`, but here every class must have a label.
    """
    rows = np.flatnonzero(labels != UNLABELED)
    present, own, counts = np.unique(labels[rows], return_inverse=True, return_counts=True)
    inputs = [space.smoothed(name, neighbors, alpha) for name in space.descriptions]
    targets = np.eye(len(counts), dtype=np.float32)[own]

    def fitted(targets: np.ndarray) -> list[_Ridge]:
        return [_Ridge.of(one[rows], targets, (counts.mean() / counts)[own]) for one in inputs]

    fits = fitted(targets)
    judged = spread_out(np.flatnonzero(counts[own] > 1), _MOST_JUDGED)
    offsets = _sizes_by_labels(counts)
    weights = trust(np.stack([fit.left_out[judged] for fit in fits], -1), own[judged], offsets)

    logits = np.tile(offsets.astype(np.float32), (len(labels), 1))
    if named is not None:
        rests = np.average([fit.rests for fit in fitted(named[rows])], 0, weights + 1e-6)
        start = Faith.of(named, rows, own, rests).factor * named
        logits += weights.sum() * start
        fits = fitted(targets - start[rows])
    left_out = logits[rows]
    for weight, points, fit in zip(weights.tolist(), inputs, fits, strict=True):
        logits += points @ (weight * fit.kernel[:-1]) + weight * fit.kernel[-1]
        left_out += weight * fit.left_out
    counted = spread_out(np.flatnonzero((labels == UNLABELED) & ~strays), _MOST_COUNTED)
    logits += _sizes_by_pile(softmax(logits[counted]), counts)

    def probabilities(scores: np.ndarray) -> np.ndarray:
        every = np.full((len(scores), classes), NEVER, np.float32)
        every[:, present] = scores - scores.max(axis=1, keepdims=True)
        return softmax(every, np.float32)

    found = probabilities(logits)
    found[strays] = 1 / classes
    found[rows] = labels[rows, None] == np.arange(classes)
    shares = (weights + 1e-9) / (weights + 1e-9).sum()
    by_name = dict(zip(space.descriptions, shares.tolist(), strict=True))
    return Guessed(found, probabilities(left_out), by_name)


class _Ridge(NamedTuple):
    """A regression from some weighted images."""

    kernel: np.ndarray  # The last row is the bias.
    left_out: np.ndarray  # What each image would get from a fit that lacked it.
    rests: np.ndarray  # What this one misses of its targets.

    @classmethod
    def of(cls, points: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> _Ridge:
        points = np.column_stack([points, np.ones(len(points))])
        weighted = points * weights[:, None]
        solved = weighted @ np.linalg.inv(points.T @ weighted + _RIDGE * np.eye(points.shape[1]))
        kernel, leverage = solved.T @ targets, (solved * points).sum(axis=1, keepdims=True)
        left_out = (points @ kernel - leverage * targets) / (1 - leverage)
        return cls(
            kernel.astype(np.float32), left_out.astype(np.float32), targets - points @ kernel
        )


def _sizes_by_labels(counts: np.ndarray) -> np.ndarray:
    """Logits that favour common classes, as far as their counts differ by more than chance.

    They fade as the labels grow in number, and the regression learns the sizes by itself.
    """
    unevenness = max(counts.var() - counts.mean(), 0) / counts.mean() ** 2
    return min(0.5, 2 / counts.mean()) * np.log1p(unevenness * counts)


def _sizes_by_pile(probabilities: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Logits from the labels' class sizes toward the pile's (Saerens et al., 2002)."""

    def sizes(factors: np.ndarray) -> np.ndarray:
        return 1 + factors * (probabilities.T @ (1 / (probabilities @ factors)))

    labelled, factors = (counts + 1) / (counts + 1).sum(), np.ones(len(counts))
    for _ in range(10):
        found = sizes(factors)
        factors = (found / found.sum() / labelled) ** _OF_THE_PILE
    if len(probabilities) >= _FEWEST_COUNTED:
        wanted = _without_chance(sizes(factors), counts)
        for _ in range(15):
            factors *= wanted / sizes(factors)
    return np.log(factors)


def _without_chance(sizes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Equal sizes in place of those that differ no more than so few labels would make them.

    The sizes stay if they vary clearly as a whole, and so does any one that lies far out.
    """
    logs = np.log(sizes) - np.median(np.log(sizes))
    noise = min(_NOISE * np.mean(1 / counts), _MOST_NOISE)
    kept = np.maximum(logs.var() / noise - 1, logs**2 / (3 * noise) - 1).clip(0, 1)
    wanted = np.exp(kept * logs)
    return wanted * sizes.sum() / wanted.sum()


def trust(scores: np.ndarray, labels: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The likeliest weights, none negative, for scores of (images, classes, descriptions)."""
    count, right = scores.shape[-1], (np.arange(len(labels)), labels)
    usual = np.full(count, _TRUST / count)
    spread = np.eye(count) * _SPREAD_OF_EACH**2 + _SPREAD_OF_SUM**2
    precision = np.linalg.inv(spread * np.outer(usual, usual))

    def loss(weights: np.ndarray) -> float:
        likelihoods = softmax(scores @ weights + offsets)[right].clip(1e-300)
        return (weights - usual) @ precision @ (weights - usual) / 2 - np.log(likelihoods).sum()

    weights = usual
    for _ in range(15):  # Newton's method, on the weights that are not held at 0.
        chances = softmax(scores @ weights + offsets)
        centred = scores - np.einsum("ic,icd->id", chances, scores)[:, None]
        gradient = precision @ (weights - usual) - centred[right].sum(axis=0)
        scaled = (centred * np.sqrt(chances)[..., None]).reshape(-1, count)
        free, step = (weights > 0) | (gradient < 0), np.zeros(count)
        step[free] = np.linalg.solve((scaled.T @ scaled + precision)[free][:, free], gradient[free])
        if gradient @ step < 1e-4:
            break
        trials = (np.maximum(weights - step / 2**halvings, 0) for halvings in range(10))
        now = loss(weights)
        weights = next((trial for trial in trials if loss(trial) < now), weights)
    return weights
