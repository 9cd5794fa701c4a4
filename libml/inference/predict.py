"""`fewlabels predict`: a label for each picture file, with its confidence and source, as CSV."""

import contextlib
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np

from libml.config.settings import Settings
from libml.data.class_folders import Labelled, check_target, copy_into
from libml.data.given import answers_in, picture_files
from libml.data.importers.columns import LABELS_HEADER
from libml.data.pictures import listed
from libml.data.settings import DataSettings
from libml.data.source import MODEL, NO_CLASS, PERSON
from libml.data.tag_rows import TagRows
from libml.data.tags import ImageTags, Label, marks_of, with_further_tags
from libml.embeddings.probabilities import sigmoid, softmax
from libml.inference.calibration import temperature
from libml.inference.checked import Checked
from libml.inference.files import outputs_of_files
from libml.inference.saved_run import Predictions, SavedRun
from libml.inference.selection import promised
from libml.inference.threshold import HELP, Threshold
from libml.store.records import warn_if_unfinished
from libml.store.seen_images import TrainingImages
from libml.utils.cells import as_csv
from libml.utils.console import tell, warn
from libml.utils.errors import UserError
from libml.utils.outputs import Output


class PredictOptions(Settings):
    """The command's own flags."""

    into: Annotated[str, "Also copy the pictures into class folders in this folder."] = ""
    least_certain_first: Annotated[bool, "Sort the rows by confidence."] = False
    probabilities: Annotated[bool, "Add a column for each class."] = False
    checked: Annotated[str, "A random sample with true labels, as --dataset takes it."] = ""
    min_accuracy: Annotated[
        float | None, "Label only what --checked shows to be right in this percentage of cases."
    ] = None
    calibrate: Annotated[bool, "Make the confidence match the accuracy on --checked."] = False
    threshold: Annotated[str, HELP] = ""

    def check(self) -> None:
        """Refuse flags that do not go together."""
        if self.threshold and self.checked:
            raise UserError(
                "--checked measures the run's usual labels, and so takes no --threshold."
            )
        if bool(self.checked) != (self.min_accuracy is not None or self.calibrate):
            raise UserError(
                "--checked=LABELLED goes with --min_accuracy or --calibrate, and they with it."
            )
        if self.min_accuracy is not None and not 1 < self.min_accuracy < 100:
            raise UserError(
                f"--min_accuracy is a percentage below 100, such as 95, not {self.min_accuracy:g}."
            )


def predict(
    run: Path,
    images: Sequence[str],
    output: Output | None,
    options: PredictOptions,
    flags: Mapping[str, Any],
) -> None:
    """Write the rows of all readable pictures, and then fail for the others unless told not to."""
    settings = DataSettings.of(flags)
    reading = settings.reading_flags()
    paths = [path for given in images for path in picture_files(given, reading)]
    if into := options.into and Path(options.into).expanduser():
        check_target(into, images)
    saved = SavedRun(run, flags.get("arch", ""))
    warn_if_unfinished(run)
    threshold = Threshold.parse(options.threshold, saved)
    if saved.tags and options.checked:
        raise UserError(
            "--min_accuracy and --calibrate need one class an image. For tags, the check of "
            "`fewlabels label --tags` makes a promise."
        )
    with contextlib.redirect_stdout(sys.stderr):
        seen, sample = TrainingImages.read(saved.checkpoint), {**flags, "dataset": options.checked}
        checked = Checked.of(saved, sample) if options.checked else None
    done, keys, outputs, unreadable = outputs_of_files(saved, list(dict.fromkeys(paths)))
    by_key = _agreed(seen.annotations(saved.tags) if seen else [])
    if checked and (options.min_accuracy or checked.pile is not None):  # Not a mere test set.
        by_key |= _agreed(checked.annotations)
    reading = reading._replace(tags=saved.tags)
    by_path = {path: one for given in images for path, one in answers_in(given, reading).items()}
    pairs = zip(done, keys.tolist(), strict=True)
    annotations = [by_path.get(path) or by_key.get(key, "") for path, key in pairs]
    if saved.tags:
        rows = _of_tags(saved, done, outputs, annotations)
    else:
        kept, answers = np.ones(len(done), bool), np.array(annotations, object)
        if checked and options.min_accuracy:
            kept = promised(keys, outputs, answers != "", checked, seen, options.min_accuracy)
        if checked and options.calibrate:
            outputs = outputs._replace(logits=outputs.logits / _temperature(checked))
        rows = _of_classes(saved, done, outputs, answers, kept, threshold)
    _write(rows.text(saved.classes * options.probabilities, options.least_certain_first), output)
    if into:
        copy_into(into, rows.copies, saved.cache_dir)
    if unreadable and not settings.skip_unreadable:
        raise UserError(f"{listed(unreadable)}\nThe others are written. See --skip_unreadable.")
    if unreadable:
        warn(listed(unreadable))


class _Rows(NamedTuple):
    labelled: list[Labelled]
    copies: list[Labelled]  # The same, for each folder that a picture belongs in.
    confidence: np.ndarray
    chances: np.ndarray
    further: tuple[list[str], np.ndarray]  # A header, and its cells.

    def text(self, classes: list[str], least_certain_first: bool) -> str:
        """With the probabilities of those classes."""
        rows = [(*LABELS_HEADER, *(f"p({name})" for name in classes), *self.further[0])]
        for i in np.argsort(self.confidence * least_certain_first, kind="stable"):
            (path, label, source), sure = self.labelled[i], f"{self.confidence[i]:.6f}"
            chances = (f"{p:.6f}" for p in self.chances[i, : len(classes)])
            rows.append((path, label, sure, source, *chances, *self.further[1][i]))
        return as_csv(rows) + "\n"


def _of_classes(
    run: SavedRun,
    paths: list[str],
    outputs: Predictions,
    answers: np.ndarray,
    kept: np.ndarray,
    threshold: Threshold | None,
) -> _Rows:
    answered = answers != ""
    numbers, confidence = outputs.predicted(-1), outputs.confidence()
    if threshold:
        numbers, confidence = threshold.labels(outputs)
    labels = np.where(kept, np.array([*run.classes, NO_CLASS], object)[numbers], "")
    if refused := int((labels[~answered] == NO_CLASS).sum()):
        tell(
            f'{refused:,} of {len(paths):,} images get "{NO_CLASS}", as unlike the run\'s classes.'
        )
    labels = np.where(answered, answers, labels)
    sources = np.where(answered, PERSON, np.where(labels == "", "", MODEL)).tolist()
    rows, nothing = list(map(Labelled, paths, labels, sources)), np.empty((len(paths), 0))
    confidence = np.where(answered, 1, confidence)
    return _Rows(rows, rows, confidence, softmax(outputs.logits), ([], nothing))


def _of_tags(
    run: SavedRun, paths: list[str], outputs: Predictions, annotations: list[Label]
) -> _Rows:
    """A person may have given a tag that the run does not know."""
    answers = [one if isinstance(one, ImageTags) else None for one in annotations]
    tags = with_further_tags(run.classes, answers)
    marks = marks_of(answers, tags)
    chances = sigmoid(outputs.logits.astype(float))
    rows = TagRows(tags, np.pad(chances, [(0, 0), (0, len(tags) - len(run.classes))]), marks)
    every = range(len(paths))
    labelled = rows.labelled(paths, every), rows.copies(paths, every)
    return _Rows(*labelled, rows.confidence(), chances, rows.annotations())


def _agreed(annotations: Iterable[tuple[int, Label]]) -> dict[int, Label]:
    """A picture that people have given two labels has none."""
    found = dict[int, Label]()
    for key, label in annotations:
        found[key] = label if found.get(key, label) == label else ""
    return found


def _write(text: str, output: Output | None) -> None:
    if output:
        output.write(text)
    else:
        sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
        sys.stdout.buffer.flush()


def _temperature(checked: Checked) -> float:
    """From the images that the run gives a class, since only those have a confidence."""
    if not (given := ~checked.outputs.no_class).any():
        raise UserError(f'Every checked image gets "{NO_CLASS}", so they calibrate nothing.')
    return temperature(checked.outputs.logits[given], checked.truth[given])
