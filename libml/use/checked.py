"""What a run makes of labelled images that it was not trained on."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from libml.core.console import warn
from libml.core.errors import UserError
from libml.core.receipts import keep, kept
from libml.core.rows import UNLABELED
from libml.data.dataset import Dataset
from libml.data.loading import DataSettings, read_data
from libml.data.readers.labels import whole_number
from libml.data.source import CHECK, NO_CLASS, Source
from libml.store.saved_run import Outputs, SavedRun
from libml.store.seen_labels import labeled_images


class Sample(NamedTuple):
    """The checked images, and after them those that were drawn and skipped."""

    keys: np.ndarray
    outputs: Outputs
    wrong: np.ndarray  # A skipped one counts as wrong.


@dataclass(frozen=True)
class Checked:
    """A run's outputs for some labelled images."""

    outputs: Outputs
    truth: np.ndarray  # Numbers among `classes`.
    predicted: np.ndarray
    classes: list[str]  # The run's, then "no class" if it occurs, then those that it does not know.
    name: str
    remark: str  # Which images these are.
    digest: str
    sample: Sample
    pile: np.ndarray | None  # The keys of the images that the sample was drawn from, if it was.
    picked: bool  # Whether they are known to be no random sample.
    said: list[tuple[int, str]]  # The key and the label of every labelled image of the data.

    @classmethod
    def of(cls, run: SavedRun, flags: Mapping[str, Any]) -> Checked:
        """A table's random sample if it has one, or else all labels that are new to the run."""
        data, settings = labelled_data(run, flags)
        source, spelt = data.source, spelling(run)
        names = [spelt.get(name, name) for name in data.answers()]
        rows, skipped, remark = new_rows(run, data, np.array(list(map(bool, names))))
        drawn = bool(source.marks.get(CHECK))
        outputs = run.of_rows(source, every := np.append(rows, skipped), settings.cache_dir)
        own_outputs = Outputs(*(one[: len(rows)] for one in outputs))
        answers, known = [names[row] for row in rows], list(run.classes)
        if drawn and source.files:
            guesses = np.array([*known, NO_CLASS], object)[own_outputs.predicted(-1)].tolist()
            files = [source.files[row] for row in rows]
            answers = _as_first_scored(source, files, answers, guesses, known, settings.reviewed)
        if run.checkpoint.rule and (NO_CLASS in answers or own_outputs.no_class.any()):
            known.append(NO_CLASS)
        if unknown := sorted(set(answers).difference(known)):
            some = ", ".join(map(repr, unknown[:5]))
            warn(f"The run has no class {some}. Those count as mistakes.")
        numbers = {name: number for number, name in enumerate(dict.fromkeys(known + unknown))}
        truth = np.array([numbers[name] for name in answers])
        predicted = own_outputs.predicted(numbers.get(NO_CLASS, UNLABELED))
        wrong = np.append(predicted != truth, np.ones(len(skipped), bool))
        return cls(
            outputs=own_outputs,
            truth=truth,
            predicted=predicted,
            classes=list(numbers),
            name=data.name.name,
            remark=f"{len(rows):,} images of {remark}",
            digest=source.digest,
            sample=Sample(source.keys[every], outputs, wrong),
            pile=source.keys if drawn else None,
            picked=data.picked and not drawn,
            said=[pair for pair in zip(source.keys.tolist(), names, strict=True) if pair[1]],
        )


def labelled_data(run: SavedRun, flags: Mapping[str, Any]) -> tuple[Dataset, DataSettings]:
    """The flags' `dataset`, with its images as the run takes them."""
    own = {"cache_dir": run.cache_dir, "no_class": run.no_class, "tags": run.tags}
    settings = DataSettings.of({**own, "unlisted": False, **flags})
    data = read_data(settings, run.sizing._replace(shape=run.shape), labels_needed=False)
    for text in data.source.warnings:
        warn(text)
    return data, settings


def spelling(run: SavedRun) -> dict[str, str]:
    """The run's name for each way to write one of its classes."""
    return {whole_number(name): name for name in run.classes} | {n: n for n in run.classes}


def new_rows(
    run: SavedRun, data: Dataset, answered: np.ndarray
) -> tuple[np.ndarray, np.ndarray, str]:
    """The rows to score, those of a sample that have no label, and which images these are."""
    source, name, rows = data.source, data.name.name, np.flatnonzero(answered)
    sample = np.array(source.marks.get(CHECK, []), int)
    remark = f"{name}; this holds for other images only if these were drawn at random."
    if len(sample):
        rows, remark = np.intersect1d(rows, sample), f"the random sample in {name}."
    if len(skipped := np.setdiff1d(sample, rows)):
        remark += (
            f" {len(skipped):,} more have no label. That may bias an accuracy, and a promise "
            "counts them as mistakes."
        )
    if (seen := labeled_images(run.checkpoint)) is None:
        warn("The run's own labelled images are unknown here, so none is left out.")
    elif len(old := rows[seen.among(source, rows)]):
        rows = np.setdiff1d(rows, old)
        remark += f" Left out: {len(old):,} that the run was trained on with their labels."
    if not len(rows):
        raise UserError(
            f"There is no new label in {remark} `fewlabels suggest --random` draws images to check."
        )
    return rows, skipped, remark


def _as_first_scored(
    source: Source,
    files: list[str],
    answers: list[str],
    guesses: list[str],
    classes: list[str],
    reviewed: bool,
) -> list[str]:
    """Whoever looks again only where the run disagrees mends just the slips that count against it.

    So an answer that was scored, and then changed from another class to the run's, stays as it was.
    """
    places = [source.place_of(file) for file in files]
    earlier = json.loads(kept("checked", source.folder) or "{}")
    first = [
        old
        if not reviewed and new == guess and (old := earlier.get(place)) in (*classes, NO_CLASS)
        else new
        for place, new, guess in zip(places, answers, guesses, strict=True)
    ]
    keep("checked", source.folder, json.dumps(earlier | dict(zip(places, first, strict=True))))
    if changed := sum(old != new for old, new in zip(first, answers, strict=True)):
        warn(
            f"{changed:,} checked labels were changed to the run's own after they had been scored. "
            "They still count as mistakes. If you have looked again at the whole sample, without "
            "the run's labels, pass --reviewed."
        )
    return first
