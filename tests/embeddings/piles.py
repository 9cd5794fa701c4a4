"""Made-up piles of features, with five parts as DINOv2's have."""

import numpy as np

from libml.embeddings.layer_groups import BLOCKS
from libml.embeddings.pool import Pool
from libml.embeddings.space import EmbeddingSpace

WIDTH = 24


def blobs(sizes, spread=0.3, seed=0, first=0):
    """Features and labels. Classes from `first` on have centres that depend on their number."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    centres = np.random.default_rng(0).normal(0, WIDTH**-0.5, (40, 5 * WIDTH))
    noise = np.random.default_rng([1, seed]).normal(0, spread, (len(labels), 5 * WIDTH))
    return (centres[first + labels] + noise).astype(np.float32), labels


def first_of_each(truth, count):
    return np.concatenate([np.flatnonzero(truth == label)[:count] for label in np.unique(truth)])


def pool_of(features, truth, known, marked=(), folder=None):
    rows = np.arange(len(truth))
    labels = np.where(np.isin(rows, known), truth, -1)
    space = EmbeddingSpace(lambda: features, rows, BLOCKS, folder and (lambda: folder))
    return Pool(rows, labels, np.isin(rows, marked), labels.max() + 1, space)
