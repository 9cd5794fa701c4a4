"""Spreads values along the links of a graph (Zhou et al., 2003), and finds what labels miss."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from libml.utils.rows import UNLABELED

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ALPHA = 0.95  # Tuned: the share of a value that moves on at a link.
# Pictures of quite another kind mostly had a reach below this, and 99.8% of a set's own above 0.25.
LEAST_REACH = 0.1
_REACH_STEPS = 60  # By then, 95% of a value has arrived.


def spread(graph: csr_array, values: np.ndarray, alpha: float, steps: int = 0) -> np.ndarray:
    """(I - alpha S)^-1 values, where S is the normalised graph: what arrives within `steps` links.

    Without a number of steps it is the limit, to about 1%. Chebyshev's acceleration then takes 15
    steps where plain iteration takes 90.
    """
    scale = graph.sum(axis=1).clip(1e-12) ** -0.5
    step = (alpha * graph * scale * scale[:, None]).tocsr()
    before, now, weight = np.zeros_like(values), values, 2.0
    for _ in range(steps or math.ceil(math.log(0.01, alpha / (1 + math.sqrt(1 - alpha**2))))):
        weight = 1 / (1 - weight * alpha**2 / 4)
        plain = step @ now + values
        before, now = now, plain if steps else before + weight * (plain - before)
    return now


def reach(graphs: Collection[csr_array], labels: np.ndarray) -> np.ndarray:
    """How well links join each image to the labelled ones. The median is 1.

    A label in a large group spreads thin. So each is first weighed by the level that is left
    around it once the labels have spread, or a large class would look as remote as junk.
    """
    known = labels != UNLABELED
    if not known.any():
        return np.ones(len(labels))

    def arrived(sources: np.ndarray, steps: int) -> np.ndarray:
        return np.sum([spread(graph, sources, ALPHA, steps - 1) for graph in graphs], axis=0)

    ones = known.astype(float)
    left = arrived(ones, _REACH_STEPS) - arrived(ones, _REACH_STEPS // 3)
    total = arrived((known / left.clip(1e-6)).astype(np.float32), _REACH_STEPS).astype(float)
    return total / max(np.median(total), 1e-30)
