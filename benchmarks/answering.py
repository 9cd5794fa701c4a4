"""`Pile` and `inspect`, with true labels standing in for a user.

python -m benchmarks.answering [labels] [finding] [wrong]

It needs the six sets of `benchmarks.piles` under $ML_DATA, and writes results/labelling/.
"""

import collections
import contextlib
import csv
import io
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks.folders import PILES, SIZE, Folder, folder
from benchmarks.record import RESULTS
from libml.cli import main as command
from libml.data.source import NO_CLASS
from libml.labelling.findings import DOUBTFUL_LABEL, WRONG_LABEL
from libml.utils.cells import as_csv
from libml.utils.files import write_json

Figures = dict[str, float]
FOLDER = RESULTS / "labelling"
_STOPS, _CHECKED = (30, 100, 200), 130


def labels(name: str) -> Figures:
    """The share of a pile that is right, and what `accuracy` says, as means of five draws."""
    found = collections.defaultdict(list)
    for draw in range(1, 6):
        with folder(name, draw) as one:
            pile = one.open()
            for done, stop in zip((0, *_STOPS), _STOPS, strict=False):
                one.ask(pile, stop - done)
                found[f"{stop}"].append(one.right(pile))
                found[f"believed {stop}"].append(
                    100 * statistics.fmean(row["confidence"] for row in pile.labels())
                )
            one.answer(pile, pile.check(_CHECKED))
            found["checked"].append(one.right(pile))
            for key, value in pile.accuracy()._asdict().items():
                found[key].append(value)
            for key, value in _scikit_learn(one, draw).items():
                found[key].append(value)
    return {key: statistics.fmean(values) for key, values in found.items()}


def _scikit_learn(one: Folder, draw: int) -> Figures:
    """On all blocks, with random labels, and with ten at a time of those with the least margin."""
    points, truth = StandardScaler().fit_transform(one.features), np.array([*one.truth.values()])
    points = points @ np.linalg.svd(points, full_matrices=False)[2].T  # The same fit, but faster.
    order, found = np.random.default_rng(draw).permutation(len(truth)), {}

    def fitted(rows: np.ndarray) -> tuple[float, np.ndarray]:
        model = LogisticRegression(max_iter=300).fit(points[rows], truth[rows])
        right = (model.predict(points) == truth) | np.isin(np.arange(len(truth)), rows)
        return 100 * float(right.mean()), np.diff(np.sort(model.predict_proba(points))[:, -2:])[
            :, 0
        ]

    rows = order[:30]
    while len(rows) <= _STOPS[-1]:
        found[f"margin {len(rows)}"], margins = fitted(rows)
        margins[rows] = np.inf
        rows = np.append(rows, np.argsort(margins)[:10])
    kept = {f"margin {stop}": found[f"margin {stop}"] for stop in _STOPS}
    return kept | {f"random {stop}": fitted(order[:stop])[0] for stop in _STOPS}


def finding(name: str) -> Figures:
    """Ten piles of 30 to 1, and three each with junk of one kind and of many."""
    lasts, junk = [], collections.defaultdict(list)
    for draw in range(1, 11):
        with folder(name, draw, ratio=30) as one:
            asked, sizes = one.ask(one.open(), 150), collections.Counter(one.truth.values())
            wanted = [label for label, size in sizes.items() if size >= 10]
            lasts.append(max([*asked, label].index(label) + 1 for label in wanted))
    alike = "flowers_2k" if name != "flowers_2k" else "kather_3k"
    for kind, other in ("alike", alike), ("scattered", "caltech_2k"):
        for draw in 1, 2, 3:
            with folder(name, draw, ratio=30, junk=other) as one:
                junk[f"junk {kind}"].append(one.ask(one.open(), 100).count(NO_CLASS))
    found = {"all found": sum(last <= 150 for last in lasts), "last": statistics.median(lasts)}
    return found | {key: statistics.fmean(values) for key, values in junk.items()}


def wrong(name: str) -> Figures:
    """15 of 150 random labels are changed, five times. Then 250 asked ones are all left right."""
    found = collections.defaultdict[str, list[float]](list)
    for draw in range(1, 6):
        with folder(name, draw) as one:
            generator, classes = np.random.default_rng(draw), sorted(set(one.truth.values()))
            paths = generator.permutation([*one.truth])[:150].tolist()
            given = {path: one.truth[path] for path in paths}
            for path in paths[:15]:
                given[path] = generator.choice([c for c in classes if c != given[path]])
            table = [("path", "label"), *((path, given.get(path, "")) for path in one.truth)]
            (one.place / "given.csv").write_text(as_csv(table))
            likely, doubtful = _inspected(one.place / "given.csv")
            found["listed"].append(len((likely | doubtful).intersection(paths[:15])))
            found["likely"].append(len(likely.intersection(paths[:15])))
            found["accused"].append(len(likely.intersection(paths[15:])) / 1.35)
            found["doubted"].append(len(doubtful.intersection(paths[15:])) / 1.35)
            if draw == 1 or PILES[name]:
                one.ask(one.open(), 250)
                likely, doubtful = _inspected(one.place / "labels/labels.csv")
                found["asked accused"].append(len(likely) / 2.5)
    return {key: statistics.fmean(values) for key, values in found.items()}


def _inspected(table: Path) -> list[set[str]]:
    output = table.with_name("findings.csv")
    quietly("inspect", table, f"--image_size={SIZE}", f"--output={output}")
    rows = list(csv.DictReader(output.read_text().splitlines()))
    return [
        {str((output.parent / row["path"]).resolve()) for row in rows if row["finding"] == kind}
        for kind in (WRONG_LABEL, DOUBTFUL_LABEL)
    ]


def quietly(*arguments: Any) -> None:
    """Run one of the commands in this process."""
    with contextlib.redirect_stdout(io.StringIO()):
        command(list(map(str, arguments)))


def record(part: Callable[[str], Figures], names: list[str]) -> None:
    """Print each column as it comes, and write them all."""
    figures = {}
    for name in names:
        figures[name] = {key: round(float(value), 2) for key, value in part(name).items()}
        print(name, figures[name], flush=True)
    write_json(FOLDER / f"{part.__name__}.json", figures)


if __name__ == "__main__":
    for part in labels, finding, wrong:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            record(part, list(PILES))
