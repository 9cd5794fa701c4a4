"""A stored run's accuracy on the parts of its own data: labelled, validation and test."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from libml.core.console import headed, note
from libml.core.errors import UserError
from libml.core.rows import spread_out
from libml.core.settings import base_values
from libml.data.dataset import Dataset
from libml.data.loading import DataSettings, load_data
from libml.run.evaluation import MOST_LABELED, balanced, describe, tag
from libml.run.settings import RunSettings
from libml.store.records import settings_from_anywhere
from libml.store.saved_run import SavedRun


def own_data_now(run: SavedRun, flags: Mapping[str, Any]) -> tuple[Dataset, DataSettings]:
    """Of the `flags`, those of the data replace the run's."""
    saved = run.checkpoint
    stored = (
        base_values(settings_from_anywhere(saved)) | saved.levels | {"cache_dir": run.cache_dir}
    )
    for name, field in RunSettings.fields().items():
        fixed = field.hashed and name not in ("arch", *DataSettings.fields())
        if fixed and flags.get(name, stored.get(name)) != stored.get(name):
            note(f"--{name} has no effect on a stored run.")
    settings = DataSettings.of(stored | dict(flags))
    data = load_data(settings, int(stored["seed"]), run.network.sides(), run.shape)
    headed("Data", data.describe(semi_supervised=False))
    if saved.classes != data.source.classes:
        raise UserError(f"{saved.path} was trained on other classes.")
    return data, settings


def score_own_parts(run: SavedRun, flags: Mapping[str, Any]) -> None:
    """Print the figures of a report."""
    data, settings = own_data_now(run, flags)
    if not data.parts():
        raise UserError(
            "The run has no labelled images. Give some: fewlabels evaluate RUN LABELLED"
        )
    if not settings.abstain:
        run.checkpoint = replace(run.checkpoint, rule=None)
    scores, raw, classes = {}, run.unaveraged(), len(data.source.all_classes)
    for part, (_, labels, rows) in data.parts().items():
        rows = spread_out(data.in_order(rows), MOST_LABELED) if part == "labelled" else rows
        truth, rows = labels[rows], rows + len(data.source.train_labels) * (part == "test")
        for kind, one in ("raw", raw), ("", run):
            outputs = one.of_rows(data.source, rows, settings.cache_dir)
            right = truth[outputs.predicted(data.no_class) == truth]
            scores[tag(part, kind)] = 100 * len(right) / len(rows)
        hits, sizes = (np.bincount(some, minlength=classes) for some in (right, truth))
        scores[tag(part, "balanced")] = balanced(hits, sizes, data.no_class)
    for heading, kind in ("Raw", "raw"), ("Balanced", "balanced"), ("EMA", ""):
        headed(heading, describe(scores, kind))
