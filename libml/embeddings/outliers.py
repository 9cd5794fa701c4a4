"""When to say "no class": for an image unlike a run's pile, or most like one that is marked so.

The score is the distance to the nearest examples (Sun et al., 2022), after whitening as in the
Mahalanobis distance. It is taken in each part of the embedding, over that of two random images, and
the parts are joined by their geometric mean. Early parts see other textures, and late ones other
objects.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np

from libml.embeddings.clumps import SURELY_GROUPED, clumps, sparseness
from libml.embeddings.pool import Pool
from libml.embeddings.ridge import inverse_root
from libml.utils.rows import UNLABELED, each_class, in_chunks, spread_out, unit

_MOST_EXAMPLES, _MOST_JUNK = 2048, 512  # These keep a checkpoint at about 10 MB.
_SMALL = 128  # The features that a small detector keeps.
NEAREST, _SHRINKAGE = 3, 2.0  # Tuned.
_FEWEST_WHITENED = 50  # With fewer examples, the covariance has only the classes' differences.
_OWN_REFUSED = 0.003  # Tuned: the share of the pile's own images that the limit is set to refuse.
# Tuned. It is far above that of an outlier, since a few junk examples would vouch for all the rest.
_EXAMPLE_REACH = 0.4
TWIN, _MOST_TWINS = 0.15, 16  # Measured: a copy of an image lies nearer than the first.
_LEAST_LIMIT = 0.5  # Half the distance of two random images is never far.
# Tuned: in logarithms, the limit's distance from the median score over the 80th percentile's. More
# than this comes from junk that is scattered through the pile.
_LONGEST_TAIL = 5
_FEWEST_GROUPS = 1.5  # For each class.
# Tuned. A network that was trained on the pile draws each class together, so that fewer clumps
# would be the classes themselves.
_CLUMPS_A_CLASS = 4
_CLASS_MARGIN = 1.25  # Tuned: a class's limit, over the median score of its labelled images.


@dataclass(frozen=True)
class OutlierDetector:
    """A checkpoint holds these arrays. Images are (parts, images, features)."""

    examples: np.ndarray
    junk: np.ndarray
    scales: np.ndarray  # For each part, the distance of two random images.
    limits: np.ndarray  # For each example, the highest score of an image that is nearest to it.
    whitening: np.ndarray  # A matrix for each part. The examples and the junk are whitened by it.
    usual: np.ndarray  # The score that nine in ten new images stay below.

    @classmethod
    def fit(cls, pool: Pool, small: bool = False) -> OutlierDetector:
        """From labelled images of each class, and from those others that the labels reach.

        A `small` one takes less than a megabyte, for a small network that has learnt from the pile.
        """

        def vectors(rows: np.ndarray) -> np.ndarray:
            return unit(pool.space.parts(rows)).swapaxes(0, 1)

        known = np.flatnonzero(pool.labels != UNLABELED)
        reached = (pool.reach() >= _EXAMPLE_REACH) & ~pool.junk
        others = np.flatnonzero((pool.labels == UNLABELED) & reached)
        room = _MOST_EXAMPLES - min(len(others), _MOST_EXAMPLES // 2)
        if len(known) > room:
            known = known[each_class(pool.labels[known], max(room // pool.classes, 1))]
        others = spread_out(others, max(_MOST_EXAMPLES - len(known), 0))
        # The whitening flatters the examples that it is fitted to, so the others set the limit.
        examples, groups = vectors(chosen := np.append(known, others)), _groups(pool, chosen, small)
        apart = groups % 2 == min(groups.max(), 1)
        whitening = np.stack([_whitening(part[groups % 2 == 0]) for part in examples]).astype(
            np.float16
        )
        if small:
            whitening = np.stack(
                [_narrowed(*pair) for pair in zip(whitening, examples, strict=True)]
            )
        examples = (examples @ whitening).astype(np.float16)
        some = examples[:, spread_out(np.arange(examples.shape[1]), 256)]
        ((_, distances),) = _Examples(some, np.ones(len(some))).distances(some)
        scales = np.median(distances.reshape(len(some), -1), axis=1).clip(1e-3)
        scores, nearest = _among_themselves(examples, scales, len(known), groups)
        limits = _by_class(scores[: len(known)], pool.labels[known])[nearest]
        limits = np.maximum(limits, _limit(scores[apart]))
        kept = (scores <= limits) | (np.arange(len(scores)) < len(known))
        marked = spread_out(np.flatnonzero(pool.marked), _MOST_JUNK)
        alike = spread_out(np.flatnonzero(pool.junk & ~pool.marked), _MOST_JUNK - len(marked))
        junk = (vectors(np.append(marked, alike)) @ whitening).astype(np.float16)
        usual = np.array(np.quantile(np.minimum(scores, limits)[apart], 0.9))
        return cls(examples[:, kept], junk, scales, limits[kept], whitening, usual)

    def refuses(self, embeddings: np.ndarray) -> np.ndarray:
        """Whether each image is of no class."""
        refused, count = np.zeros(len(embeddings), bool), self.examples.shape[1]
        for rows, distances in self._distances(embeddings):
            own, junk = np.hsplit(distances.mean(axis=0), [count])
            limits = self.limits[own.argmin(axis=1)]
            own, junk = _smallest(own, NEAREST), _smallest(junk, NEAREST)
            # A copy of an example goes by that example, and any other image by its nearest few.
            remote = _scores(distances[..., :count]) > limits
            refused[rows] = remote & (own[0] > TWIN)
            if few := min(len(own), len(junk)):
                copy = junk[0] < np.minimum(own[0], TWIN)
                refused[rows] |= copy | (junk[:few].sum(axis=0) < own[:few].sum(axis=0))
        return refused

    def remote_share(self, embeddings: np.ndarray) -> float:
        """The share of those images that lie farther from the pile than nine in ten of its own."""
        found, count = self._distances(embeddings), self.examples.shape[1]
        scores = np.concatenate([_scores(distances[..., :count]) for _, distances in found])
        return float(np.mean(scores > self.usual))

    def arrays(self) -> dict[str, np.ndarray]:
        """Its fields, by name."""
        return {one.name: getattr(self, one.name) for one in fields(self)}

    @functools.cached_property
    def _prepared(self) -> tuple[np.ndarray, _Examples]:
        """This takes far longer than one image's answer does."""
        both = np.hstack([self.examples, self.junk])
        return self.whitening.astype(np.float32), _Examples(both, self.scales)

    def _distances(self, embeddings: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        whitening, examples = self._prepared
        images = embeddings.reshape(len(embeddings), len(self.scales), -1).swapaxes(0, 1)
        return examples.distances(unit(images.astype(np.float32)) @ whitening)


def _groups(pool: Pool, rows: np.ndarray, trained: bool) -> np.ndarray:
    """Those images', numbered from 0: as named, or else the clumps of a pile that plainly has some.

    Where there are so few that a class may have only one, each image counts by itself.
    """
    groups = pool.groups
    if groups is None and sparseness(pool) < SURELY_GROUPED:
        groups = clumps(pool.space, trained * _CLUMPS_A_CLASS * pool.classes)
    numbers = dict[int, int]()
    if groups is not None:
        found = [numbers.setdefault(group, len(numbers)) for group in groups[rows].tolist()]
    return (
        np.array(found) if len(numbers) >= _FEWEST_GROUPS * pool.classes else np.arange(len(rows))
    )


def _whitening(vectors: np.ndarray) -> np.ndarray:
    """The inverse root of their covariance, which is shrunk the more the fewer they are."""
    centred, (count, width) = vectors - vectors.mean(axis=0), vectors.shape
    if count < _FEWEST_WHITENED:
        return np.eye(width)
    covariance = centred.T @ centred
    covariance *= width / max(np.trace(covariance), 1e-12)
    return inverse_root(covariance + _SHRINKAGE * width / count * np.eye(width))


def _narrowed(whitening: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The whitening, and then a random projection, which roughly keeps distances."""
    random = np.random.default_rng(0).normal(size=(len(whitening), min(len(whitening), _SMALL)))
    return (whitening @ np.linalg.qr(random)[0]).astype(np.float16)


class _Examples:
    """Whitened images, made ready to be compared with."""

    def __init__(self, examples: np.ndarray, scales: np.ndarray) -> None:
        self._vectors = examples.astype(np.float32)
        self._halves = np.square(self._vectors).sum(axis=-1)[:, None] / 2
        self._inverse = (1 / scales).astype(np.float32)[:, None, None]

    def distances(self, images: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some images at a time: their positions, and distances as (parts, images, examples)."""
        for rows in in_chunks(images.shape[1], 256):
            some = images[:, rows].astype(np.float32)
            distances = self._halves - some @ self._vectors.mT
            distances += np.square(some).sum(axis=-1, keepdims=True) / 2
            distances *= self._inverse
            yield rows, distances


def _smallest(distances: np.ndarray, count: int) -> np.ndarray:
    """The least few along the last axis, in order along a new first one. It overwrites them."""
    found = np.empty((min(count, distances.shape[-1]), *distances.shape[:-1]), np.float32)
    for least in found:  # This is faster than a partition.
        places = distances.argmin(axis=-1, keepdims=True)
        least[...] = np.take_along_axis(distances, places, -1)[..., 0]
        np.put_along_axis(distances, places, np.inf, -1)
    return found


def _scores(distances: np.ndarray) -> np.ndarray:
    return np.exp(np.log(_smallest(distances, NEAREST).mean(axis=0).clip(1e-6)).mean(axis=0))


def _among_themselves(
    examples: np.ndarray, scales: np.ndarray, labelled: int, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each example's score, and its nearest among the first, labelled ones.

    Its copies and its group do not count for its score, since a new image would have neither.
    """
    found, nearest = [], []
    for rows, distances in _Examples(examples, scales).distances(examples):
        overall = distances.mean(axis=0)
        twins = overall < TWIN
        twins[twins.sum(axis=1) > _MOST_TWINS] = False  # No copies, but a class that varies little.
        distances[:, twins | (groups[rows, None] == groups)] = 1  # As far as a random image.
        found.append(_scores(distances))
        nearest.append(overall[:, :labelled].argmin(axis=1))
    return np.concatenate(found).clip(TWIN), np.concatenate(nearest)


def _by_class(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A limit for each labelled image's class. A rare class lies sparser than the pile does."""
    usual = {label: np.median(scores[labels == label]) for label in np.unique(labels)}
    return _CLASS_MARGIN * np.array([usual[label] for label in labels])


def _limit(scores: np.ndarray) -> float:
    """The score that few of the pile's own exceed. A small pile's tail is extrapolated."""
    median, high, highest = np.quantile(scores, [0.5, 0.8, 1 - _OWN_REFUSED])
    beyond = max(-np.log(len(scores) * _OWN_REFUSED), 0)
    limit = min(highest * (high / median) ** beyond, median * (high / median) ** _LONGEST_TAIL)
    return float(max(limit, _LEAST_LIMIT))
