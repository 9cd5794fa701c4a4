"""The default model and scikit-learn's on the same features, and how they are scored."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.semi_supervised import LabelSpreading

from libml.embeddings.head import fit_head, fit_label_head
from libml.embeddings.outliers import OutlierDetector
from libml.embeddings.pool import Pool
from libml.embeddings.probabilities import Head, softmax
from libml.embeddings.space import EmbeddingSpace
from libml.utils.rows import UNLABELED

OURS, ALONE = "fewlabels", "supervised"
_TOKEN, _BINS = 384, 10


class Predicted(NamedTuple):
    """What a model says of some images."""

    labels: np.ndarray  # -1 is "no class".
    confidence: np.ndarray

    def scores(self, truth: np.ndarray, weights: np.ndarray | None = None) -> dict[str, float]:
        """In percent. The calibration error is over ten equal ranges of confidence."""
        weights = np.ones(len(truth)) if weights is None else weights
        right, sizes = self.labels == truth, np.bincount(truth)
        bins = np.minimum(_BINS * self.confidence, _BINS - 1).astype(int)
        gaps = np.bincount(bins, weights * (self.confidence - right))
        return {
            "accuracy": 100 * float(np.average(right, weights=weights)),
            "balanced": 100
            * float(np.mean(np.bincount(truth, right)[sizes > 0] / sizes[sizes > 0])),
            "calibration": 100 * float(np.abs(gaps).sum() / weights.sum()),
        }


def ours(pool: Pool, new: np.ndarray, abstain: bool = True) -> Predicted:
    """What `label_spreading --preset=frozen` and `predict` give, without their folders."""
    head = fit_head(pool.space, pool.labels, pool.guess().probabilities)
    return _predicted(head, new, OutlierDetector.fit(pool) if abstain else None)


def labels_alone(pool: Pool, new: np.ndarray) -> Predicted:
    """The same for `supervised --preset=frozen`."""
    known = np.flatnonzero(pool.labels != UNLABELED)
    embeddings, groups = pool.embeddings[known], pool.space.layer_groups
    space = EmbeddingSpace(lambda: embeddings, np.arange(len(known)), groups)
    head = fit_label_head(space, pool.labels[known], pool.classes, equal=False)
    return _predicted(head, new, OutlierDetector.fit(pool))


def _predicted(head: Head, new: np.ndarray, detector: OutlierDetector | None) -> Predicted:
    probabilities = softmax(new @ head.kernel + head.bias)
    refused = detector.refuses(new) if detector else np.zeros(len(new), bool)
    labels = np.where(refused, UNLABELED, probabilities.argmax(axis=1))
    return Predicted(labels, probabilities.max(axis=1) * ~refused)


def baselines(pool: Pool, new: np.ndarray) -> Iterator[tuple[str, Predicted]]:
    """Each kind on the class token, and on all blocks standardised."""
    known, scaler = pool.labels != UNLABELED, StandardScaler().fit(pool.embeddings)
    for name, pile, others in [
        ("token", pool.embeddings[:, :_TOKEN], new[:, :_TOKEN]),
        ("all", scaler.transform(pool.embeddings), scaler.transform(new)),
    ]:
        with warnings.catch_warnings(action="ignore"):  # Some stop just short of converging.
            regression = LogisticRegression().fit(pile[known], pool.labels[known])
            yield f"LogisticRegression {name}", _answers(regression, others)
            # Its default kernel underflows on these features.
            spreading = LabelSpreading("knn", n_neighbors=10, alpha=0.8)
            spreading.fit(normalize(pile), pool.labels)
            yield f"LabelSpreading {name}", _answers(spreading, normalize(others))


def everyone(pool: Pool, new: np.ndarray) -> dict[str, Predicted]:
    """Ours first."""
    return {OURS: ours(pool, new), **dict(baselines(pool, new))}


def _answers(model: Any, features: np.ndarray) -> Predicted:
    probabilities = np.nan_to_num(model.predict_proba(features))
    return Predicted(model.classes_[probabilities.argmax(axis=1)], probabilities.max(axis=1))
