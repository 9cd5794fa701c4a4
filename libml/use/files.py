"""A run's logits for picture files, with as little decoding and computing as the cache allows."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from libml.core.console import counted, warn
from libml.core.errors import UserError
from libml.data.given import Pictures
from libml.data.pictures import listed
from libml.data.store import pixel_key
from libml.data.survey import blank_warning, is_blank
from libml.run.features import Table, features_folder
from libml.use.predictor import Predictor

_AT_ONCE = 50_000  # Images whose cached features are in memory.


def logits_of_files(
    predictor: Predictor, paths: list[str]
) -> tuple[list[str], np.ndarray, dict[str, str]]:
    """The files that can be read, their logits, and the cause for each of the others."""
    pictures, blank = Pictures(paths, predictor._sizing), dict[str, None]()
    pictures.as_for_a_run(predictor._shape)

    def decoded(numbers: Sequence[int], doing: str) -> Iterator[tuple[int, np.ndarray]]:
        for number, pixels in counted(
            pictures.pixels(predictor._shape, numbers), len(numbers), doing
        ):
            if is_blank(pixels):
                blank[paths[number]] = None
            yield number, pixels

    found = _from_the_cache(predictor, decoded(list(pictures.headers), "decoding"))
    rest = [number for number in pictures.headers if number not in found]
    ahead, behind = itertools.tee(decoded(rest, "predicting"))
    rows = (row for one, _ in predictor._batches(pixels for _, pixels in ahead) for row in one)
    found |= {number: row for row, (number, _) in zip(rows, behind, strict=True)}
    if not (found := dict(sorted(found.items()))):
        raise UserError(listed(pictures.unreadable))
    if blank:
        warn(blank_warning(list(blank), len(found)))
    return [paths[number] for number in found], np.array(list(found.values())), pictures.unreadable


def _from_the_cache(
    predictor: Predictor, images: Iterator[tuple[int, np.ndarray]]
) -> dict[int, np.ndarray]:
    """The logits of those whose features a frozen run has left there."""
    network, found = predictor._settings.network, dict[int, np.ndarray]()
    if not network.frozen:
        return found
    folder = features_folder(network, predictor._shape, predictor._cache_dir())
    while folder.exists() and (
        some := {n: pixel_key(p.tobytes()) for n, p in itertools.islice(images, _AT_ONCE)}
    ):
        (table := Table(np.array(list(some.values()), np.uint64))).read(folder)
        if (known := ~table.missing).any():
            numbers = np.array(list(some))[known].tolist()
            found |= zip(numbers, predictor._head(table.rows[known]), strict=True)
    return found
