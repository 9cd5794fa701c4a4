"""A model in service: the estimate for images in groups, and the small network.

python -m benchmarks.service [groups] [small]

It needs the sets of `benchmarks.piles` under $ML_DATA, and writes results/labelling/. `small`
times its commands, and so needs a quiet machine.
"""

import contextlib
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.answering import Figures, quietly, record
from benchmarks.folders import PILES, SIZE
from benchmarks.pile_draws import EVEN, GROUPED, UNEVEN, HeldOutPile, pile
from libml import Pile, Predictor
from libml.store.estimates import Estimate
from libml.store.records import one_run
from libml.utils.cells import as_csv
from libml.utils.console import muted

_DRAW, _MOST, _ANSWERS = 1, 2000, 200
_TRACKS = r"--group_pattern=(t\d+)_"  # Of signs_2k.


def held_out(name: str, draw: int = _DRAW) -> HeldOutPile:
    """As `pile` gives it, but the test images of `tiles` are of other tiles."""
    one = pile(name, draw)
    if name != "tiles":
        return one
    tiles = _tiles(one.source.files)
    held = np.isin(tiles, np.random.default_rng(draw).permutation(tiles.max() + 1)[::5])
    return HeldOutPile(one.source, one.features, np.flatnonzero(~held), np.flatnonzero(held))


def _tiles(files: Sequence[str]) -> np.ndarray:
    """In `expN_num_M`, M counts the photos, and one tile has a series of rising exposures N."""
    exposures, numbers = np.array([re.findall(r"\d+", Path(file).stem) for file in files], int).T
    order = np.argsort(numbers)
    starts = np.diff(exposures[order], prepend=exposures.max()) <= 0
    return (np.cumsum(starts) - 1)[np.argsort(order)]


def groups(case: str) -> Figures:
    """The estimate of `train`, beside the accuracy on the test images of its classes."""
    name, labels, *named = case.split(", ")
    one = held_out(name)
    known = one.at_random(_ANSWERS, _DRAW) if labels == str(_ANSWERS) else np.arange(len(one.rows))
    with _table(one, one.rows[known]):
        flags = "--preset=frozen", "--dataset=pile.csv", "--nounlisted", f"--image_size={SIZE}"
        quietly("train", "label_spreading", *flags, *[_TRACKS] * len(named))
        found = Estimate.read(run := one_run(Path("experiments")))
        assert found
        estimate = 100 * found.right / found.images
        at_random = {} if named else {"at random": found.at_random or estimate}
        return {"estimate": estimate, "test": _accuracy(run, one)} | at_random


def small(name: str) -> Figures:
    """A pile of up to 2000 images gets 200 answers. Its run is distilled, and both are exported."""
    one = held_out(name)
    rows = np.sort(np.random.default_rng(_DRAW).permutation(one.rows)[:_MOST])
    one, found = HeldOutPile(one.source, one.features, rows, one.test), {"images": float(len(rows))}
    truth = dict(zip(_paths(one, rows), _names(one, rows), strict=True))
    with _table(one, rows[:0]):
        opened = Pile("pile.csv", image_size=SIZE, unlisted=False)
        for _ in range(_ANSWERS // 10):
            opened.answer({path: truth[path] for path in opened.ask(10)})
        teacher, start = opened.train(), time.monotonic()
        quietly("distill", teacher)
        found["minutes"] = (time.monotonic() - start) / 60
        student = one_run(teacher.parent)
        for title, run, flags in [
            *(("teacher", teacher, []), ("student", student, [])),
            ("8-bit", student, ["--quantize"]),
        ]:
            quietly("export", run, "--output=model.onnx", *flags)
            found |= {f"{title} {key}": value for key, value in _exported(run, one).items()}
        other = pile("merced" if name == "flowers_2k" else "flowers_2k", _DRAW)
        for title, run in ("teacher", teacher), ("student", student):
            junk = Predictor(run).predict(_paths(other, other.test[::2]))
            found[f"{title} junk"] = 100 * np.mean(junk == "no class")
    return found


def _exported(run: Path, one: HeldOutPile) -> Figures:
    """From the test pictures as they are, one at a time."""
    import onnxruntime
    from PIL import Image

    session, seconds, labels = onnxruntime.InferenceSession("model.onnx"), [], []
    predictor, paths = Predictor(run), _paths(one, one.test)
    mode = "L" if one.source.train_images.shape[-1] == 1 else "RGB"
    for path in paths:
        pixels = np.atleast_3d(np.asarray(Image.open(path).convert(mode)))[None]
        start = time.perf_counter()
        labels.append(session.run(None, {"images": pixels})[0].argmax())
        seconds.append(time.perf_counter() - start)
    answers, truth = np.array([*predictor.classes, "no class"])[labels], _names(one, one.test)
    return {
        "accuracy": 100 * np.mean((answers == truth)[np.isin(truth, predictor.classes)]),
        "agreement": 100 * np.mean(answers == predictor.predict(paths)),
        "ms": 1000 * statistics.median(seconds),
        "MB": Path("model.onnx").stat().st_size / 1e6,
    }


@contextlib.contextmanager
def _table(one: HeldOutPile, labelled: np.ndarray) -> Iterator[None]:
    """In a new working directory, pile.csv lists the pile, with the labels of those rows."""
    labels = np.where(np.isin(one.rows, labelled), _names(one, one.rows), "")
    rows = ("path", "label"), *zip(_paths(one, one.rows), labels, strict=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), muted():
        Path("pile.csv").write_text(as_csv(rows), encoding="utf-8")
        yield


def _accuracy(run: Path, one: HeldOutPile) -> float:
    predictor, truth = Predictor(run), _names(one, one.test)
    right = predictor.predict(_paths(one, one.test)) == truth
    return 100 * float(right[np.isin(truth, predictor.classes)].mean())


def _paths(one: HeldOutPile, rows: np.ndarray) -> list[str]:
    return [one.source.place_of(one.source.files[row]) for row in rows]


def _names(one: HeldOutPile, rows: np.ndarray) -> np.ndarray:
    return np.array(one.source.all_classes)[one.source.labels[rows]]


if __name__ == "__main__":
    cases = [f"{name}, {n}" for name in GROUPED + UNEVEN + EVEN for n in (_ANSWERS, "all")]
    cases += [f"signs_2k, {n}, named" for n in (_ANSWERS, "all")]
    for part, names in (groups, cases), (small, [*PILES, "signs_2k"]):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            record(part, names)
