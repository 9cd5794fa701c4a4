"""How often the promises of `Pile` and of `predict --checked` fail, in 1,000 checks a setting.

python -m benchmarks.promises [piles] [predictions]

It needs the sets of `benchmarks.piles` under $ML_DATA, and writes results/labelling/.
"""

import collections
import contextlib
import csv
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.answering import Figures, quietly, record
from benchmarks.folders import PILES, SIZE, Folder, folder, trials
from libml import Pile
from libml.data.source import NO_CLASS
from libml.inference.files import outputs_of_files
from libml.inference.saved_run import SavedRun
from libml.inference.selection import sureness_of
from libml.inference.selective_prediction import Ranked
from libml.store.records import one_run
from libml.store.seen_images import TrainingImages
from libml.utils.cells import as_csv

_TRIALS, _BY_COMMANDS = 1000, 5
_JUNKY: dict[str, Any] = {"ratio": 30, "junk": "caltech_2k"}
# The pile; its answers before the check; and each step after, as images to ask and to check.
_CHECKS: dict[str, tuple[str, dict[str, Any], int, list[tuple[int, int]]]] = {
    **{name: (name, {}, 200, [(0, 130)]) for name in PILES},
    "at will": ("eurosat_5k", {"most": 700}, 30, [(0, 50)] * 6),
    "uneven": ("kather_3k", _JUNKY, 20, [(0, 50)] * 4),
    "again": ("eurosat_5k", _JUNKY, 20, [(0, 80), (20, 0), (0, 80), (20, 80)]),
}
# The pile, its labels, the accuracy that is asked for, and the sizes at which the user looks.
_PREDICTIONS: dict[str, tuple[str, dict[str, Any], int, int, list[int]]] = {
    "readme": ("eurosat_5k", {"most": 700}, 30, 90, [300]),
    "at will": ("eurosat_5k", {}, 30, 95, list(range(100, 601, 25))),
    "uneven": ("tiles", {}, 30, 90, [300]),
    "uneven, more labels": ("tiles", {}, 90, 90, [300]),
    "junk": ("eurosat_5k", _JUNKY, 30, 95, list(range(100, 401, 25))),
}


def piles(setting: str) -> Figures:
    """A trial has failed if `at_least` was too high at any look. Counts are those of its end."""
    name, shape, first, steps = _CHECKS[setting]
    found = collections.defaultdict[str, list[float]](list)
    with folder(name, 1, **shape) as one:
        one.ask(pile := one.open(), first)
        for _ in trials(pile, _TRIALS):
            looks = list(_looks(one, pile, steps))
            found["failed"].append(100 * any(least > right + 1e-9 for right, least in looks))
            found["right"].append(looks[-1][0])
            found["at least"].append(looks[-1][1])
            for key, value in _counted(one, pile).items():
                found[key].append(value)
    means = {key: statistics.fmean(values) for key, values in found.items()}
    covered = [means.pop(key) for key in list(means) if key.startswith("covers ")]
    return means | {"covered": min(covered)}


def _looks(one: Folder, pile: Pile, steps: list[tuple[int, int]]) -> Iterator[tuple[float, float]]:
    for asked, checked in steps:
        one.answer(pile, pile.ask(asked)) if asked else None
        one.answer(pile, pile.check(checked)) if checked else None
        yield one.right(pile), pile.accuracy().at_least


def _counted(one: Folder, pile: Pile) -> Figures:
    """Errors and widths are summed over the classes, in percent of the pile."""
    true, counts = collections.Counter(one.truth.values()), pile.counts()
    plain, scale = collections.Counter(row["label"] for row in pile.labels()), 100 / len(one.truth)
    return {
        "count error": scale * sum(abs(count.estimate - true[k]) for k, count in counts.items()),
        "plain error": scale * sum(abs(plain[k] - true[k]) for k in counts),
        "width": scale * statistics.fmean(high - low for _, low, high in counts.values()),
    } | {f"covers {k}": 100 * (c.low <= true[k] <= c.high) for k, c in counts.items()}


def predictions(setting: str) -> Figures:
    """The user takes the first promise that is made, or else the lower one that is offered."""
    generator, found = np.random.default_rng(0), collections.defaultdict[str, list[float]](list)
    if setting == "boundary":  # The surest are no better, and every promise is false.
        percent, looks = 90, list(range(30, 1001, 10))
        wrong, doubt = np.arange(4000) % 10 == 0, 0.1
        wrong[1] = True
    else:
        name, shape, labels, percent, looks = _PREDICTIONS[setting]
        # `suggest` keeps its answers in the working directory.
        with folder(name, 1, **shape) as one, contextlib.chdir(one.place):
            wrong, doubt = _mistakes(one, labels, percent, looks[-1])
    for _ in range(_TRIALS):
        turns, asked = generator.permutation(len(wrong)), percent
        for look in looks:
            ranked = Ranked(turns < look, wrong & (turns < look), turns >= look, doubt)
            if taken := ranked.promised(percent / 100):
                break
        found["made"].append(100 * bool(taken))
        found["labelled"].append(100 * ranked.open[:taken].sum() / ranked.open.sum())
        if not taken:
            asked, taken = ranked.best(percent / 100) or (percent, 0)
        found["in the end"].append(asked if taken else 0)
        found["labelled in the end"].append(100 * ranked.open[:taken].sum() / ranked.open.sum())
        given = wrong[:taken][ranked.open[:taken]]
        found["failed"].append(100 * (100 * given.sum() > (100 - asked) * len(given)))
    return {key: statistics.fmean(v) for key, v in found.items()} | {
        "right": 100 - 100 * wrong.mean()
    }


def _mistakes(one: Folder, answers: int, percent: int, count: int) -> tuple[np.ndarray, float]:
    """Those of a run on rounds of 30 suggested labels, surest first, and its own doubt.

    Some samples go through the commands of the docs, with a run trained anew for each. Those must
    label just the images that the simulation does.
    """
    place, size, wrong = one.place, f"--image_size={SIZE}", np.empty(0, bool)
    few, check, output = (place / f"{name}.csv" for name in ("few", "check", "labels"))
    given = list[str]()
    while len(given) < answers:
        data = few if given else place / "photos"
        quietly("suggest", data, "--count=30", f"--output={few}", "--overwrite", size)
        given += _answered(one, few, 30)
    for seed in range(_BY_COMMANDS):
        drawing = "--random", f"--count={count}", f"--seed={seed}", "--overwrite"
        quietly("suggest", few, *drawing, f"--output={check}", size)
        sample = _answered(one, check, count)
        training = "--preset=frozen", f"--dataset={check}", f"--train_dir={place}/runs"
        quietly("train", "label_spreading", *training, size)
        promise = f"--checked={check}", f"--min_accuracy={percent}", f"--output={output}"
        quietly("predict", place / "runs", place / "photos", *promise)
        if not seed:
            run = SavedRun(one_run(place / "runs"))
            paths, keys, outputs, _ = outputs_of_files(
                run, [p for p in one.truth if p not in given]
            )
            order = np.lexsort(
                [keys, -sureness_of(keys, outputs, TrainingImages.read(run.checkpoint))]
            )
            doubt = 1 - float(outputs.confidence().mean())
            ranking, labels = np.array(paths)[order], np.array([*run.classes, NO_CLASS])
            wrong = labels[outputs.predicted(-1)][order] != [one.truth[path] for path in ranking]
        checked = np.isin(ranking, sample)
        taken = Ranked(checked, wrong & checked, ~checked, doubt).promised(percent / 100)
        rows = csv.DictReader(output.read_text().splitlines())
        if {r["path"] for r in rows if r["source"] == "model"} != {*ranking[:taken]} - {*sample}:
            sys.exit("`predict` labelled other images than the simulation does.")
    return wrong, doubt


def _answered(one: Folder, table: Path, count: int) -> list[str]:
    """Fill in the first rows, and return their paths."""
    header, *rows = csv.reader(table.read_text().splitlines())
    paths = [str(table.parent / row[0]) for row in rows[:count]]
    for row, path in zip(rows, paths, strict=False):
        row[1] = one.truth[path]
    table.write_text(as_csv([header, *rows]))
    return paths


if __name__ == "__main__":
    for part, settings in (piles, [*_CHECKS]), (predictions, [*_PREDICTIONS, "boundary"]):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            record(part, settings)
