"""The sizes that follow from the data and the network."""

from dataclasses import dataclass

import numpy as np

from libml.data.dataset import Dataset
from libml.networks.classifier import Classifier


@dataclass(frozen=True)
class Sizes:
    """What a method reads as `self.sizes`."""

    examples: int  # Training images, and so rows of a per-example table.
    pool: int  # Those that unlabelled batches are drawn from.
    classes: int
    image: tuple[int, ...]  # Of a view: (height, width, channels).
    embedding: int
    run: int  # Labelled images that the schedules span.
    class_counts: tuple[int, ...]  # Labelled images in each class.
    # Each class's share of the labels over its share of labelled batches: 1 unless those are
    # balanced. It turns a mean over such batches into one over the labelled images.
    class_weights: tuple[float, ...]
    labeled: tuple[int, ...]  # The labelled images' positions, as in a batch's `index`.

    @classmethod
    def of(cls, data: Dataset, classifier: Classifier, run: int, balanced: bool) -> "Sizes":
        """`balanced` says that labelled batches draw all classes equally often."""
        labels, classes = data.source.train_labels, len(data.source.classes)
        counts = np.bincount(labels[data.labeled], minlength=classes)
        weights = counts / counts[counts > 0].mean() if balanced else np.ones(classes)
        return cls(
            examples=len(labels),
            pool=len(data.unlabeled),
            classes=classes,
            image=classifier.form.shape,
            embedding=classifier.embedding_size,
            run=run,
            class_counts=tuple(counts.tolist()),
            class_weights=tuple(weights.tolist()),
            labeled=tuple(data.in_order(data.labeled).tolist()),
        )
