"""Scores a run with `--tags`: on its held-out images, or else by cross-validation."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from libml.backend.workers import join_workers
from libml.data.dataset import Dataset
from libml.embeddings.tag_baseline import gain_in_precision, labels_alone
from libml.embeddings.tag_scores import mean_average_precision, scored
from libml.networks.classifier import Classifier
from libml.store.records import MAP
from libml.store.tag_evaluations import TagEvaluation
from libml.training.evaluation import tag
from libml.utils.console import counted, muted

ESTIMATE = "estimate"


def scored_parts(classifier: Classifier, features: Dataset, run: Path) -> dict[str, float]:
    """A report's scalars. The run's folder gets each tag's figures on the held-out parts."""
    workers, found = join_workers(), {}
    for part, (examples, _, rows) in features.parts().items() if workers.chief else ():
        logits = _logits(classifier, examples[rows])
        scores = scored(features.source.classes, marks := features.tags_of(part)[1], logits)
        if part != "labelled":
            gain = gain_in_precision(
                marks, logits, _alone(features, features.labeled, examples[rows])
            )
            TagEvaluation(features.remark_on(part), scores, gain).write(run, part)
        if (mean := mean_average_precision(scores)) is not None:
            found[tag(part, MAP)] = mean
    return workers.from_chief(found)


def cross_validated(
    features: Dataset, folds: list[np.ndarray], without: Callable[[np.ndarray], Classifier]
) -> TagEvaluation:
    """`without` trains again, and lacks the tags of the rows that it is given."""
    source, logits, alone = features.source, [], []
    for fold in counted(folds, len(folds), "estimate", "folds"):
        with muted():
            logits.append(_logits(without(fold), source.train_images[fold]))
        rest = np.setdiff1d(features.labeled, fold)
        alone.append(_alone(features, rest, source.train_images[fold]))
    rows = np.concatenate(folds)
    kind = "cross-validation" + " over groups" * bool(source.groups)
    remark = (
        f"{len(rows):,} labelled images, by {kind}. If those were not drawn at random, "
        "as asked ones are not, this is biased."
    )
    marks, own = source.tags[rows], np.concatenate(logits)
    gain = gain_in_precision(marks, own, np.concatenate(alone))
    return TagEvaluation(remark, scored(source.classes, marks, own), gain)


def _alone(features: Dataset, labelled: np.ndarray, others: np.ndarray) -> np.ndarray:
    source = features.source
    return labels_alone(source.train_images[labelled], source.tags[labelled], others)


def _logits(classifier: Classifier, features: np.ndarray) -> np.ndarray:
    kernel, bias = classifier.averaged_head()
    return features @ kernel + bias
