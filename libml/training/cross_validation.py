"""Accuracy with no test set: cross-validation over the labelled images. It is no test accuracy."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from libml.backend.workers import join_workers
from libml.data.dataset import Dataset
from libml.data.groups import group_numbers, independent_count
from libml.embeddings.clumps import MAYBE_GROUPED, clumps, sparseness
from libml.networks.embedding import batch_size
from libml.stats.intervals import paired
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

# Tuned, in points. Keeping clumps together also costs piles that have no groups some accuracy.
_MUCH = 10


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
        elif found := measured(trainer):
            found.write(folder)
    if isinstance(found, TagEvaluation):
        found.show()
    elif found:
        headed("Estimate", str(found))
    else:
        note("There is no estimate of the accuracy, since the classes are in too few groups.")


def _obstacle(trainer: Trainer, data: Dataset) -> str:
    for flag in filter(vars(trainer.settings.start).get, ("start_from", "learn_from")):
        return f"the run of --{flag} may have seen the labels"
    if join_workers().count > 1:
        return "that takes a single process. Run the same command again in one"
    if not len(data.labeled):
        return "no image has a label. `fewlabels label` can check a random sample"
    twice = "labels in two groups" if data.source.groups else "two labels"
    return "" if data.folds(FOLDS) else f"no class has {twice}"


def measured(trainer: Trainer, weights: np.ndarray | None = None) -> Estimate | None:
    """`weights` has, for each row, the number of a pile's images that its label stands for.

    With those, the labels alone are not tried. There is none if no label can be judged.
    """
    with muted():
        data = trainer.load()
    groups, at_random = group_numbers(data.source), None
    folds = data.folds(FOLDS, groups)
    if not (own := _right(trainer, folds, "estimate")):
        return None
    if (clumped := _clumps(trainer, data)) is not None:
        apart = _right(trainer, other_folds := data.folds(FOLDS, clumped), "by clumps")
        if _is_much_lower(apart, own):
            at_random = 100 * float(np.average([*own.values()], weights=_of(weights, own)))
            groups, folds, own = clumped, other_folds, apart
    rows, right, counts = np.array([*own]), np.array([*own.values()]), _of(weights, own)
    found = Estimate(len(rows), float(counts @ right), len(data.labeled) - len(rows), None, 0)
    found = replace(found, independent=independent_count(groups[rows], counts))
    if data.source.groups or at_random is not None:
        count = len(np.unique(groups[rows]))
        found = replace(found, groups=count, group_name=data.source.group_name, at_random=at_random)
    # Labels alone have no use for names, and would lack some classes.
    if weights is None and trainer.uses_the_pool() and not data.source.texts:
        with muted():
            flags = baseline_flags(trainer.flags, configuration_of(trainer.model).for_parts())
            alone = trainer.beside(load_method(BASELINE)(**flags))
        other = np.array([*_right(alone, folds, "labels alone").values()])
        found = replace(found, baseline=int(other.sum()), gained=int((right & ~other).sum()))
    return found


def _of(weights: np.ndarray | None, rows: Collection[int]) -> np.ndarray:
    """Those rows' weights, with a mean of 1."""
    own = np.ones(len(rows)) if weights is None else weights[[*rows]]
    return own / own.mean()


def _clumps(trainer: Trainer, data: Dataset) -> np.ndarray | None:
    """Each row's, if nobody has named the groups and frozen features hint at some."""
    if data.source.groups or not trainer.settings.network.frozen:
        return None
    pool = trainer.pools.of(trainer.build(data).classifier, data)
    if sparseness(pool) >= MAYBE_GROUPED:
        return None
    found = np.zeros(len(data.source.keys), int)
    found[pool.index] = clumps(pool.space)
    return found


def _is_much_lower(apart: dict[int, bool], at_random: dict[int, bool]) -> bool:
    """On the images that both have judged, and by more than chance."""
    changes = [right - at_random[row] for row, right in apart.items()]
    if not changes:
        return False
    gain = paired(changes.count(1), changes.count(-1), len(changes))
    return gain.points < -_MUCH and gain.high < -_MUCH / 3


def _of_tags(trainer: Trainer) -> TagEvaluation:
    with muted():
        data = trainer.load()
    return cross_validated(
        data, data.folds(FOLDS), lambda f: trainer.fit_fold(data, f, trainer.pools)
    )


def _right(trainer: Trainer, folds: list[np.ndarray], doing: str) -> dict[int, bool]:
    """By row, whether an image gets its label from a training that lacks its fold.

    An image whose class is only in that fold is not judged, nor any if one class is all there is.
    """
    right = dict[int, bool]()
    with muted():
        data = trainer.load()
    images, labels = data.source.train_images, data.source.train_labels
    for fold in counted(folds, len(folds), doing, "folds"):
        if len(taught := np.unique(labels[np.setdiff1d(data.labeled, fold)])) < 2:
            continue
        with muted():
            classifier = trainer.fit_fold(data, fold, trainer.pools)
        predict = compiled_predict(classifier, (None, *data.shape), xla=False, raw=False)
        judged = fold[np.isin(labels[fold], taught)]
        for places in in_chunks(len(judged), batch_size(data.shape, xla=False)):
            hits = predict(images[rows := judged[places]])[0].numpy() == labels[rows]
            right |= zip(rows.tolist(), hits.tolist(), strict=True)
    return right
