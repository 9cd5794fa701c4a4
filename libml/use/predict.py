"""`fewlabels predict`: a label for each picture file, with its confidence and source, as CSV."""

import contextlib
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from libml.core.cells import as_csv
from libml.core.console import tell, warn
from libml.core.errors import UserError
from libml.core.outputs import Output
from libml.data.class_folders import Labelled, check_target, copy_into
from libml.data.given import answers_in, picture_files
from libml.data.loading import DataSettings
from libml.data.pictures import listed
from libml.data.readers.columns import LABELS_HEADER
from libml.data.source import MODEL, NO_CLASS, PERSON
from libml.features.probabilities import softmax
from libml.store.records import warn_if_unfinished
from libml.store.saved_run import SavedRun
from libml.store.seen_images import SeenImages
from libml.use.calibration import temperature
from libml.use.checked import Checked
from libml.use.files import outputs_of_files
from libml.use.selection import promised


@dataclass(frozen=True)
class Options:
    """The command's flags."""

    least_certain_first: bool
    probabilities: bool
    checked: str
    min_accuracy: float | None
    calibrate: bool
    into: Path | None

    def __post_init__(self) -> None:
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
    options: Options,
    flags: Mapping[str, Any],
) -> None:
    """Write the rows of all readable pictures, and then fail for the others unless told not to."""
    settings = DataSettings.of(flags)
    reading = settings.reading_flags()
    paths = [path for given in images for path in picture_files(given, reading)]
    if options.into:
        check_target(options.into, images)
    saved = SavedRun(run, flags.get("arch", ""))
    warn_if_unfinished(run)
    with contextlib.redirect_stdout(sys.stderr):
        seen, sample = SeenImages.read(saved.checkpoint), {**flags, "dataset": options.checked}
        checked = Checked.of(saved, sample) if options.checked else None
    done, keys, outputs, unreadable = outputs_of_files(saved, list(dict.fromkeys(paths)))
    by_key = _agreed(seen.said() if seen else [])
    if checked and (options.min_accuracy or checked.pile is not None):  # Not a mere test set.
        by_key |= _agreed(checked.said)
    by_path = {path: one for given in images for path, one in answers_in(given, reading).items()}
    pairs = zip(done, keys.tolist(), strict=True)
    answers = np.array([by_path.get(path) or by_key.get(key, "") for path, key in pairs], object)
    labels = np.array([*saved.classes, NO_CLASS], object)[outputs.predicted(-1)]
    answered = answers != ""
    if checked and options.min_accuracy:
        labels[~promised(keys, outputs, answered, checked, seen, options.min_accuracy)] = ""
    if checked and options.calibrate:
        outputs = outputs._replace(logits=outputs.logits / _temperature(checked))
    if refused := int((labels[~answered] == NO_CLASS).sum()):
        tell(f'{refused:,} of {len(done):,} images get "{NO_CLASS}", as unlike the run\'s classes.')
    labels = np.where(answered, answers, labels)
    sources = np.where(answered, PERSON, np.where(labels == "", "", MODEL)).tolist()
    confidence = np.where(answered, 1, outputs.confidence())
    names = saved.classes * options.probabilities
    chances = softmax(outputs.logits)[:, : len(names)]
    rows = (
        (done[i], labels[i], f"{confidence[i]:.6f}", sources[i], *(f"{p:.6f}" for p in chances[i]))
        for i in np.argsort(confidence * options.least_certain_first, kind="stable")
    )
    _write(as_csv([(*LABELS_HEADER, *(f"p({name})" for name in names)), *rows]) + "\n", output)
    if options.into:
        copy_into(options.into, list(map(Labelled, done, labels, sources)), saved.cache_dir)
    if unreadable and not settings.skip_unreadable:
        raise UserError(f"{listed(unreadable)}\nThe others are written. See --skip_unreadable.")
    if unreadable:
        warn(listed(unreadable))


def _agreed(said: Iterable[tuple[int, str]]) -> dict[int, str]:
    """A picture that people have given two labels has none."""
    found = dict[int, str]()
    for key, label in said:
        found[key] = label * (found.get(key, label) == label)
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
