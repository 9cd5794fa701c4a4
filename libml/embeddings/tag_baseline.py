"""What the labelled images alone say about tags, and how much better some other scores are."""

import numpy as np

from libml.embeddings.ensemble import MOST_FITTED
from libml.embeddings.tag_scores import mean_average_precision, scored
from libml.stats.intervals import Gain
from libml.utils.rows import UNLABELED, spread_out

_GROUPS, _T = 10, 2.262  # Student's t for 95%, with one degree of freedom fewer than the groups.


def labels_alone(labelled: np.ndarray, marks: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Scores for the other features, by a ridge regression whose penalty is cross-validated."""
    from sklearn.linear_model import RidgeCV  # Slow to import.
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if len(rows := spread_out(np.arange(len(marks)), MOST_FITTED)) < 2:
        return np.zeros((len(others), marks.shape[1]))
    known = marks[rows] != UNLABELED
    shares = (marks[rows] == 1).sum(axis=0) / known.sum(axis=0).clip(1)
    ridge = RidgeCV(labelled.shape[1] * np.geomspace(1e-3, 10, 9))
    fitted = make_pipeline(StandardScaler(), ridge).fit(
        labelled[rows].astype(float), np.where(known, marks[rows], shares)
    )
    return fitted.predict(others).reshape(len(others), -1)


def gain_in_precision(marks: np.ndarray, own: np.ndarray, rival: np.ndarray) -> Gain | None:
    """In mean average precision. The interval is by the jackknife, on tenths of the images."""

    def difference(rows: np.ndarray) -> float:
        tags = [""] * marks.shape[1]
        means = [mean_average_precision(scored(tags, marks[rows], s[rows])) for s in (own, rival)]
        return float(np.subtract(*np.array(means, float)))

    if len(marks) < _GROUPS:
        return None
    groups = np.arange(len(marks)) % _GROUPS
    points = difference(groups >= 0)
    half = _T * np.sqrt((_GROUPS - 1) * np.var([difference(groups != k) for k in range(_GROUPS)]))
    return Gain(points, points - half, points + half) if np.isfinite(half) else None
