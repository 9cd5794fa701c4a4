"""A run's data after its labels have been edited, as far as it can still show and judge the run."""

from dataclasses import replace

import numpy as np

from libml.data.dataset import Dataset
from libml.data.source import NO_CLASS
from libml.store.checkpoints import Checkpoint
from libml.store.seen_labels import labeled_images
from libml.utils.errors import UserError
from libml.utils.rows import UNLABELED


def as_for_the_run(data: Dataset, saved: Checkpoint) -> Dataset:
    """With the run's numbers for its classes. No label that it was trained on is held out."""
    source, seen = data.source, labeled_images(saved)
    if seen is None or (len(seen.keys) and np.isin(seen.keys, source.keys).mean() <= 0.5):
        raise UserError(
            f"{data.name.name} no longer has the run's labelled images. If they are elsewhere, "
            "give that data as --dataset."
        )
    others = [name for name in source.all_classes if name not in saved.classes]
    names = saved.classes + others
    numbers = np.array([*map(names.index, source.all_classes), UNLABELED], np.int32)
    train, old = len(source.train_labels), np.isin(source.keys, seen.keys)
    if old[train:].any():
        raise UserError(f"The test images of {data.name.name} now include some of the run's own.")
    source = replace(
        source,
        classes=saved.classes,
        untrained_classes=others,
        train_labels=numbers[source.train_labels],
        test_labels=numbers[source.test_labels],
    )
    no_class = names.index(NO_CLASS) if data.no_class != UNLABELED else UNLABELED
    return replace(data, source=source, valid=data.valid[~old[data.valid]], no_class=no_class)
