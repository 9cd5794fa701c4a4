"""`--guide`: a run on frozen features gives a longer run its last layer and its first guesses."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np

from libml.core.errors import UserError
from libml.core.fields import OnlyWith, Range
from libml.core.settings import Settings
from libml.data.dataset import Dataset
from libml.distribute.workers import Workers
from libml.networks.settings import NetworkSettings
from libml.run.checkpoints import Checkpoint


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

    def check(self, network: NetworkSettings) -> None:
        """Refuse a network that has no features to guide with."""
        if self.guide and not network.pretrained():
            raise UserError(f"--guide needs a pretrained network, not --arch={network.arch}.")


@dataclass(frozen=True)
class Guidance:
    """What a guide's finished run hands on."""

    features: Dataset
    head: list[np.ndarray]  # The kernel and the bias. Only the chief has them.
    rows: list[int]  # Unlabelled images that are trained on as if they had these `labels`.
    labels: list[int]

    @classmethod
    def read(cls, run: Path, features: Dataset, trust: float, workers: Workers) -> Guidance:
        """`features` is the guide's data."""
        head, trusted = [], None
        if workers.chief:
            arrays = Checkpoint.find(str(run)).arrays
            head = [arrays[f"classifier/ema/dense/{name}"] for name in ("kernel", "bias")]
            trusted = _surest(features, head, trust)
        return cls(features, head, *workers.from_chief(trusted))

    def added_to(self, data: Dataset) -> Dataset:
        """The data that labelled batches are drawn from."""
        labels = data.source.train_labels.copy()
        labels[self.rows] = self.labels
        source = replace(data.source, train_labels=labels)
        return replace(data, source=source, labeled=np.union1d(data.labeled, self.rows).astype(int))


def _surest(data: Dataset, head: list[np.ndarray], share: float) -> tuple[list[int], list[int]]:
    from scipy.special import log_softmax

    rows = data.in_order(np.setdiff1d(data.unlabeled, data.labeled))
    scores = log_softmax((data.source.train_images @ head[0] + head[1])[rows].astype(float), axis=1)
    order = np.argsort(-scores.max(axis=1), kind="stable")
    rows, labels = rows[order], scores.argmax(axis=1)[order]
    kept = np.zeros(len(rows), bool)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        kept[members[: int(share * len(members))]] = True
    return rows[kept].tolist(), labels[kept].tolist()
