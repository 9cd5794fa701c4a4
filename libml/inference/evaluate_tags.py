"""`fewlabels evaluate` for a run with tags."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from libml.data.dataset import Dataset
from libml.data.tags import marks_of, with_further_tags
from libml.embeddings.probabilities import NEVER
from libml.embeddings.tag_scores import TagScore, scored
from libml.inference.checked import labelled_data, new_rows
from libml.inference.own_parts import own_data
from libml.inference.saved_run import SavedRun
from libml.store.records import RUN_FILE
from libml.store.tag_evaluations import TagEvaluation
from libml.utils.console import warn
from libml.utils.errors import UserError


def evaluate_tags(run: SavedRun, flags: Mapping[str, Any], labelled: str) -> None:
    """Print the figures for the `labelled` images, or else for the run's own data."""
    if not labelled:
        data, settings = own_data(run, flags)
        for part in data.parts():
            scores = scores_of(run, data, data.tags_of(part)[0], settings.cache_dir)
            TagEvaluation(data.remark_on(part), scores).show()
        return
    data, settings = labelled_data(run, {**flags, "dataset": labelled})
    rows, _, remark = new_rows(run, data, np.array(list(map(bool, data.tag_answers()))))
    found = TagEvaluation(
        f"{len(rows):,} images of {remark}", scores_of(run, data, rows, settings.cache_dir)
    )
    if others := [one.tag for one in found.scores[len(run.classes) :]]:
        warn(f"The run has no tag {', '.join(map(repr, others[:5]))}. Those count as never found.")
    found.show()
    _keep(found, run.checkpoint.run, data.source.digest[:16])


def scores_of(run: SavedRun, data: Dataset, rows: np.ndarray, cache_dir: str) -> list[TagScore]:
    """Of the run's tags, and then of any others that those images have."""
    every = data.tag_answers()
    tags = with_further_tags(run.classes, answers := [every[row] for row in rows])
    logits = run.of_rows(data.source, rows, cache_dir).logits
    logits = np.pad(logits, [(0, 0), (0, len(tags) - len(run.classes))], constant_values=NEVER)
    return scored(tags, marks_of(answers, tags), logits)


def _keep(found: TagEvaluation, run: Path, name: str) -> None:
    if (run / RUN_FILE).exists():
        try:
            found.write(run, name)
        except UserError as error:
            warn(f"{error}. So the report will not have these figures.")
