"""`fewlabels distill`: a small network that learns from a run and its pool."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from libml.data.dataset import Dataset
from libml.data.settings import DataSettings
from libml.inference.checked import Checked
from libml.inference.comparison import Comparison
from libml.inference.saved_run import SavedRun
from libml.store.manifest import PLACES, trained_data
from libml.store.records import StoredRun, is_run, warn_if_unfinished
from libml.training.method import load_method
from libml.training.run import Control, train_run, trainer_of
from libml.utils.console import headed, muted
from libml.utils.errors import UserError
from libml.utils.rows import spread_out

_ITS_OWN = "class_sizes", "names", "names_weights"
FLAGS = (
    *("arch", "weights", "train_kimg", "lr", "augment", "flip", "turn", "seed", "train_dir"),
    *(*PLACES, "cache_dir", "rerun"),
)
# Not tuned: the passes over the pool, and a limit on pixels that keeps a run to minutes on a CPU.
_EPOCHS, _MOST_PIXELS = 60, 90_000 * 112**2
# The teacher's settings that say how its data and new pictures are read, and what a turn means.
_SHARED = (*(name for name in DataSettings.fields() if name not in _ITS_OWN), "flip", "turn")
_COMPARED = 2000  # Unlabelled images.


def distill(run: Path, flags: Mapping[str, Any]) -> Path:
    """Train the student beside its teacher, and return its folder."""
    teacher = SavedRun(run)
    if not is_run(teacher.checkpoint.run) or teacher.tags:
        raise UserError(f"{run} is not the folder of a run with one class an image.")
    warn_if_unfinished(run)
    record = StoredRun.read(teacher.checkpoint.run)
    data, places = trained_data(record, flags)
    if not len(data.labeled):
        raise UserError("The run has only names. Label some images of each class, and train again.")
    kind = load_method("distill")
    given = {name: record.values[name] for name in _SHARED} | places
    given |= {"train_dir": str(record.folder.parent), "learn_from": str(run.absolute())}
    given |= {"preset": "small", "train_kimg": _length(data, kind.defaults("small"))}
    with muted():
        model = kind(**given | {name: flags[name] for name in flags if name not in PLACES})
    folder = train_run(trainer_of(model, data), asked=True, control=Control(is_kept=False)).path
    _show_beside(SavedRun(folder), teacher, data, DataSettings.of(places))
    headed("Folder", str(folder))
    return folder


def teacher_of(run: Path) -> Path:
    """The run, or its teacher if it is a student, as the latest run is after `distill`."""
    teacher = is_run(run) and StoredRun.read(run).values["learn_from"]
    return Path(teacher) if teacher and Path(teacher).exists() else run


def _length(data: Dataset, preset: Mapping[str, Any]) -> int:
    """In kimg, which count only the labelled part of each batch."""
    images = min(_EPOCHS * len(data.unlabeled), _MOST_PIXELS / math.prod(data.shape[:2]))
    return math.ceil(images / (1 + preset["uratio"]) / 1024)


def _show_beside(
    student: SavedRun, teacher: SavedRun, data: Dataset, settings: DataSettings
) -> None:
    with muted():
        own, other = (Checked.held_out(one, data, settings) for one in (student, teacher))
    if own and other:
        headed("Teacher", Comparison(own, other).verdict("It"))
    if len(rows := spread_out(data.never_labeled, _COMPARED)):
        first, second = (
            one.of_rows(data.source, rows, settings.cache_dir).predicted(-1)
            for one in (student, teacher)
        )
        headed(
            "" if own else "Teacher",
            f"The two agree on {np.mean(first == second):.1%} of {len(rows):,} unlabelled images. "
            "`fewlabels evaluate --against` compares them on new labels.",
        )
