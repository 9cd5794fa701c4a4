"""What a run makes of labelled images that it was not trained on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from libml.core.console import warn
from libml.core.errors import UserError
from libml.data.loading import DataSettings, read_data
from libml.data.source import CHECK, UNLABELED
from libml.run.seen_labels import labeled_images
from libml.use.predictor import Predictor


@dataclass(frozen=True)
class Checked:
    """A run's logits for some labelled images."""

    logits: np.ndarray
    truth: np.ndarray  # Numbers among `classes`.
    classes: list[str]  # The run's, and then those that it does not know.
    remark: str  # Which images these are.
    digest: str

    @classmethod
    def of(cls, predictor: Predictor, flags: Mapping[str, Any]) -> Checked:
        """A table's random sample if it has one, or else all labels that are new to the run."""
        settings = DataSettings.of({"cache_dir": predictor._cache_dir(), **flags})
        sizing = predictor._sizing._replace(shape=predictor._shape)
        data = read_data(settings, sizing, labels_needed=False)
        source, rows = data.source, np.flatnonzero(data.source.labels != UNLABELED)
        for text in source.warnings:
            warn(text)
        sample = np.array(source.marks.get(CHECK, []), int)
        remark = (
            f"{data.name.name}; this holds for other images only if these were drawn at random."
        )
        if len(sample):
            rows, remark = np.intersect1d(rows, sample), f"the random sample in {data.name.name}."
            if len(rows) < len(sample):
                remark += f" {len(sample) - len(rows):,} of it have no label, which may bias it."
        if (seen := labeled_images(predictor._saved)) is None:
            warn("The run's own labelled images are unknown here, so none is left out.")
        elif len(old := rows[np.isin(source.keys[rows], seen)]):
            rows = np.setdiff1d(rows, old)
            remark += f" Left out: {len(old):,} that the run was trained on with their labels."
        if not len(rows):
            raise UserError(
                f"There is no new label in {remark} `fewlabels suggest --random` draws images to "
                "check."
            )
        names = [source.all_classes[label] for label in source.labels[rows]]
        if unknown := sorted(set(names).difference(predictor.classes)):
            warn(
                f"The run has no class {', '.join(map(repr, unknown[:5]))}. Those count as "
                "mistakes."
            )
        numbers = {name: number for number, name in enumerate(predictor.classes + unknown)}
        logits, _ = predictor._outputs(source, rows, settings.cache_dir)
        truth = np.array([numbers[name] for name in names])
        return cls(logits, truth, list(numbers), f"{len(rows):,} images of {remark}", source.digest)
