"""How likely each label is to be wrong, from what the others say about its image."""

import numpy as np

from libml.embeddings.probabilities import softmax
from libml.utils.rows import in_chunks, spread_out

LIKELY, WORTH_A_LOOK = 0.5, 0.05  # Chances from which a label is likely wrong, or doubtful.
_AT_ONCE, _MOST_COMPARED = 8192, 400  # These only bound memory and time.
# The grid of the posterior, wide enough for any share of slips that is worth mending.
_SHARPNESS, _RATES = np.geomspace(0.7, 3, 12), np.geomspace(0.005, 0.4, 16)[:, None]


def chances_of_wrong(left_out: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`left_out` has each image's probabilities without its label.

    Some share of the labels is taken to be slips, each into any other class alike. That share is
    unknown, and so is how far slips have made the probabilities too timid. This is the posterior
    mean over both. So a label is judged more mildly among others that are nearly all right.
    """
    counts = np.bincount(labels)
    judged = counts[labels] > 1  # Without its only label, a class cannot be guessed.

    def likelihoods(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of a slip, and of the label in all, as (pairs of a sharpness and a rate, rows)."""
        logits, own = (
            np.log(left_out[rows].astype(float) + 1e-30),
            (np.arange(len(rows)), labels[rows]),
        )
        right = np.stack([softmax(sharpness * logits)[own] for sharpness in _SHARPNESS])[:, None]
        slip = _RATES * (1 - right) / max(np.count_nonzero(counts) - 1, 1)
        return np.vstack(list(slip)), np.vstack(list(slip + (1 - _RATES) * right))

    either = likelihoods(spread_out(np.flatnonzero(judged), _AT_ONCE))[1]
    belief = softmax(np.log(either).sum(axis=1)[None])[0]
    chunks = map(likelihoods, in_chunks(len(labels), _AT_ONCE))
    return judged * np.concatenate([belief @ (slip / either) for slip, either in chunks])


def distances_from_class(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How far each unit vector is from the nearest quarter of its class.

    So junk stands out also if a class has several pieces of the same kind.
    """
    distances = np.zeros(len(labels))
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        others = points[spread_out(members, _MOST_COMPARED)].astype(np.float32)
        for some in in_chunks(len(members), _AT_ONCE) if len(others) > 1 else ():
            cosines = -np.sort(-points[members[some]].astype(np.float32) @ others.T)
            distances[members[some]] = 1 - cosines[:, 1 : max(len(others) // 4, 1) + 1].mean(axis=1)
    return distances
