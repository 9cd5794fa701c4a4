"""Accuracy with no test set: cross-validation over the labelled images. It is no test accuracy."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from libml.backend.workers import join_workers
from libml.data.dataset import Dataset
from libml.networks.embedding import batch_size
from libml.store.estimates import Estimate
from libml.store.records import BASELINE
from libml.store.tag_evaluations import TagEvaluation
from libml.training.baseline import baseline_flags
from libml.training.evaluation import compiled_predict
from libml.training.method import configuration_of, load_method
from libml.training.settings import FOLDS, MOST_UNASKED
from libml.training.tag_evaluation import ESTIMATE, cross_validated
from libml.training.trainer import Trainer
from libml.utils.console import counted, headed, muted, note, say
from libml.utils.rows import in_chunks


def estimate(trainer: Trainer, data: Dataset, folder: Path) -> None:
    """Print a finished run's estimate. It is made first if it is wanted and missing."""
    tagged = TagEvaluation.every(folder)
    parts = ["validation"] if trainer.settings.folder.hide_test else ["validation", "test"]
    for part in filter(tagged.__contains__, parts):
        tagged[part].show()
    wanted, alone = trainer.settings.estimate.cross_validate, data.parts().keys() <= {"labelled"}
    if wanted is False or not (wanted or alone):
        return
    if not (found := Estimate.read(folder) or tagged.get(ESTIMATE)):
        if not wanted and (trainer.steps(data) or len(data.unlabeled) > MOST_UNASKED):
            note(f"--cross_validate estimates the accuracy, for {2 * FOLDS} more trainings.")
            return
        if obstacle := _obstacle(trainer, data):
            note(f"There is no estimate of the accuracy, since {obstacle}.")
            return
        count = len(data.folds(FOLDS))
        say(f"Estimating the accuracy in {count} folds; --nocross_validate skips that.")
        if data.source.tagged:
            (found := _of_tags(trainer)).write(folder, ESTIMATE)
        else:
            (found := _measured(trainer, data)).write(folder)
    if isinstance(found, TagEvaluation):
        found.show()
    else:
        headed("Estimate", str(found))


def _obstacle(trainer: Trainer, data: Dataset) -> str:
    if trainer.settings.start.start_from:
        return "the run of --start_from may have seen the labels"
    if join_workers().count > 1:
        return "that takes a single process. Run the same command again in one"
    if not len(data.labeled):
        return "no image has a label. `fewlabels label` can check a random sample"
    return "" if data.folds(FOLDS) else "no class has two labels"


def _measured(trainer: Trainer, data: Dataset) -> Estimate:
    # Labels alone have no use for names, and would lack some classes.
    folds, uses_pool = data.folds(FOLDS), trainer.uses_the_pool() and not data.source.texts
    own = other = _right(trainer, folds, "estimate")
    if uses_pool:
        with muted():
            flags = baseline_flags(trainer.flags, configuration_of(trainer.model).for_parts())
            alone = trainer.beside(load_method(BASELINE)(**flags))
        other = _right(alone, folds, "labels alone")
    counts = len(own), int(own.sum()), len(data.labeled) - len(own)
    return Estimate(*counts, int(other.sum()) if uses_pool else None, int((own & ~other).sum()))


def _of_tags(trainer: Trainer) -> TagEvaluation:
    with muted():
        data = trainer.load()
    return cross_validated(
        data, data.folds(FOLDS), lambda f: trainer.fit_fold(data, f, trainer.pools)
    )


def _right(trainer: Trainer, folds: list[np.ndarray], doing: str) -> np.ndarray:
    """Whether each image of each fold gets its label from a training that lacks it."""
    right: list[bool] = []
    with muted():
        data = trainer.load()
    images, labels = data.source.train_images, data.source.train_labels
    for fold in counted(folds, len(folds), doing, "folds"):
        with muted():
            classifier = trainer.fit_fold(data, fold, trainer.pools)
        predict = compiled_predict(classifier, (None, *data.shape), xla=False, raw=False)
        for places in in_chunks(len(fold), batch_size(data.shape, xla=False)):
            right.extend(predict(images[fold[places]])[0].numpy() == labels[fold[places]])
    return np.array(right)
