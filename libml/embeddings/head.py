"""Fits a last layer to a pile's guesses, and as sure as they are, so new images need no graph."""

import numpy as np

from libml.embeddings.probabilities import Head, offsets_for, softmax
from libml.embeddings.ridge import Ridge
from libml.embeddings.space import EmbeddingSpace
from libml.utils.rows import UNLABELED, spread_out

# Tuned: the number and the whitening of the main axes, of all layers and of the first layer group.
# That group is the network's own summary, and tells fine-grained classes apart best.
_ALL_AXES, _SUMMARY_AXES = (512, 0.2), (256, 0.0)
_PENALTY = 0.7  # Tuned.
_SHARPNESS, _LABEL_WEIGHT = 1.5, 4.0  # Tuned: the power of a guess, and a label's weight beside it.
_BALANCE_OF_LABELS = 0.5  # Tuned: a class counts by the square root of its number of labels.
_AS_NEW = 0.5  # Tuned: an image that the fit has seen is scored half way to being left out.
_FEWEST_COMPARED, _MOST_COMPARED = 100, 1000  # Enough images to set the confidence by.
_USUAL_FACTOR = 7.0  # Tuned: from scores to logits, if no image can be compared.
# Tuned: how near a tag's chance may come to 0 or 1, and the prior on the factor of its logits.
_SURE_OF_A_TAG, _SPREAD_OF_FACTORS = 0.03, 0.6
_FACTORS = np.exp(np.linspace(-0.5, 1.5, 9))


def fit_head(
    space: EmbeddingSpace, labels: np.ndarray, guesses: np.ndarray, further: int = 0
) -> Head:
    """A ridge regression from the main axes of the embedding to the guesses.

    It is right more often than they are, so each `further` fit goes by the last one's guesses.
    Labels stay, and so do guesses with all classes equal. Agreeing with itself proves nothing, so
    the last fit is as sure as the first.
    """
    mean, axes, points = _placed(space)
    guesses = np.array(guesses, np.float32)
    free = (labels == UNLABELED) & (np.ptp(guesses, axis=1) > 0)
    kernel, accuracy = _fit(points, labels, guesses)
    for _ in range(further):
        guesses[free] = softmax(points[free] @ kernel)
        kernel, _ = _fit(points, labels, guesses, accuracy)
    return Head.through(mean, axes, kernel[:-1], kernel[-1])


def fit_label_head(space: EmbeddingSpace, labels: np.ndarray, classes: int, equal: bool) -> Head:
    """The same regression to labels alone. So few images need the network's own summary.

    Only the labels' numbers tell how large the classes are, so unless those are known to be
    `equal`, a rare class is weighted up just part of the way.
    """
    mean, axes, points = _placed(space, next(iter(space.layer_groups)))
    targets = np.eye(classes, dtype=np.float32)[labels]
    kernel, _ = _fit(points, labels, targets, balance=1 if equal else _BALANCE_OF_LABELS)
    return Head.through(mean, axes, kernel[:-1], kernel[-1])


def _fit(
    points: np.ndarray,
    labels: np.ndarray,
    guesses: np.ndarray,
    accuracy: float | None = None,
    balance: float = 1,
) -> tuple[np.ndarray, float]:
    """The kernel, and its mean confidence: the `accuracy`, or else what the guesses expect.

    Surer guesses count for more, and those with all classes equal for nothing. With a `balance` of
    1, rare classes count as much as common ones, so that the fit does not smooth them away.
    """
    known, targets = labels != UNLABELED, guesses**_SHARPNESS
    targets /= targets.sum(axis=1, keepdims=True).clip(1e-30)
    weights = np.ptp(targets, axis=1) * np.where(known, _LABEL_WEIGHT, 1)
    weights *= targets @ (1e-6 + (weights > 0) @ targets) ** -balance
    ridge = Ridge(points, weights / max(weights.mean(), 1e-30), _PENALTY)
    rows = _compared(labels, weights > 0)
    scores = ridge.left_out(targets, rows, np.where(known[rows, None], 1, _AS_NEW))
    if accuracy is None:
        right = guesses[rows, scores.argmax(axis=1)]
        accuracy = (right.sum() + 0.5) / (len(rows) + 1) * (1 - _unseen(labels[known]))
    factor = _sharpening(scores, accuracy) if len(rows) else _USUAL_FACTOR
    return factor * ridge.solve(targets), accuracy


def fit_tag_head(space: EmbeddingSpace, marks: np.ndarray, chances: np.ndarray) -> Head:
    """The same regression to the logits of each tag's chances. `marks` has people's answers."""
    mean, axes, points = _placed(space)
    chances = np.where(marks == UNLABELED, chances, marks)
    clipped = chances.clip(_SURE_OF_A_TAG, 1 - _SURE_OF_A_TAG)
    targets = np.log(clipped / (1 - clipped))
    targets -= targets.mean(axis=0)
    ridge = Ridge(points, np.ones(len(points)), _PENALTY)
    # The fit pulls a rare tag below a half. So each is scaled anew, by fits that lack one image.
    rows, kernel = spread_out(np.arange(len(points)), _MOST_COMPARED), ridge.solve(targets)
    factors, offsets = _calibration(ridge.left_out(targets, rows), chances[rows])
    return Head.through(mean, axes, factors * kernel[:-1], factors * kernel[-1] + offsets)


def _calibration(scores: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest factor and offset for each tag."""
    offsets, losses = [], []
    for factor in _FACTORS:
        offsets.append(offsets_for(factor * scores, chances))
        logits = factor * scores + offsets[-1]
        prior = (np.log(factor) / _SPREAD_OF_FACTORS) ** 2 / 2
        losses.append((np.logaddexp(0, logits) - chances * logits).sum(axis=0) + prior)
    best = np.argmin(losses, axis=0)
    return _FACTORS[best], np.array(offsets)[best, np.arange(len(best))]


def _placed(space: EmbeddingSpace, group: str = "") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean and the main axes, and each image's place on those, with a 1 for the bias."""
    mean, axes = space.axes(*_ALL_AXES, group)
    _, summary = space.axes(*_SUMMARY_AXES, next(iter(space.layer_groups)))
    axes = np.hstack([axes, summary]).astype(np.float32) * 0.5**0.5

    def placed(parts: np.ndarray) -> np.ndarray:
        points = (parts.reshape(len(parts), -1) - mean) @ axes
        return np.column_stack([points, np.ones(len(points))]).astype(np.float32)

    return (
        mean,
        axes,
        space.kept(f"head inputs {group}", lambda: [space.mapped(placed, brief=True)])[0],
    )


def _compared(labels: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """The images to set the confidence by: unlabelled ones, and if those are few, labelled ones."""
    chosen = fitted & (labels == UNLABELED)
    if chosen.sum() < _FEWEST_COMPARED:  # Without its only label, a class could not be guessed.
        chosen |= (labels != UNLABELED) & (np.bincount(labels + 1)[labels + 1] > 1)
    return spread_out(np.flatnonzero(chosen), _MOST_COMPARED)


def _unseen(labels: np.ndarray) -> float:
    """About what share of the pile is of classes that have no label, and so is guessed wrongly.

    Of random labels, that is the share which are alone in their class (Good, 1953). If most classes
    have just one, they were chosen so, and it counts for less.
    """
    alone = np.unique(labels, return_counts=True)[1] == 1
    return alone.sum() / len(labels) * (1 - alone.mean()) if len(labels) else 0.0


def _sharpening(scores: np.ndarray, accuracy: float) -> float:
    """The factor that makes the scores' mean confidence equal to the accuracy."""
    low, high = 0.1, 100.0
    for _ in range(12):
        factor = (low * high) ** 0.5
        too_sure = softmax(factor * scores).max(axis=1).sum() > accuracy * len(scores)
        low, high = (low, factor) if too_sure else (factor, high)
    return factor
