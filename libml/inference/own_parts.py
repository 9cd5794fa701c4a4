"""A stored run's accuracy on the parts of its own data: labelled, validation and test."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from libml.config.settings import base_values
from libml.data.dataset import Dataset
from libml.data.loading import load_data
from libml.data.settings import DataSettings
from libml.inference.saved_run import SavedRun
from libml.store.manifest import trained_data
from libml.store.records import StoredRun, is_run
from libml.training.evaluation import MOST_LABELED, balanced, describe, tag
from libml.training.settings import RunSettings
from libml.utils.console import headed, note
from libml.utils.errors import UserError
from libml.utils.rows import spread_out


def own_data(run: SavedRun, flags: Mapping[str, Any]) -> tuple[Dataset, DataSettings]:
    """What the run was trained on, or with flags for the data, what those and its own name."""
    saved = run.checkpoint
    record = StoredRun.read(saved.run) if is_run(saved.run) else None
    stored = base_values(saved.settings) | (record.starts[-1]["data"] if record else {})
    stored |= saved.window | {"cache_dir": run.cache_dir}
    for name, field in RunSettings.fields().items():
        fixed = field.hashed and name not in ("arch", *DataSettings.fields())
        if fixed and flags.get(name, stored.get(name)) != stored.get(name):
            note(f"--{name} has no effect on a stored run.")
    settings = DataSettings.of(stored | dict(flags))
    if record and not flags.keys() & (DataSettings.fields().keys() - {"cache_dir", "data_dir"}):
        data, _ = trained_data(record, flags)
    else:
        data = load_data(settings, int(stored["seed"]), run.network.sides(), run.shape)
    headed("Data", data.describe(semi_supervised=False))
    if saved.classes != data.source.classes:
        raise UserError(f"{saved.path} was trained on other classes.")
    return data, settings


def score_own_parts(run: SavedRun, flags: Mapping[str, Any]) -> None:
    """Print the figures of a report."""
    data, settings = own_data(run, flags)
    if not data.parts():
        raise UserError(
            "The run has no labelled images. Give some: fewlabels evaluate RUN LABELLED"
        )
    if not settings.abstain:
        run.checkpoint = replace(run.checkpoint, detector=None)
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
    for caveat in filter(None, map(data.caveat, ("validation", "test"))):
        headed("", caveat)
