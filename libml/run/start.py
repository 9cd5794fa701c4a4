"""What happens before a run's first step: pretrained weights, a method's guesses, and the head.

A pretrained network's last layer is fitted first (Kumar et al., 2022). A random one would spoil the
features with its first gradients, and give poor first pseudo-labels.
"""

from typing import Protocol

import numpy as np

from libml.core.console import warn
from libml.core.rows import each_class
from libml.data.dataset import Dataset
from libml.features.head import fit_head, fit_tag_head
from libml.features.pool import Pool
from libml.features.regression import MOST_FITTED, fit_equal_classes, fit_labels
from libml.features.turning import Discount
from libml.networks.classifier import Classifier
from libml.networks.embedding import embeddings_of
from libml.run.guide import Guidance
from libml.run.pools import Pools
from libml.run.settings import RunSettings
from libml.step.step import Method

_MOST_IMAGES = 2048  # Each costs a pass through the network.


class Guessing(Method, Protocol):
    """What a run needs of a method."""

    def guess_pool(self, pool: Pool) -> np.ndarray | None: ...

    def guess_tags(self, pool: Pool) -> np.ndarray | None: ...


def start(
    method: Guessing,
    classifier: Classifier,
    data: Dataset,
    settings: RunSettings,
    guidance: Guidance | None,
    pools: Pools,
) -> tuple[np.ndarray, np.ndarray] | None:
    """A pretrained network's head is the guide's, or is fitted to the guesses or the labels.

    Returns the rows of the pool and the method's guesses for them, if it makes any.
    """
    if body := classifier.description.pretrained:
        classifier.load_body(body())
    pretrained = settings.network.frozen or body is not None  # A frozen one is the head alone.
    equal = settings.data.class_sizes == "equal"
    pool = pools.of(classifier, guidance.features if guidance else data)
    if pool.tags is not None and (chances := method.guess_tags(pool)) is not None:
        classifier.load_head(fit_tag_head(pool.space, pool.tags, chances))
        return None
    guesses = method.guess_pool(pool)
    if guidance:
        classifier.load_head(guidance.head)
    elif guesses is None:
        if pretrained:
            fit_to_labels(classifier, data, equal, pools.discount)
    elif pretrained and equal:
        classifier.load_head(fit_equal_classes(pool.space, guesses))
    elif pretrained:
        further = settings.start.self_train if settings.network.frozen else 0
        classifier.load_head(fit_head(pool.space, pool.labels, guesses, further))
    elif not classifier.description.own:
        warn("The guesses come from an untrained network, and are poor. Try --preset=frozen.")
    return None if guesses is None else (pool.index, guesses)


def fit_to_labels(
    classifier: Classifier, data: Dataset, equal: bool, discount: Discount | None = None
) -> None:
    """Fit the last layer to some labelled images of each class."""
    classes, rows = len(data.source.classes), data.in_order(data.labeled)
    if share := (_MOST_IMAGES if classifier.form.is_image else MOST_FITTED) // classes:
        rows = rows[each_class(data.source.train_labels[rows], share)]
        embeddings = embeddings_of(classifier, data.source.train_images, rows)
        labels, descriptions = data.source.train_labels[rows], classifier.description.descriptions
        shrunk = discount or np.asarray
        kernel, bias = fit_labels(shrunk(embeddings), labels, classes, descriptions, equal)
        classifier.load_head([shrunk(kernel.T).T, bias])
