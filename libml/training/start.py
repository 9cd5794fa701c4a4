"""What happens before a run's first step: pretrained weights, a method's guesses, and the head.

A pretrained network's last layer is fitted first (Kumar et al., 2022). A random one would spoil the
features with its first gradients, and give poor first pseudo-labels.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from libml.backend.variables import variables_in
from libml.data.dataset import Dataset
from libml.embeddings.head import fit_head, fit_label_head, fit_tag_head
from libml.embeddings.space import EmbeddingSpace
from libml.embeddings.turn_normalizer import TurnNormalizer
from libml.networks.classifier import Classifier
from libml.networks.embedding import embeddings_of
from libml.store.checkpoints import Checkpoint
from libml.training.guide import Guidance
from libml.training.pools import Pools
from libml.training.settings import RunSettings
from libml.utils.console import note, warn
from libml.utils.rows import each_class

if TYPE_CHECKING:
    from libml.model import Model

_MOST_IMAGES = 2048  # Each costs a pass through the network.
_MOST_EMBEDDINGS = 65_536  # More would take time and memory, and not change the fit.
_SHARPNESS_OF_EQUAL = 4  # Tuned: Zhou's scores are far flatter than probabilities.


def start(
    method: Model,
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
    pool = pools.of(classifier, guidance.features if guidance else data)
    if pool.tags is not None and (chances := method.guess_tags(pool)) is not None:
        classifier.load_head(fit_tag_head(pool.space, pool.tags, chances))
        return None
    if teacher := settings.start.learn_from:
        pool = replace(pool, taught=partial(method._taught, teacher, data, pool))  # noqa: SLF001
    guesses, equal = method.guess_pool(pool), settings.data.class_sizes == "equal"
    if guidance:
        classifier.load_head(guidance.head)
    elif guesses is None:
        if pretrained:
            fit_to_labels(classifier, data, equal, pools.normalizer)
    elif pretrained and equal:
        sharp = np.power(guesses, _SHARPNESS_OF_EQUAL, dtype=float) + 1e-30
        classifier.load_head(fit_head(pool.space, pool.labels, sharp / sharp.sum(1, keepdims=True)))
    elif pretrained:
        further = settings.start.self_train if settings.network.frozen else 0
        classifier.load_head(fit_head(pool.space, pool.labels, guesses, further))
    elif not classifier.description.own:
        warn("The guesses come from an untrained network, and are poor. Try --preset=frozen.")
    return None if guesses is None else (pool.index, guesses)


def fit_to_labels(
    classifier: Classifier, data: Dataset, equal: bool, normalizer: TurnNormalizer | None = None
) -> None:
    """Fit the last layer to some labelled images of each class, by the network's own summary."""
    classes, rows = len(data.source.classes), data.in_order(data.labeled)
    if share := (_MOST_IMAGES if classifier.form.is_image else _MOST_EMBEDDINGS) // classes:
        rows = rows[each_class(data.source.train_labels[rows], share)]
        embeddings = embeddings_of(classifier, data.source.train_images, rows)
        labels, groups = data.source.train_labels[rows], classifier.description.layer_groups
        space = EmbeddingSpace(lambda: embeddings, np.arange(len(rows)), groups, None, normalizer)
        classifier.load_head(fit_label_head(space, labels, classes, equal))


def start_from(run: str, classifier: Classifier, classes: list[str]) -> None:
    """Take a run's averaged weights. Its last layer is taken only if it has the same classes."""
    saved = Checkpoint.find(run)
    classifier.start_from(saved.restore, with_head=saved.classes == classes)
    saved.restore(variables_in({"classifier/inputs": classifier.inputs}))  # They expect that input.
    if saved.classes != classes:
        note(f"{run} has other classes, so its last layer is not taken.")
