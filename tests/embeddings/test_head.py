"""The last layer, fitted to labels alone."""

import numpy as np
from piles import blobs, pool_of

from libml.embeddings.head import fit_label_head


def test_a_common_class_wins_doubtful_images_unless_the_classes_are_known_to_be_equal():
    features, truth = blobs([80, 10, 10], spread=1.0)
    space, scores = pool_of(features, truth, range(100)).space, {}
    new, labels = blobs([800, 100, 100], spread=1.0, seed=1)
    for equal in False, True:
        kernel, bias = fit_label_head(space, truth, 3, equal)
        right = (new @ kernel + bias).argmax(axis=1) == labels
        scores[equal] = right.mean(), np.mean(np.bincount(labels, right) / np.bincount(labels))
    (accuracy, balanced), (equal_accuracy, equal_balanced) = scores.values()
    assert accuracy > equal_accuracy + 0.02 and equal_balanced > balanced
