"""Fits a last layer to a pile's guesses, and as sure as they are, so new images need no graph."""

import numpy as np

from libml.core.rows import UNLABELED, in_chunks, spread_out
from libml.features.probabilities import Head, offsets_for, softmax
from libml.features.space import Space

_AXES, _WHITENING, _RIDGE = 512, 0.2, 0.5
_SHARPNESS, _LABEL_WEIGHT = 1.5, 4.0
# A new image scores lower than one that the fit has seen. Confidence is set half way between them.
_AS_NEW = 0.5
_FEWEST_COMPARED, _MOST_COMPARED = 100, 1000
_USUAL_FACTOR = 7.0
_SURE_OF_A_TAG = 0.03
_FACTORS, _SPREAD_OF_FACTORS = np.exp(np.linspace(-0.5, 1.5, 9)), 0.6


def fit_head(space: Space, labels: np.ndarray, guesses: np.ndarray, further: int = 0) -> Head:
    """A ridge regression from the main axes of the whole embedding to the guesses.

    It is right more often than they are, so each `further` fit goes by the last one's guesses.
    Labels stay, and so do guesses with all classes equal. Agreeing with itself proves nothing, so
    the last fit is as sure as the first.
    """
    mean, axes, points = _placed(space)
    guesses = np.array(guesses, np.float32)
    free = (labels == UNLABELED) & (np.ptp(guesses, axis=1) > 0)
    kernel, accuracy = _fit(points, labels, guesses)
    for _ in range(further):
        guesses[free] = softmax(points[free] @ kernel.astype(np.float32))
        kernel, _ = _fit(points, labels, guesses, accuracy)
    return Head.through(mean, axes, kernel[:-1], kernel[-1])


def _fit(
    points: np.ndarray, labels: np.ndarray, guesses: np.ndarray, accuracy: float | None = None
) -> tuple[np.ndarray, float]:
    """The kernel, and its mean confidence: the `accuracy`, or else what the guesses expect.

    Surer guesses count for more, and those with all classes equal for nothing. Rare classes count
    as much as common ones, or the fit would smooth them away; their sizes are in the guesses.
    """
    known, targets = labels != UNLABELED, guesses**_SHARPNESS
    targets /= targets.sum(axis=1, keepdims=True).clip(1e-30)
    weights = np.ptp(targets, axis=1) * np.where(known, _LABEL_WEIGHT, 1).astype(np.float32)
    weights *= targets @ (1 / (1e-6 + (weights > 0) @ targets))
    weights /= max(weights.mean(), 1e-30)
    gram, products = _moments(points, targets, weights)
    kernel = (inverse := np.linalg.inv(gram)) @ products

    rows = _compared(labels, weights > 0)
    # A labelled image is judged by a fit that lacks it.
    leverage = np.einsum("ij,ij,i->i", points[rows] @ inverse, points[rows], weights[rows])
    leverage = (leverage * np.where(known[rows], 1, _AS_NEW))[:, None]
    scores = (points[rows] @ kernel - leverage * targets[rows]) / (1 - leverage)
    if accuracy is None:
        right = guesses[rows, scores.argmax(axis=1)]
        accuracy = (right.sum() + 0.5) / (len(rows) + 1) * (1 - _unseen(labels[known]))
    return kernel * (_sharpening(scores, accuracy) if len(rows) else _USUAL_FACTOR), accuracy


def fit_tag_head(space: Space, marks: np.ndarray, chances: np.ndarray) -> Head:
    """The same to the logits of each tag's chances. `marks` has what people have said."""
    mean, axes, points = _placed(space)
    chances = np.where(marks == UNLABELED, chances, marks)
    targets = np.log(clipped := chances.clip(_SURE_OF_A_TAG, 1 - _SURE_OF_A_TAG)) - np.log1p(
        -clipped
    )
    targets -= targets.mean(axis=0)
    gram, products = _moments(points, targets, np.ones(len(points), np.float32))
    kernel = (inverse := np.linalg.inv(gram)) @ products
    # The fit pulls a rare tag below a half. So each is scaled anew, by fits that lack one image.
    rows = spread_out(np.arange(len(points)), _MOST_COMPARED)
    leverage = np.einsum("ij,ij->i", points[rows] @ inverse, points[rows])[:, None]
    scores = (points[rows] @ kernel - leverage * targets[rows]) / (1 - leverage)
    factors, offsets = _calibration(scores, chances[rows])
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


def _placed(space: Space) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean and the main axes, and each image's place on those, with a 1 for the bias."""
    mean, axes = space.axes(_AXES, _WHITENING)

    def placed(parts: np.ndarray) -> np.ndarray:
        points = (parts.reshape(len(parts), -1) - mean) @ axes
        return np.column_stack([points, np.ones(len(points))]).astype(np.float32)

    return mean, axes, space.kept("head points", lambda: [space.mapped(placed, brief=True)])[0]


def _moments(
    points: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    gram, products = _RIDGE * np.eye(points.shape[1]), np.zeros((points.shape[1], targets.shape[1]))
    for rows in in_chunks(len(points), 8192):
        scaled = points[rows] * (roots := np.sqrt(weights[rows, None]))
        gram += scaled.T @ scaled
        products += scaled.T @ (targets[rows] * roots)
    return gram, products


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
