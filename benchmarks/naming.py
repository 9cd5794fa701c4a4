"""Class names and tags, with true labels standing in for a user.

python -m benchmarks.naming [alone] [answers] [tags]

It needs the six sets and merced_tags.csv under $ML_DATA, and writes results/labelling/.
"""

import collections
import csv
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import StandardScaler

from benchmarks.answering import Figures, quietly, record
from benchmarks.folders import SIZE, Folder, folder, trials
from benchmarks.pile_draws import EVEN, UNEVEN, loaded
from libml import Pile, Predictor
from libml.utils.console import muted

STOPS = 1, 2, 3, 5, 10, 20, 30, 50, 100, 200
_CHECKS = 300
_UNUSUAL = "BACKGROUND_Google", "Faces_easy"  # Caltech's.
_MOST = {"tiles": 1000, "merced": 1200, "caltech_2k": 2000}  # So that their draws differ too.


def alone(name: str) -> Figures:
    """No answers. The minutes are with a new cache that has only DINOv2's features."""
    with folder(name, 1, most=1200 * (name == "flowers_2k")) as one:
        for path in [path for path, label in one.truth.items() if label in _UNUSUAL]:
            Path(path).unlink()
            del one.truth[path]
        names, timed = sorted(set(one.truth.values())), name in ("flowers_2k", "caltech_2k")
        cache = {"cache_dir": one.place / "cache"} if timed else {}
        one.open("plain", **cache)
        start = time.process_time()
        found = {"pile": one.right(one.open(names=names, **cache)), "images": len(one.truth)}
        found |= {"minutes": (time.process_time() - start) / 60} if timed else {}
        (listed := one.place / "names.txt").write_text("\n".join(names))
        flags = [f"--dataset={one.place / 'photos'}", f"--names={listed}", f"--image_size={SIZE}"]
        flags += [f"--{flag}={value}" for flag, value in cache.items()]
        runs = one.place / "runs"
        quietly("train", "label_spreading", "--preset=frozen", *flags, f"--train_dir={runs}")
        quietly("predict", runs, one.place / "photos", f"--output={one.place / 'all.csv'}")
        rows = list(csv.DictReader((one.place / "all.csv").read_text().splitlines()))
        right = [row["label"] == one.truth[row["path"]] for row in rows]
        return found | {"train": 100 * statistics.fmean(right), "classes": len(names)}


def answers(name: str) -> Figures:
    """Piles with and without names get the same answers. `ask` does not depend on names."""
    found = collections.defaultdict(list)
    name, _, cut = name.partition(" ")
    for draw in range(1, 21 if cut else 6):  # A cut pile is small, and its figures are noisy.
        with folder(name, draw, ratio=30 * bool(cut), most=_MOST.get(name, 0)) as one:
            for key, value in _compared(one, draw).items():
                found[key].append(value)
    return {key: statistics.fmean(values) for key, values in found.items()}


def _compared(one: Folder, draw: int) -> Figures:
    classes, found = sorted(set(one.truth.values())), {}
    called = {
        "plain": dict(zip(classes, classes, strict=True)),
        "names": dict(zip(classes, classes, strict=True)),
        "meaningless": {name: f"class {number}" for number, name in enumerate(classes, 1)},
        "misleading": dict(zip(classes, classes[1:] + classes[:1], strict=True)),
    }
    order = np.random.default_rng(draw).permutation([*one.truth]).tolist()
    each, asked = list({one.truth[path]: path for path in order}.values()), list[list[str]]()
    for kind, own in called.items():
        pile = one.open(kind, names=[] if kind == "plain" else own.values())
        truth = Folder(one.place, {path: own[k] for path, k in one.truth.items()}, one.features)
        truth.answer(pile, each)
        found[f"{kind} each"] = truth.right(pile)
        pile.undo()
        done = 0
        for turn, count in enumerate([1, 1, 1, 2, 5, *[10] * 19]):
            if kind == "plain":
                asked.append(pile.ask(count))
            truth.answer(pile, asked[turn])
            if (done := done + count) in STOPS:
                found[f"{kind} {done}"] = truth.right(pile)
    return found


def tags(name: str) -> Figures:
    """Mean average precision on the images that have no answer, after 100 have one."""
    home, (source, features) = Path(os.environ["ML_DATA"]).resolve(), loaded(name, quantize=None)
    table = home / f"{name}_tags.csv"
    header, *rows = csv.reader(table.read_text().splitlines())
    names, by_path = header[1:], {str(home / path): marks for path, *marks in rows}
    paths = list(map(source.place_of, source.files))
    truth = np.array([by_path[path] for path in paths], int)

    def answer(some: list[str]) -> None:
        pile.answer({path: np.compress(truth[paths.index(path)], names).tolist() for path in some})

    def right() -> float:
        rows = {row["path"]: set(row["label"]) for row in pile.labels()}
        sets = (set(np.compress(marks, names)) for marks in truth)
        return 100 * statistics.fmean(rows[p] == s for p, s in zip(paths, sets, strict=True))

    with tempfile.TemporaryDirectory() as scratch, muted():
        pile = Pile(home / name, scratch, tags=True, names=names, image_size=SIZE)
        asked = list[int]()
        for _ in range(10):
            answer(some := pile.ask(10))
            asked += map(paths.index, some)
        chances = pile.probabilities()
        chances_now = np.array([[chances[path][tag] for tag in names] for path in paths])
        found = {"pile": _precision(truth, chances_now, asked), "all right": right()}
        run = Predictor(pile.train())
        columns = list(map(run.classes.index, names))
        found["train"] = _precision(truth, run.probabilities(paths)[:, columns], asked)
        checks = []
        for _ in trials(pile, _CHECKS):
            answer(pile.check(130))
            checks.append((right(), pile.accuracy().at_least))
        truly, promised = np.transpose(checks)
        found |= {"checked": truly.mean(), "at_least": promised.mean()}
        found["failed"] = 100 * np.mean(promised > truly)
    return found | _scikit_learn(features, truth, asked)


def _precision(truth: np.ndarray, scores: np.ndarray, known: list[int]) -> float:
    return 100 * average_precision_score(*(np.delete(one, known, 0) for one in (truth, scores)))


def _scikit_learn(features: np.ndarray, truth: np.ndarray, asked: list[int]) -> Figures:
    """A logistic regression for each tag: on our images, on random ones, and on its least sure."""
    points = StandardScaler().fit_transform(features)

    def chances(rows: list[int]) -> np.ndarray:
        found = np.tile(truth[rows].mean(axis=0), (len(truth), 1))
        for tag in np.flatnonzero(np.ptp(truth[rows], axis=0)):
            model = LogisticRegression(max_iter=300).fit(points[rows], truth[rows, tag])
            found[:, tag] = model.predict_proba(points)[:, 1]
        return found

    found = collections.defaultdict(list)
    for draw in range(1, 6):
        order = np.random.default_rng(draw).permutation(len(truth))[:100].tolist()
        found["scikit-learn random"].append(_precision(truth, chances(order), order))
        rows = order[:30]
        while len(rows) < 100:
            (doubt := ((now := chances(rows)) * (1 - now)).sum(axis=1))[rows] = -1
            rows += np.argsort(-doubt)[:10].tolist()
        found["scikit-learn unsure"].append(_precision(truth, chances(rows), rows))
    found["scikit-learn asked"].append(_precision(truth, chances(asked), asked))
    return {key: statistics.fmean(values) for key, values in found.items()}


if __name__ == "__main__":
    sets = [*EVEN, *UNEVEN]
    every = {tags: ["merced"], alone: sets, answers: [*sets, *(f"{name} 30:1" for name in EVEN)]}
    for part, names in every.items():
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            record(part, names)
