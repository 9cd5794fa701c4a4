"""Which images are most worth an answer: coverage, weighed by uncertainty and by novelty.

MaxHerding and UHerding (Bae, Noh and Sutherland, arXiv:2407.12212; Bae, Oliveira and Sutherland,
arXiv:2412.20644).
"""

import heapq

import numpy as np

from libml.embeddings.classifier import PileFit
from libml.embeddings.ensemble import gaussian
from libml.utils.rows import in_chunks, spread_out

# The first five are tuned.
_TWIN = 0.9  # The kernel between near-duplicates is above this.
# A model is sure of itself on a class that it has never seen. So images far from every label get
# this much weight in all, for each unit that the uncertain ones get.
_NOVELTY, _NOVELTY_POWER = 0.5, 3
_JUNK_POWER = 6  # A small chance of being like known junk is enough to lose most weight.
_FAR = 0.25  # An image this far from every label may be of a new class, or junk that gets skipped.
# These bound the time and the memory of a choice, which are quadratic in the candidates.
_FEWEST_CANDIDATES, _MOST_CANDIDATES, _MOST_DONE = 2000, 10_000, 4096


def choose(
    points: np.ndarray, fit: PileFit, free: np.ndarray, count: int, curiosity: float = 1.0
) -> np.ndarray:
    """That many of the images that are `free`, best first. The others count as covered.

    An image far from every label gets at most `curiosity` times the mean weight of the others.
    """
    return _covering(points, _weights(fit, free, curiosity), free, count)


def choose_for_tags(points: np.ndarray, fit: PileFit, free: np.ndarray, count: int) -> np.ndarray:
    """The same where each probability is that of a tag."""
    chances = fit.probabilities[free].astype(float)
    unsure = (chances * (1 - chances)).sum(axis=1).clip(1e-12)
    novel = (1 - fit.nearness[free].astype(float)).clip(1e-6) ** _NOVELTY_POWER
    return _covering(points, unsure / unsure.sum() + _NOVELTY * novel / novel.sum(), free, count)


def typical(points: np.ndarray, count: int) -> np.ndarray:
    """Those that cover the pile best."""
    rows = spread_out(np.arange(len(points)), _MOST_CANDIDATES)
    return rows[_herd(points[rows], points[:0], np.ones(len(rows)), count)]


def _covering(points: np.ndarray, weights: np.ndarray, free: np.ndarray, count: int) -> np.ndarray:
    rows = np.flatnonzero(free)
    if len(rows) > (most := max(_FEWEST_CANDIDATES, min(100 * count, _MOST_CANDIDATES), count)):
        # Priority sampling (Duffield et al., 2007), so that no rare class is lost in a large pile.
        priorities = weights / (1 - np.random.default_rng(0).random(len(free))[rows])
        order = np.argpartition(-priorities, most)
        rows, weights = rows[order[:most]], weights[order[:most]].clip(priorities[order[most]])
    done = spread_out(np.flatnonzero(~free), _MOST_DONE)
    return rows[_herd(points[rows], points[done], weights, count)]


def _weights(fit: PileFit, free: np.ndarray, curiosity: float) -> np.ndarray:
    probabilities = fit.probabilities[free]
    if not probabilities[:, :-1].any():  # There is no class yet, and perhaps no answer.
        return (1 - fit.nearness[free].astype(float)).clip(1e-6) ** _NOVELTY_POWER
    second, best = np.partition(probabilities, -2, axis=1)[:, -2:].T
    wanted = (1 - probabilities[:, -1].astype(float)) ** _JUNK_POWER
    unsure, novel = 1 - (best - second), (1 - fit.nearness[free]) ** _NOVELTY_POWER
    unsure, novel = ((one * wanted).clip(1e-12) for one in (unsure, novel))
    weights = unsure / unsure.sum() + _NOVELTY * novel / novel.sum()
    if (far := fit.nearness[free] < _FAR).any() and not far.all():
        weights[far] = weights[far].clip(max=curiosity * weights[~far].mean())
    return weights


def _herd(points: np.ndarray, done: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
    """Greedily, the points that most raise the others' kernel to their nearest chosen one."""
    kernel, weights = gaussian(points, points), weights.astype(np.float32)
    covered = gaussian(points, done).max(axis=1, initial=0)

    def losses(some: np.ndarray) -> list[float]:
        gains = np.maximum(kernel[some] - covered, 0) @ weights
        return (-gains * np.where(covered[some] > _TWIN, 1e-6, 1)).tolist()

    # A gain only shrinks, so one that is still the best when it is renewed is the best of all.
    first = [loss for some in in_chunks(len(points), 256) for loss in losses(some)]
    heap, chosen = sorted(zip(first, range(len(points)), strict=True)), list[int]()
    while heap and len(chosen) < count:
        _, point = heapq.heappop(heap)
        if heap and (renewed := losses(np.array([point]))[0]) > heap[0][0]:
            heapq.heappush(heap, (renewed, point))
        else:
            chosen.append(point)
            covered = np.maximum(covered, kernel[point])
    return chosen
