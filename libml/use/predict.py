"""`fewlabels predict`: a label and a confidence for each picture file, as CSV."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from libml.core.cells import as_csv
from libml.core.console import counted, warn
from libml.core.errors import UserError, explained
from libml.core.files import check_output, replacing
from libml.data.given import picture_files
from libml.data.pictures import is_picture, listed, pixels_in, read_each
from libml.run.records import warn_if_unfinished
from libml.use.predictor import Predictor, softmax

_HEADER = ("path", "label", "confidence")


def predict(
    run: Path,
    images: Sequence[str],
    output: Path | None,
    least_certain_first: bool,
    skip_unreadable: bool,
) -> None:
    """Write the rows of all readable pictures, and then fail for the others unless told not to."""
    paths = list(dict.fromkeys(path for given in images for path in picture_files(given)))
    if output:
        _refuse_to_lose(output)
    predictor, unreadable, done = Predictor(run), dict[str, str](), list[str]()
    warn_if_unfinished(run)

    def decoded() -> Iterator[np.ndarray]:
        for path, pixels in read_each(
            paths, pixels_in(predictor._shape, predictor._fit), unreadable
        ):
            done.append(path)
            yield pixels

    best: list[tuple[int, float]] = []
    for logits, _ in predictor._batches(counted(decoded(), len(paths), "predicting")):
        best += zip(logits.argmax(axis=1), softmax(logits).max(axis=1), strict=True)
    if not done:
        raise UserError(listed(unreadable))
    rows = [(path, predictor.classes[i], p) for path, (i, p) in zip(done, best, strict=True)]
    if least_certain_first:
        rows.sort(key=lambda row: row[2])
    text = as_csv([_HEADER, *((path, label, f"{p:.6f}") for path, label, p in rows)]) + "\n"
    encoded = text.encode(errors="surrogateescape")  # A file's name keeps its own bytes.
    if output:
        with replacing(output) as file:
            file.write(encoded)
    else:
        sys.stdout.buffer.write(encoded)
        sys.stdout.buffer.flush()
    if unreadable and not skip_unreadable:
        raise UserError(f"{listed(unreadable)}\nThe others are written. See --skip_unreadable.")
    if unreadable:
        warn(listed(unreadable))


def _refuse_to_lose(output: Path) -> None:
    check_output(output)
    if output.exists():
        with explained(f"Cannot read {output}"), output.open("rb") as file:
            start = file.read(1024).lower()
        if is_picture(output.name) or (b"label" in start and b"confidence" not in start):
            raise UserError(f"{output} holds a picture or labels of your own. Name another file.")
