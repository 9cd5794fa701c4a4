"""What a run makes of labelled images that it was not trained on."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from libml.data.dataset import Dataset
from libml.data.groups import counts_of, group_numbers
from libml.data.importers.labels import whole_number
from libml.data.loading import check_groups, read_data
from libml.data.settings import DataSettings
from libml.data.source import CHECK, NO_CLASS
from libml.inference.saved_run import Predictions, SavedRun
from libml.store.manifest import trained_groups
from libml.store.records import is_run
from libml.store.seen_labels import labeled_images
from libml.utils.console import warn
from libml.utils.errors import UserError
from libml.utils.files import read_json, write_json
from libml.utils.rows import UNLABELED

_SCORED_FILE = Path("stats/scored_answers.json")


class CheckedSample(NamedTuple):
    """The checked images, and after them those that were drawn and skipped."""

    keys: np.ndarray
    outputs: Predictions
    wrong: np.ndarray  # A skipped one counts as wrong.


@dataclass(frozen=True)
class Checked:
    """A run's outputs for some labelled images."""

    outputs: Predictions
    truth: np.ndarray  # Numbers among `classes`.
    predicted: np.ndarray
    classes: list[str]  # The run's, then "no class" if it occurs, then those that it does not know.
    name: str
    remark: str  # Which images these are.
    digest: str
    sample: CheckedSample
    pile: np.ndarray | None  # The keys of the images that the sample was drawn from, if it was.
    picked: bool  # Whether they are known to be no random sample.
    annotations: list[tuple[int, str]]  # The key and the label of every labelled image of the data.
    names: list[str]  # Of the images.
    groups: np.ndarray  # A number for each image, by which an interval counts them.

    @classmethod
    def of(cls, run: SavedRun, flags: Mapping[str, Any]) -> Checked:
        """A table's random sample if it has one, or else all labels that are new to the run."""
        data, settings = labelled_data(run, flags)
        rows, skipped, remark = new_rows(run, data, np.array(list(map(bool, data.answers()))))
        drawn = bool(data.source.marks.get(CHECK))
        return cls._of_rows(run, data, settings, rows, skipped, remark, drawn)

    @classmethod
    def held_out(cls, run: SavedRun, data: Dataset, settings: DataSettings) -> Checked | None:
        """The test images of the run's own data, or else the validation images, if it has any."""
        for part in filter(data.parts().__contains__, ("test", "validation")):
            rows = data.parts()[part].rows + len(data.source.train_labels) * (part == "test")
            remark = f"the {part} set. {data.caveat(part)}".strip()
            return cls._of_rows(run, data, settings, rows, rows[:0], remark, False)
        return None

    @classmethod
    def _of_rows(
        cls,
        run: SavedRun,
        data: Dataset,
        settings: DataSettings,
        rows: np.ndarray,
        skipped: np.ndarray,
        remark: str,
        drawn: bool,
    ) -> Checked:
        source, names = data.source, _answers(run, data)
        outputs = run.of_rows(source, every := np.append(rows, skipped), settings.cache_dir)
        own_outputs = Predictions(*(one[: len(rows)] for one in outputs))
        answers, known = [names[row] for row in rows], list(run.classes)
        if drawn:
            guesses = np.array([*known, NO_CLASS], object)[own_outputs.predicted(-1)].tolist()
            images = [f"{key:016x}" for key in source.keys[rows].tolist()]
            answers = _as_first_scored(run, images, answers, guesses, settings.reviewed)
        if run.checkpoint.detector and (NO_CLASS in answers or own_outputs.no_class.any()):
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
            sample=CheckedSample(source.keys[every], outputs, wrong),
            pile=source.keys if drawn else None,
            picked=data.picked and not drawn,
            annotations=[pair for pair in zip(source.keys.tolist(), names, strict=True) if pair[1]],
            names=[source.name_of(row) for row in rows.tolist()],
            groups=rows if drawn else group_numbers(source)[rows],
        )


def labelled_data(run: SavedRun, flags: Mapping[str, Any]) -> tuple[Dataset, DataSettings]:
    """The flags' `dataset`, with its images as the run takes them."""
    own: dict[str, Any] = {"cache_dir": run.cache_dir, "no_class": run.no_class, "tags": run.tags}
    if not (typed := {"group_column", "group_pattern"} & flags.keys()):
        own |= run.grouping
    settings = DataSettings.of({**own, "unlisted": False, **flags})
    data = read_data(settings, run.sizing._replace(shape=run.shape), labels_needed=False)
    if typed:
        check_groups(settings, data)
    for text in data.source.warnings:
        warn(text)
    return data, settings


def _answers(run: SavedRun, data: Dataset) -> list[str]:
    """Each row's label, by the run's name for it if that is only written otherwise."""
    spelt = {whole_number(name): name for name in run.classes} | {n: n for n in run.classes}
    return [spelt.get(name, name) for name in data.answers()]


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
    if source.groups:
        counts = counts_of(source, rows, trained_groups(run.checkpoint.run))
        remark += "" if len(sample) else f" Its interval counts {counts.groups:,} groups."
        remark += f" {counts.caveat('checked')}".rstrip()
    return rows, skipped, remark


def _as_first_scored(
    run: SavedRun, images: list[str], answers: list[str], guesses: list[str], reviewed: bool
) -> list[str]:
    """Whoever looks again only where the run disagrees mends just the slips that count against it.

    So an answer that was scored, and then changed from another class to the run's, stays as it was.
    The run's folder keeps the scored answers, by the hashes of their images.
    """
    path, classes = run.checkpoint.run / _SCORED_FILE, (*run.classes, NO_CLASS)
    earlier = read_json(path) if path.exists() else {}
    first = [
        earlier[image] if not reviewed and new == guess and earlier.get(image) in classes else new
        for image, new, guess in zip(images, answers, guesses, strict=True)
    ]
    if is_run(run.checkpoint.run):
        with contextlib.suppress(UserError):
            write_json(path, earlier | dict(zip(images, first, strict=True)))
    if changed := sum(old != new for old, new in zip(first, answers, strict=True)):
        warn(
            f"{changed:,} checked labels were changed to the run's own after they had been scored. "
            "They still count as mistakes. If you have looked again at the whole sample, without "
            "the run's labels, pass --reviewed."
        )
    return first
