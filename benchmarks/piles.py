"""The default model on real piles, even and uneven, beside scikit-learn on the same features.

python -m benchmarks.piles [commands] [sizes] [no_class] [fit] [int8]

It needs the eight sets of `benchmarks.pile_draws` under $ML_DATA, and writes results/piles/. Every
figure is a mean of five draws.
"""

import collections
import contextlib
import csv
import io
import itertools
import statistics
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.contenders import ALONE, OURS, Predicted, baselines, everyone, labels_alone, ours
from benchmarks.pile_draws import DRAWS, EVEN, GROUPED, UNEVEN, HeldOutPile, pile
from benchmarks.record import RESULTS
from libml import cli
from libml.embeddings.pool import Pool
from libml.embeddings.space import EmbeddingSpace
from libml.utils.cells import as_csv
from libml.utils.files import write_json
from libml.utils.rows import UNLABELED

PILES = RESULTS / "piles"
LABELS = {"tiles": 100, "caltech_2k": 200}
Figures = Iterator[tuple[str, str, dict[str, float]]]  # A case, a model, and one draw's scores.


def commands() -> Figures:
    """`train` and `predict` as a user types them, on a pile with some random labels."""
    for (name, count), size, draw in itertools.product(LABELS.items(), (0, 112), DRAWS):
        held_out = pile(name, draw, image_size=size)
        whole = replace(held_out, rows=np.arange(len(held_out.features)))
        for judged_on, one in ("the rest", whole), ("test images", held_out):
            known = one.at_random(count, draw)
            judged = one.test if one is held_out else np.delete(one.rows, known)
            answers = {OURS: _by_commands(one, known, judged, size)}
            for model, said in (
                answers | dict(baselines(one.pool(known), one.features[judged]))
            ).items():
                yield f"{name}, {size}, {judged_on}", model, said.scores(one.source.labels[judged])


def _by_commands(one: HeldOutPile, known: np.ndarray, judged: np.ndarray, size: int) -> Predicted:
    source, labels = one.source, one.pool(known).labels
    paths, names = [f"{source.folder}/{file}" for file in source.files], [*source.classes, ""]
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        rows = ((paths[row], names[label]) for row, label in zip(one.rows, labels, strict=True))
        Path("pile.csv").write_text(as_csv([("path", "label"), *rows]), encoding="utf-8")
        flags = ["--preset=frozen", f"--image_size={size}", "--noquantize", "--nocross_validate"]
        cli.main(["train", "label_spreading", "--dataset=pile.csv", "--nounlisted", *flags])
        (run,) = Path("experiments").iterdir()
        cli.main(["predict", str(run), *(paths[row] for row in judged), "--output=labels.csv"])
        said = list(csv.DictReader(Path("labels.csv").read_text(encoding="utf-8").splitlines()))
    numbers = {name: number for number, name in enumerate(source.classes)}
    found = [numbers.get(row["label"], UNLABELED) for row in said]
    return Predicted(np.array(found), np.array([float(row["confidence"]) for row in said]))


def sizes() -> Figures:
    """From 4 to 100 labels a class, on each set as it is, and on the even ones cut to 30 to 1."""
    for name, draw in itertools.product(UNEVEN + GROUPED + EVEN, DRAWS):
        natural = pile(name, draw)
        piles = {name: natural} | ({f"{name} 30:1": natural.cut(30, draw)} if name in EVEN else {})
        for (title, one), each in itertools.product(piles.items(), (4, 16, 100)):
            truth, weights = (
                one.source.labels[one.test],
                None if one is natural else one.test_weights(),
            )
            for way, known in [
                ("at random", one.at_random(each * len(one.source.classes), draw)),
                ("by class", one.by_class(each, draw)),
            ]:
                pool, new = one.pool(known), one.features[one.test]
                answers = everyone(pool, new) | {"--noabstain": ours(pool, new, abstain=False)}
                answers[ALONE] = labels_alone(pool, new)
                for model, said in answers.items():
                    yield f"{title}, {way}, {each}", model, said.scores(truth, weights)


def no_class() -> Figures:
    """The share of a set's own test images that get no class, and of the other sets'."""
    for name, draw in itertools.product(UNEVEN + EVEN, DRAWS):
        one, generator = pile(name, draw), np.random.default_rng(draw)
        others = [pile(other, draw) for other in UNEVEN + EVEN if other != name]
        foreign = [other.features[generator.permutation(other.test)[:200]] for other in others]
        known, count = (
            one.at_random(LABELS.get(name, 4 * len(one.source.classes)), draw),
            len(one.test),
        )
        answers = everyone(one.pool(known), new := np.vstack([one.features[one.test], *foreign]))
        for model, (labels, confidence) in answers.items():
            # A baseline refuses its least sure images, as many of the set's own as is allowed.
            least = np.quantile(confidence[:count], 0.02)
            refused = labels == UNLABELED if model == OURS else confidence < least
            own, other = 100 * refused[:count].mean(), 100 * refused[count:].mean()
            yield name, model, {"own": own, "others": other}
        donor = others[draw - 1]  # Each of the others gives the junk of one draw.
        junk = donor.features[generator.permutation(donor.rows)[: len(one.rows) // 9]]
        for marks in 0, 5:
            said = ours(
                _with_junk(one, known, junk, marks), np.vstack([new[:count], foreign[draw - 1]])
            )
            own, other = (
                100 * np.mean(part == UNLABELED) for part in np.split(said.labels, [count])
            )
            yield f"{name}, {marks} marks", OURS, {"own": own, "others": other}


def _with_junk(one: HeldOutPile, known: np.ndarray, junk: np.ndarray, marks: int) -> Pool:
    clean, features = one.pool(known), np.vstack([junk, one.features[one.rows]])
    rows, labels = np.arange(len(features)), np.append([UNLABELED] * len(junk), clean.labels)
    space = EmbeddingSpace(lambda: features, rows, one.space.layer_groups)
    return Pool(rows, labels, rows < marks, clean.classes, space)


def fit() -> Figures:
    """Sets whose pictures are not square, and wide frames that have their subject at an edge."""
    with tempfile.TemporaryDirectory() as scratch:
        sizes = dict.fromkeys((*UNEVEN, "flowers_2k"), 112)
        sizes |= {_frames(Path(scratch, f"frames_{side}"), side): 168 for side in (64, 112)}
        for way, name, draw in itertools.product(("crop", "pad", "stretch"), sizes, DRAWS):
            one = pile(name, draw, fit=way, image_size=sizes[name])
            known = one.at_random(LABELS[name], draw) if name in LABELS else one.by_class(4, draw)
            said = ours(one.pool(known), one.features[one.test])
            yield Path(name).name, way, said.scores(one.source.labels[one.test])


def _frames(folder: Path, side: int) -> str:
    """400 flowers of that side, each in a corner of a plain 16:9 frame that is 168 pixels high."""
    flowers, generator = pile("flowers_2k", 1).source, np.random.default_rng(0)
    for row in generator.permutation(len(flowers.train_labels))[:400]:
        frame = Image.new("RGB", (299, 168), "grey")
        left, top = generator.integers(0, 2, 2) * [299 - side, 168 - side]
        frame.paste(Image.fromarray(flowers.image(row)).resize((side, side)), (left, top))
        (place := folder / flowers.classes[flowers.labels[row]]).mkdir(parents=True, exist_ok=True)
        frame.save(place / f"{row}.png")
    return str(folder)


def int8() -> Figures:
    """The same draws on features from exact and from 8-bit weights, and an export of the latter."""
    for name, draw in itertools.product(UNEVEN + EVEN, DRAWS):
        exact, rounded = (pile(name, draw, quantize=quantize) for quantize in (False, True))
        truth, (exact_test, rounded_test) = (
            exact.source.labels[exact.test],
            (one.features[one.test] for one in (exact, rounded)),
        )
        for each in 4, 16:
            case, known = f"{name}, {each}", exact.at_random(each * len(exact.source.classes), draw)
            yield case, "float32", ours(exact.pool(known), exact_test).scores(truth)
            both = ours(rounded.pool(known), np.vstack([rounded_test, exact_test]))
            run, export = (
                Predicted(*half) for half in zip(*(np.split(a, 2) for a in both), strict=True)
            )
            changed = (run.labels != export.labels)[(run.labels >= 0) & (export.labels >= 0)]
            yield case, "int8", run.scores(truth)
            yield case, "export", export.scores(truth) | {"changed": 100 * changed.mean()}


def record(figures: Figures, path: Path) -> None:
    """Write the means, by case, model and score."""
    found = collections.defaultdict(list)
    for case, model, scores in figures:
        found[case, model].append(scores)
    means = collections.defaultdict[str, dict[str, dict[str, float]]](dict)
    for (case, model), draws in found.items():
        means[case][model] = {k: round(statistics.fmean(d[k] for d in draws), 2) for k in draws[0]}
    write_json(path, means)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (commands, sizes, no_class, fit, int8)}
    for part in sys.argv[1:] or parts:
        record(parts[part](), PILES / f"{part}.json")
