"""Fits a pretrained network's last layer before fine-tuning (Kumar et al., 2022).

A random one would spoil the features with its first gradients, and give poor first pseudo-labels.
"""

import math
import warnings

import numpy as np

from libml.data.dataset import Dataset
from libml.networks.classifier import Classifier
from libml.run.evaluation import CPU_PIXELS

_MOST_IMAGES = 2048


def fit_head(classifier: Classifier, data: Dataset) -> None:
    """Logistic regression on the features of some labelled images of each class."""
    from sklearn.linear_model import LogisticRegression  # Slow to import.

    classes, rows = len(data.source.classes), data.in_order(data.labeled)
    labels = data.source.train_labels
    if classes > _MOST_IMAGES or len(np.unique(labels[rows])) < classes:
        return
    share = _MOST_IMAGES // classes
    rows = np.concatenate([rows[labels[rows] == label][:share] for label in range(classes)])
    batches = min(math.ceil(len(rows) * math.prod(data.shape[:2]) / CPU_PIXELS), len(rows))
    images, plain = data.source.train_images, classifier.form.plain
    features = [
        classifier(plain(images[batch]), ema=False, exact=True).embedding
        for batch in np.array_split(rows, batches)
    ]
    with warnings.catch_warnings(action="ignore"):  # Nearly converged is good enough for a start.
        fit = LogisticRegression(C=0.1).fit(np.concatenate(features), labels[rows])
    kernel, bias = fit.coef_.T, fit.intercept_
    if classes == 2:  # It gives only the difference of the two logits.
        kernel, bias = kernel * [-0.5, 0.5], bias * [-0.5, 0.5]
    classifier.load_head([kernel.astype(np.float32), bias.astype(np.float32)])
