"""`fewlabels predict`: a label and a confidence for each picture file, as CSV."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from libml.core.cells import as_csv
from libml.core.console import counted, warn
from libml.core.errors import UserError
from libml.core.outputs import Output
from libml.data.given import Pictures, picture_files
from libml.data.pictures import listed
from libml.data.readers.columns import Columns
from libml.data.survey import blank_warning, is_blank
from libml.run.records import warn_if_unfinished
from libml.use.predictor import Predictor, softmax

_HEADER = ("path", "label", "confidence")


@dataclass(frozen=True)
class Options:
    """The command's flags."""

    least_certain_first: bool
    skip_unreadable: bool
    columns: Columns


def predict(run: Path, images: Sequence[str], output: Output | None, options: Options) -> None:
    """Write the rows of all readable pictures, and then fail for the others unless told not to."""
    paths = [path for given in images for path in picture_files(given, options.columns)]
    predictor = Predictor(run)
    warn_if_unfinished(run)
    done, logits, unreadable = logits_of_files(predictor, list(dict.fromkeys(paths)))
    best = zip(logits.argmax(axis=1), softmax(logits).max(axis=1), strict=True)
    rows = [(path, predictor.classes[i], p) for path, (i, p) in zip(done, best, strict=True)]
    if options.least_certain_first:
        rows.sort(key=lambda row: row[2])
    text = as_csv([_HEADER, *((path, label, f"{p:.6f}") for path, label, p in rows)]) + "\n"
    if output:
        output.write(text)
    else:
        sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
        sys.stdout.buffer.flush()
    if unreadable and not options.skip_unreadable:
        raise UserError(f"{listed(unreadable)}\nThe others are written. See --skip_unreadable.")
    if unreadable:
        warn(listed(unreadable))


def logits_of_files(
    predictor: Predictor, paths: list[str]
) -> tuple[list[str], np.ndarray, dict[str, str]]:
    """The files that can be read, their logits, and the cause for each of the others."""
    pictures, done, blank = Pictures(paths, predictor._sizing), list[str](), list[str]()
    pictures.as_for_a_run(predictor._shape)

    def decoded() -> Iterator[np.ndarray]:
        for number, pixels in pictures.pixels(predictor._shape):
            done.append(paths[number])
            blank.extend(done[-1:] * is_blank(pixels))
            yield pixels

    batches = [one for one, _ in predictor._batches(counted(decoded(), len(paths), "predicting"))]
    if not done:
        raise UserError(listed(pictures.unreadable))
    if blank:
        warn(blank_warning(blank, len(done)))
    return done, np.concatenate(batches), pictures.unreadable
