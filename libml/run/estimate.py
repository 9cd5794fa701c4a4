"""Accuracy with no test set: cross-validation over the labelled images. It is no test accuracy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np

from libml.core.console import headed, muted, note, say
from libml.core.fields import UNHASHED
from libml.core.files import read_json, write_json
from libml.core.intervals import with_interval
from libml.core.settings import Settings
from libml.data.dataset import Dataset
from libml.distribute.workers import join_workers
from libml.run.evaluation import batch_size, compiled_predict

if TYPE_CHECKING:
    from libml.run.trainer import Trainer

_FILE = Path("stats/estimate.json")
_FOLDS = 5
_MOST_UNASKED = 20_000  # Images. With more, the folds take minutes.


class EstimateSettings(Settings):
    """General"""

    cross_validate: Annotated[
        bool | None,
        f"Estimate the accuracy by training {_FOLDS} more times, and the baseline as often. On by "
        f"default for a run with no steps, no held-out images and up to {_MOST_UNASKED:,} images.",
        UNHASHED,
    ] = None


@dataclass(frozen=True)
class Estimate:
    """Counts of labelled images, each judged by a training that lacked its label."""

    images: int
    right: int
    left_out: int  # Each the only one of its class.
    baseline: int | None  # Right by labels alone. None if the run is that baseline.
    gained: int  # Right only with the unlabelled images.

    @classmethod
    def read(cls, folder: Path) -> Estimate | None:
        """A run's, if it has one."""
        return cls(**read_json(folder / _FILE)) if (folder / _FILE).exists() else None

    def __str__(self) -> str:
        single = f" Classes with one label ({self.left_out:,}) are not covered." * bool(
            self.left_out
        )
        return (
            f"{with_interval(self.right, self.images)}, by cross-validation over {self.images:,} "
            f"labelled images.{single}{self._verdict()} If those were not drawn at random, as "
            "suggested ones are not, this is biased. For an unbiased figure, label a sample from "
            "`fewlabels suggest --random`, and give it to `fewlabels evaluate`."
        )

    def _verdict(self) -> str:
        """By the sign test on the images that only one of the two got right."""
        from scipy.stats import binomtest

        if self.baseline is None:
            return ""
        differing = 2 * self.gained + self.baseline - self.right
        verdict = "these labels are too few to show whether the unlabelled images helped"
        if differing and binomtest(self.gained, differing).pvalue < 0.05:
            verdict = f"the unlabelled images {'helped' if self.right > self.baseline else 'hurt'}"
        return f" Labels alone get {with_interval(self.baseline, self.images)}, so {verdict}."


def estimate(
    trainer: Trainer, baseline: Callable[[], Trainer], data: Dataset, folder: Path
) -> None:
    """Print a finished run's estimate. It is made first if it is wanted and missing."""
    wanted, alone = trainer.settings.estimate.cross_validate, len(data.parts()) == 1
    if wanted is False or not (wanted or alone):
        return
    if not (found := Estimate.read(folder)):
        if not wanted and (trainer.steps(data) or len(data.unlabeled) > _MOST_UNASKED):
            note(f"--cross_validate estimates the accuracy, for {2 * _FOLDS} more trainings.")
            return
        if obstacle := _obstacle(trainer, data):
            note(f"There is no estimate of the accuracy, since {obstacle}.")
            return
        write_json(folder / _FILE, asdict(found := _measured(trainer, baseline, data)))
    headed("Estimate", str(found))


def _obstacle(trainer: Trainer, data: Dataset) -> str:
    if trainer.settings.start.start_from:
        return "the run of --start_from may have seen the labels"
    if join_workers().count > 1:
        return "that takes a single process. Run the same command again in one"
    return "" if data.folds(_FOLDS) else "no class has two labels"


def _measured(trainer: Trainer, baseline: Callable[[], Trainer], data: Dataset) -> Estimate:
    folds, uses_pool = data.folds(_FOLDS), trainer.uses_the_pool()
    say(f"Estimating the accuracy in {len(folds)} folds; --nocross_validate skips that.")
    own = _right(trainer, folds)
    with muted():
        other = _right(baseline(), folds) if uses_pool else own
    counts = len(own), int(own.sum()), len(data.labeled) - len(own)
    return Estimate(*counts, int(other.sum()) if uses_pool else None, int((own & ~other).sum()))


def _right(trainer: Trainer, folds: list[np.ndarray]) -> np.ndarray:
    """For each image of each fold."""
    right: list[bool] = []
    with muted():
        data = trainer.load()
        images, labels = data.source.train_images, data.source.train_labels
        for fold in folds:
            predict = compiled_predict(
                trainer.rehearse(data, fold), (None, *data.shape), xla=False, raw=False
            )
            size = batch_size(data.shape, xla=False)
            for rows in np.split(fold, range(size, len(fold), size)):
                right.extend(predict(images[rows])[0].numpy() == labels[rows])
    return np.array(right)
