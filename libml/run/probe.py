"""Fits a pretrained network's last layer before the first step (Kumar et al., 2022).

A random one would spoil the features with its first gradients, and give poor first pseudo-labels.
Every class counts the same in a fit, however many images it has.
"""

import math
import warnings

import numpy as np

from libml.data.dataset import Dataset, spread_out
from libml.networks.classifier import Classifier
from libml.run.embedding import embeddings_of
from libml.run.neighbors import principal_axes
from libml.run.pool import Pool

_MOST_IMAGES, _MOST_EMBEDDINGS = 2048, 65_536  # The first are those that cost a pass.
_C = 0.1  # scikit-learn's inverse of the penalty.
_CLASS_WEIGHT, _WHITENING = 150.0, 0.35  # Of a fit to guesses.
_NEVER = -30.0  # The bias of a class that no image has.


def fit_head(classifier: Classifier, data: Dataset) -> None:
    """Logistic regression on the network's first description of some labelled images."""
    classes, rows = len(data.source.classes), data.in_order(data.labeled)
    if not (share := (_MOST_IMAGES if classifier.form.is_image else _MOST_EMBEDDINGS) // classes):
        return
    rows = rows[_each_class(data.source.train_labels[rows], share)]
    network, labels = classifier.description, data.source.train_labels[rows]
    embeddings = embeddings_of(classifier, data.source.train_images, rows)
    part = np.arange(embeddings.shape[1]) * network.parts // embeddings.shape[1]
    read = np.isin(part, next(iter(network.descriptions.values())))
    weights = _C * len(rows) / classes / np.bincount(labels)[labels]
    kernel = np.zeros((len(read), classes))
    kernel[read], bias = _regression(embeddings[:, read], labels, weights, classes)
    classifier.load_head([kernel.astype(np.float32), bias.astype(np.float32)])


def fit_head_to_guesses(classifier: Classifier, pool: Pool, guesses: np.ndarray) -> None:
    """Logistic regression on the main axes of the whole embedding. Surer guesses count for more."""
    from scipy.stats import entropy

    classes, (mean, axes) = guesses.shape[1], pool._once("axes", lambda: _main_axes(pool))
    rows = _each_class(guesses.argmax(axis=1), math.ceil(_MOST_EMBEDDINGS / classes))
    labels, points = guesses[rows].argmax(axis=1), (pool.embeddings @ axes - mean @ axes)[rows]
    certainty = np.maximum(1 - entropy(guesses[rows], base=classes, axis=1), 1e-6)
    weights = _CLASS_WEIGHT * certainty / np.bincount(labels, certainty)[labels]
    kernel, bias = _regression(points, labels, weights, classes)
    kernel = axes @ kernel
    classifier.load_head([kernel.astype(np.float32), (bias - mean @ kernel).astype(np.float32)])


def _main_axes(pool: Pool) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and a matrix to points of about unit length, to which each part adds equally."""
    parts = pool._parts()[spread_out(np.arange(len(pool.index)), _MOST_EMBEDDINGS)]
    parts -= (mean := parts.mean(axis=0))
    scales = np.maximum(np.einsum("ijk,ijk->j", parts, parts), 1e-12) ** -0.5
    parts *= scales[:, None]
    axes = principal_axes(centred := parts.reshape(len(parts), -1), _WHITENING)
    length = max(float(np.linalg.norm(centred @ axes)) / math.sqrt(len(parts)), 1e-12)
    return mean.ravel(), np.repeat(scales, parts.shape[2])[:, None] * axes / length


def _each_class(labels: np.ndarray, most: int) -> np.ndarray:
    """The positions of at most that many of each."""
    return np.concatenate([np.flatnonzero(labels == label)[:most] for label in np.unique(labels)])


def _regression(
    points: np.ndarray, labels: np.ndarray, weights: np.ndarray, classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and bias that minimise the weighted cross-entropy plus half the squared kernel."""
    from sklearn.linear_model import LogisticRegression  # Slow to import.

    kernel, bias = np.zeros((points.shape[1], classes)), np.full(classes, _NEVER)
    if len(present := np.unique(labels)) == 1:
        bias[present] = 0
        return kernel, bias
    with warnings.catch_warnings(action="ignore"):  # Nearly converged is good enough.
        fit = LogisticRegression(max_iter=300).fit(points, labels, weights)
    halves = [-0.5, 0.5] if len(present) == 2 else 1  # It gives only the difference of two logits.
    kernel[:, present], bias[present] = fit.coef_.T * halves, fit.intercept_ * halves
    return kernel, bias
