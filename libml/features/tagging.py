"""The chance of each tag, by the regression of `kernel` with a column for each.

Marks are (images, tags): 1 for present, 0 for absent and -1 for not known. The constants were
chosen as benchmarks/README.md describes.
"""

from __future__ import annotations

import collections

import numpy as np

from libml.core.rows import UNLABELED, in_chunks, in_turns, spread_out
from libml.features.guesses import trust
from libml.features.kernel import MOST_CENTRES, MOST_FITTED, Fit, Kernel, kernels_to, loneliness
from libml.features.probabilities import NEVER, offsets_for, sigmoid
from libml.features.space import Space

_MOST_JUDGED = 400
_FEWEST = 3  # Images with a tag, and without it, for the tag to have a say in the weights.


def fit_tags(space: Space, marks: np.ndarray) -> Fit:
    """The probabilities ignore the images' own marks. A tag that no image has gets none."""
    logits, nearness = np.full(marks.shape, NEVER, np.float32), np.zeros(len(marks), np.float32)
    if len(known := np.flatnonzero((marks != UNLABELED).any(axis=1))):
        known = _rare_first(marks, known)
        kernels = kernels_to(space, centres := known[:MOST_CENTRES])
        # Spreading blurs what sets an image apart from its neighbours, as one of its tags may.
        lonely = loneliness(space)
        kernels += [Kernel(space.unspread(name), lonely, centres) for name in space.descriptions]
        tags = np.flatnonzero((marks == 1).any(axis=0))
        solutions, offsets = _solved(kernels, marks[:, tags], known)
        for some in in_chunks(len(marks), 1024):
            pairs = zip(kernels, solutions, strict=True)
            scores, nearest = zip(*(one.applied(own, some) for one, own in pairs), strict=True)
            logits[some[:, None], tags] = np.sum(scores, axis=0) + offsets
            nearness[some] = np.mean(nearest[: len(space.descriptions)], axis=0)
    return Fit(sigmoid(logits), lambda: logits[:0], nearness)


def _rare_first(marks: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """By turns for each image's rarest tag, so that no limit loses one."""
    present = marks[rows] == 1
    sizes = np.column_stack([np.where(present, present.sum(axis=0), np.inf), [1e9] * len(rows)])
    return rows[in_turns(sizes.argmin(axis=1))]


def _solved(
    kernels: list[Kernel], marks: np.ndarray, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each kernel's solution and each tag's offset, which sum to logits.

    What each image scores without its own marks decides how far each kernel is trusted.
    """
    count, centres = marks.shape[1], min(len(known), MOST_CENTRES)
    solutions = np.zeros((len(kernels), centres, count), np.float32)
    together, left_out, truth = collections.defaultdict(list), {}, {}
    for tag in range(count):  # Tags that are known for the same images share their work.
        together[known[marks[known, tag] != UNLABELED][:MOST_FITTED].tobytes()].append(tag)
    for packed, tags in together.items():
        own = marks[rows := np.frombuffer(packed, known.dtype)][:, tags].astype(np.float32)
        targets, judged = own - own.mean(axis=0), spread_out(np.arange(len(rows)), _MOST_JUDGED)
        ridges = [kernel.ridge(rows, np.ones(len(rows))) for kernel in kernels]
        solutions[..., tags] = [ridge.solution(targets) for ridge in ridges]
        scores = np.stack([ridge.left_out(targets, judged) for ridge in ridges], -1)
        for column, tag in enumerate(tags):
            left_out[tag], truth[tag] = scores[:, column], own[judged, column].astype(int)
    weights = trust(np.zeros((0, 2, len(kernels))), np.zeros(0, int), np.zeros(2))
    offsets = [offsets_for(left_out[tag] @ weights, truth[tag]) for tag in range(count)]
    if heard := [t for t in range(count) if np.bincount(truth[t], minlength=2).min() >= _FEWEST]:
        scores = np.concatenate([left_out[tag] for tag in heard])
        starts = np.concatenate([np.full(len(truth[tag]), offsets[tag]) for tag in heard])
        pairs = (np.stack([np.zeros_like(one), one], 1) for one in (scores, starts))
        weights = trust(next(pairs), np.concatenate([truth[tag] for tag in heard]), next(pairs))
        offsets = [offsets_for(left_out[tag] @ weights, truth[tag]) for tag in range(count)]
    return solutions * weights.astype(np.float32)[:, None, None], np.array(offsets, np.float32)
