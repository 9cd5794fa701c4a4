"""What words say about a pile: guesses from its classes' names, and a search.

SigLIP is ten times as slow as the pile's own backbone. So it sees only some typical images, and a
ridge regression carries its scores to the rest.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from libml.embeddings.active_learning import typical
from libml.embeddings.ensemble import gaussian
from libml.embeddings.probabilities import softmax
from libml.embeddings.space import NEIGHBORS, EmbeddingSpace
from libml.embeddings.spreading import ALPHA
from libml.utils.rows import in_chunks

Vectors = Callable[[np.ndarray], np.ndarray]  # From positions to SigLIP's vectors of those images.

# Tuned, against SigLIP's time: the images that it sees at least, for each class, and at most.
_FEWEST_SEEN, _SEEN_A_CLASS, _MOST_SEEN = 600, 8, 2000
_SCALE = 117.33  # SigLIP's own factor from cosines to logits.
# Tuned. Some names suit every image a little. This much of a name's mean logit is taken off;
# all of it would make the classes equally large.
_OF_THE_MEAN = 0.5
_RIDGE, _SHARPNESS = 0.3, 1.5  # Tuned.
_ROUNDS, _FEWEST_IN_A_ROUND = 3, 48  # Tuned, for a search.


def guesses(space: EmbeddingSpace, images: Vectors, texts: np.ndarray) -> np.ndarray:
    """Each image's probabilities, from a vector for each class."""
    seen = _seen(space, len(texts))
    logits = _SCALE * images(seen) @ texts.T
    logits -= _OF_THE_MEAN * logits.mean(axis=0)
    found = _spread(space, seen, softmax(logits)).clip(1e-4) ** _SHARPNESS
    return found / found.sum(axis=1, keepdims=True)


def search(space: EmbeddingSpace, images: Vectors, text: np.ndarray, count: int) -> np.ndarray:
    """That many images, the best first. In a few rounds, SigLIP looks at the likeliest others."""
    seen = _seen(space, 0)
    scores, each = images(seen) @ text, min(max(count, _FEWEST_IN_A_ROUND), _MOST_SEEN // _ROUNDS)
    for _ in range(_ROUNDS):
        (hopes := _spread(space, seen, scores[:, None])[:, 0])[seen] = -np.inf
        if len(new := np.argsort(-hopes, kind="stable")[: min(each, len(space) - len(seen))]):
            seen, scores = np.append(seen, new), np.append(scores, images(new) @ text)
    hopes[seen] = scores
    return np.argsort(-hopes, kind="stable")[:count]


def _seen(space: EmbeddingSpace, classes: int) -> np.ndarray:
    """Their number grows in steps, so that a further class seldom needs further images."""
    count = min(max(_FEWEST_SEEN, -(-_SEEN_A_CLASS * classes // 200) * 200), _MOST_SEEN)
    return space.kept(f"typical {count}", lambda: [typical(space.points(), count)])[0]


def _spread(space: EmbeddingSpace, seen: np.ndarray, values: np.ndarray) -> np.ndarray:
    """To all images, by the layer groups that are about objects, as words are."""
    every = [space.smoothed(name, NEIGHBORS, ALPHA) for name in list(space.layer_groups)[:2]]
    theirs, mean = [points[seen].astype(np.float32) for points in every], values.mean(axis=0)

    def kernel(rows: np.ndarray) -> np.ndarray:
        pairs = zip(every, theirs, strict=True)
        return np.mean([gaussian(one[rows].astype(np.float32), own) for one, own in pairs], axis=0)

    solution = np.linalg.solve(kernel(seen) + _RIDGE * np.eye(len(seen)), values - mean)
    solution, mean = solution.astype(np.float32), mean.astype(np.float32)
    return np.concatenate([kernel(rows) @ solution + mean for rows in in_chunks(len(space), 4096)])
