"""The classifier of embeddings: probabilities for a whole pile, from a few labels or tags.

`train`, `Pile`, `suggest` and `inspect` all use it. Spreading a label along a graph is linear, so
the embeddings are spread in its place, once for each layer group. A new label then costs only a
few small regressions, and no pass over the graphs.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from libml.embeddings.class_prior import prior_logits
from libml.embeddings.ensemble import (
    MOST_CENTRES,
    MOST_FITTED,
    MOST_JUDGED,
    Ensemble,
    ensemble_weights,
)
from libml.embeddings.probabilities import NEVER, offsets_for, sigmoid, softmax
from libml.embeddings.space import NEIGHBORS, EmbeddingSpace
from libml.embeddings.spreading import ALPHA
from libml.embeddings.zero_shot_prior import ZeroShotPrior
from libml.utils.rows import UNLABELED, in_turns, spread_out

# Tuned: the nearness at which an image is as likely of no known class, and the width of that step.
_FAR, _FAR_WIDTH = 0.19, 0.01
_FEWEST_TAGGED = 3  # Tuned: images with a tag, and without it, for it to have a say in the weights.


class PileFit(NamedTuple):
    """What the labels say about each image of a pile."""

    probabilities: np.ndarray  # (images, classes or tags), also for the labelled images.
    left_out: Callable[[], np.ndarray]  # For each labelled image in order, those without its label.
    nearness: np.ndarray  # The Gaussian kernel to the nearest labelled image, up to 1.
    zero_shot: np.ndarray | None = None  # What the names say of far images, if they are believed.
    shares: Mapping[str, float] = {}  # How much each layer group counts.

    def with_outliers(self) -> np.ndarray:
        """The probabilities, but "no class" or by name for images far from every label."""
        far = sigmoid((_FAR - self.nearness) / _FAR_WIDTH)[:, None]
        found = self.probabilities * (1 - far)
        if self.zero_shot is not None:
            return found + self.zero_shot * far
        found[:, -1:] += far
        return found


def fit_classes(
    space: EmbeddingSpace,
    labels: np.ndarray,
    classes: int,
    named: np.ndarray | None = None,
    neighbors: int = NEIGHBORS,
    alpha: float = ALPHA,
) -> PileFit:
    """Fit to `labels`, which has -1 where there is none. The last class stands for "no class".

    `named` has zero-shot probabilities from the classes' names. As far as the labels bear those
    out, the regressions start from them, and learn only their mistakes. Without them, a class that
    has no label gets no probability.
    """
    probabilities = np.zeros((len(labels), classes), np.float32)
    if not len(known := np.flatnonzero(labels != UNLABELED)):
        probabilities[:, -1] = 1
        probabilities = probabilities if named is None else named
        return PileFit(probabilities, lambda: probabilities[:0], np.zeros(len(labels), "f4"), named)
    rows = np.sort(known[in_turns(labels[known])[: max(MOST_FITTED, classes)]])
    present, own, counts = np.unique(labels[rows], return_inverse=True, return_counts=True)
    views = [space.smoothed(name, neighbors, alpha) for name in space.layer_groups]
    centres = rows[in_turns(own)[: max(MOST_CENTRES, len(present))]]
    # The harmonic mean goes by the rare classes, which only a linear kernel extends far enough.
    outlier_scores, labels_a_class = space.outlier_scores(), 1 / np.mean(1 / counts)
    ensemble = Ensemble(views, outlier_scores, centres, labels_a_class)
    ridges = ensemble.regressions(rows, (counts.mean() / counts)[own])
    targets, prior = np.eye(len(counts), dtype=np.float32)[own], np.zeros(classes, np.float32)
    prior[present] = prior_logits(counts)

    def left_out_scores(places: np.ndarray) -> np.ndarray:
        return np.stack([ridge.left_out(targets, places) for ridge in ridges], -1)

    judged = spread_out(np.flatnonzero(counts[own] > 1), MOST_JUDGED)
    weights = ensemble_weights(left_out_scores(judged), own[judged], prior[present])
    start = np.zeros((len(labels), 1), np.float32)
    if named is not None:
        real = labels[rows] != classes - 1
        residuals = np.average([one.residuals(named[rows]) for one in ridges], 0, weights + 1e-6)
        trust = ZeroShotPrior.of(named, rows[real], labels[rows[real]], residuals[real])
        waiting = np.setdiff1d(np.flatnonzero(named.any(axis=0)), present)
        if trust.weight:
            present = np.union1d(present, waiting)
            start = trust.weight * named[:, present] * (1 - outlier_scores[:, None])
            targets = (labels[rows, None] == present) - start[rows]
        named = trust.for_far_images(named, outlier_scores, not real.all(), bool(len(waiting)))
    start = weights.sum() * start + prior[present]
    pairs = zip(weights, ridges, strict=True)
    scores, nearness = ensemble.predict([weight * ridge.solve(targets) for weight, ridge in pairs])
    probabilities[:, present] = softmax(start + scores, np.float32)

    def left_out() -> np.ndarray:
        found, places = probabilities[known], known.searchsorted(rows)[:, None]
        logits = left_out_scores(np.arange(len(rows))) @ weights + start[rows]
        found[places, present] = softmax(logits, np.float32)
        return found

    shares = dict(zip(space.layer_groups, (weights + 1e-9) / (weights + 1e-9).sum(), strict=True))
    return PileFit(probabilities, left_out, nearness.mean(axis=1), named, shares)


def fit_tags(space: EmbeddingSpace, marks: np.ndarray) -> PileFit:
    """Fit to marks of (images, tags): 1 for present, 0 for absent and -1 for not known.

    The probabilities ignore the images' own marks. A tag that no image has gets none.
    """
    logits, nearness = np.full(marks.shape, NEVER, np.float32), np.zeros(len(marks), np.float32)
    if len(known := np.flatnonzero((marks != UNLABELED).any(axis=1))):
        known, groups = _rare_first(marks, known), space.layer_groups
        # Spreading blurs what sets an image apart from its neighbours, as one of its tags may.
        views = [space.smoothed(name, NEIGHBORS, ALPHA) for name in groups]
        views += map(space.unspread, groups)
        ensemble = Ensemble(views, space.outlier_scores(), known[:MOST_CENTRES], len(known) / 2)
        tags = np.flatnonzero((marks == 1).any(axis=0))
        shape = len(views), min(len(known), MOST_CENTRES), len(tags)
        offsets = _solve_tags(ensemble, marks[:, tags], known, solved := np.zeros(shape, "f4"))
        scores, nearest = ensemble.predict(list(solved))
        logits[:, tags], nearness = scores + offsets, nearest[:, : len(groups)].mean(axis=1)
    return PileFit(sigmoid(logits), lambda: logits[:0], nearness)


def _rare_first(marks: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rows by turns for each image's rarest tag, so that no limit loses a tag."""
    present = marks[rows] == 1
    sizes = np.column_stack([np.where(present, present.sum(axis=0), np.inf), [1e9] * len(rows)])
    return rows[in_turns(sizes.argmin(axis=1))]


def _solve_tags(
    ensemble: Ensemble, marks: np.ndarray, known: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """Fill in the weighted coefficients, (views, centres, tags), and return each tag's offset."""
    every, together, left_out, truth = range(marks.shape[1]), collections.defaultdict(list), {}, {}
    for tag in every:  # Tags that are known for the same images share their work.
        together[known[marks[known, tag] != UNLABELED][:MOST_FITTED].tobytes()].append(tag)
    for packed, tags in together.items():
        own = marks[rows := np.frombuffer(packed, known.dtype)][:, tags].astype(np.float32)
        targets, judged = own - own.mean(axis=0), spread_out(np.arange(len(rows)), MOST_JUDGED)
        ridges = ensemble.regressions(rows, np.ones(len(rows)))
        coefficients[..., tags] = [ridge.solve(targets) for ridge in ridges]
        scores = np.stack([ridge.left_out(targets, judged) for ridge in ridges], -1)
        for column, tag in enumerate(tags):
            left_out[tag], truth[tag] = scores[:, column], own[judged, column].astype(int)
    weights = ensemble_weights(np.zeros((0, 2, len(coefficients))), np.zeros(0, int), np.zeros(2))
    offsets = [offsets_for(left_out[tag] @ weights, truth[tag]) for tag in every]
    if heard := [t for t in every if np.bincount(truth[t], minlength=2).min() >= _FEWEST_TAGGED]:
        # Each mark is a choice between two classes, of which "absent" always scores 0.
        scores = np.concatenate([left_out[tag] for tag in heard])
        starts = np.concatenate([np.full(len(truth[tag]), offsets[tag]) for tag in heard])
        scores, starts = (np.stack([np.zeros_like(one), one], 1) for one in (scores, starts))
        weights = ensemble_weights(scores, np.concatenate([truth[tag] for tag in heard]), starts)
        offsets = [offsets_for(left_out[tag] @ weights, truth[tag]) for tag in every]
    coefficients *= weights[:, None, None]
    return np.array(offsets, np.float32)
