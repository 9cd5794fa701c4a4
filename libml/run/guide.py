"""`--guide`: a run on frozen features gives a longer run its last layer and its first guesses."""

from __future__ import annotations

import copy
import functools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from libml.core.console import headed, muted
from libml.core.errors import UserError
from libml.core.fields import OnlyWith, Range
from libml.core.settings import Settings
from libml.core.state import variables_in
from libml.data.dataset import Dataset, spread_out
from libml.data.source import UNLABELED
from libml.distribute.workers import join_workers
from libml.networks.classifier import Classifier
from libml.networks.settings import NetworkSettings
from libml.run.checkpoints import Checkpoint
from libml.run.embedding import embeddings_of
from libml.run.evaluation import outcome
from libml.run.pool import Pool

if TYPE_CHECKING:
    from libml.run.trainer import Trainer

_NEIGHBORS, _MOST_REFITTED = 10, 10_000


class StartSettings(Settings):
    """Start"""

    start_from: Annotated[
        str, "A run's folder or checkpoint, whose averaged weights this run starts from."
    ] = ""
    guide: Annotated[
        str, "A method to run first, with --preset=frozen. Its last layer starts this run's."
    ] = ""
    trust: Annotated[
        float,
        "The share of the guide's guesses for each class, surest first, that count as labels.",
        Range(0, 1),
        OnlyWith("guide"),
    ] = 0.4

    refit: Annotated[
        bool,
        "At the end, let the guide fit the last layer again, on the features that were learnt.",
        OnlyWith("guide"),
    ] = True

    def check(self, network: NetworkSettings) -> None:
        """Refuse a network that has no features to guide with."""
        if self.guide and not network.pretrained():
            raise UserError(f"--guide needs a pretrained network, not --arch={network.arch}.")


@dataclass(frozen=True)
class Guidance:
    """What a guide hands on."""

    features: Dataset
    head: list[np.ndarray]  # The kernel and the bias. Only the chief's are trained ones.
    rows: list[int]  # Unlabelled images that are trained on as if they had these `labels`.
    labels: list[int]
    strays: list[int]  # Unlabelled images that are left out.

    @classmethod
    def of(
        cls, classifier: Classifier, features: Dataset, trust: float, found: dict[Any, Any]
    ) -> Guidance:
        """From the guide's trained last layer and its data."""
        head, chosen = [classifier.ema[name].numpy() for name in classifier.head], None
        if (workers := join_workers()).chief:
            pool = Pool.of(classifier, features, found)
            stray = pool.strays(_NEIGHBORS) if trust else np.zeros(len(pool.index), bool)
            others = pool.index[(pool.labels == UNLABELED) & ~stray]
            chosen = *_surest(features, others, head, trust), pool.index[stray].tolist()
        return cls(features, head, *workers.from_chief(chosen))

    def applied_to(self, data: Dataset) -> Dataset:
        """The data that batches are drawn from."""
        labels = data.source.train_labels.copy()
        labels[self.rows] = self.labels
        return replace(
            data,
            source=replace(data.source, train_labels=labels),
            labeled=np.union1d(data.labeled, self.rows).astype(int),
            unlabeled=np.setdiff1d(data.unlabeled, self.strays).astype(int),
        )


class Guide:
    """The frozen run that comes first."""

    def __init__(self, trainer: Trainer, settings: StartSettings) -> None:
        self._trainer, self._settings = trainer, settings

    @functools.cached_property
    def guidance(self) -> Guidance:
        """A resumed run needs it too, and finds the guide's run finished."""
        trainer, settings = self._trainer, self._settings
        features = trainer.load()
        with muted():
            folder = trainer.run(wait=True)  # Several runs of a sweep may share it.
        classifier = trainer.build(features).classifier
        if join_workers().chief:
            Checkpoint.find(str(folder.path)).restore(variables_in({"classifier": classifier}))
        guidance = Guidance.of(classifier, features, settings.trust, trainer.found)
        trusted = f"; {len(guidance.rows):,} of its guesses count as labels" * bool(guidance.rows)
        headed("Guide", f"{settings.guide} --preset=frozen: {outcome(folder.reports[-1])}{trusted}")
        return guidance

    def refit(self, classifier: Classifier, data: Dataset) -> None:
        """Make the averaged weights the run's own, under a last layer that the guide fits to them.

        This also undoes the shift between training on some patches and predicting from all.
        """
        classifier.averaged()
        head, workers = {}, join_workers()
        if workers.chief:
            rows = data.labeled
            if self._trainer.uses_the_pool():
                others = spread_out(data.in_order(data.never_labeled), _MOST_REFITTED)
                rows = np.append(rows, others)
            embeddings = embeddings_of(classifier, data.source.train_images, rows, exact=False)
            trainer = copy.copy(self._trainer)
            trainer.found = {}
            fitted = trainer.rehearse(data.embedded(rows, embeddings, data.labeled), rows[:0])
            head = {name: fitted.ema[name].numpy() for name in fitted.head}
        classifier.load_head(map(workers.arrays_from_chief(head).__getitem__, classifier.head))

    def without(self, hidden: np.ndarray) -> Guidance:
        """What it would be if those images had no labels."""
        features = self._trainer.load()
        classifier = self._trainer.rehearse(features, hidden)
        return Guidance.of(
            classifier, features.hiding(hidden), self._settings.trust, self._trainer.found
        )


def _surest(
    data: Dataset, rows: np.ndarray, head: list[np.ndarray], share: float
) -> tuple[list[int], list[int]]:
    from scipy.special import log_softmax

    scores = log_softmax((data.source.train_images @ head[0] + head[1])[rows].astype(float), axis=1)
    order = np.argsort(-scores.max(axis=1), kind="stable")
    rows, labels = rows[order], scores.argmax(axis=1)[order]
    kept = np.zeros(len(rows), bool)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        kept[members[: int(share * len(members))]] = True
    return rows[kept].tolist(), labels[kept].tolist()
