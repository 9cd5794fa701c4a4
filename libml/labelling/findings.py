"""`fewlabels inspect`: likely wrong labels, near-duplicates, and images that belong to no class."""

import collections
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from libml.data.dataset import Dataset
from libml.data.source import CHECK
from libml.embeddings.classifier import fit_classes
from libml.embeddings.layer_groups import general
from libml.embeddings.pool import Pool
from libml.embeddings.space import NEIGHBORS
from libml.embeddings.spreading import LEAST_REACH
from libml.embeddings.wrong_labels import LIKELY, WORTH_A_LOOK, chances_of_wrong
from libml.labelling.duplicates import near_duplicates
from libml.labelling.opening import open_pile, pool_of, sample
from libml.utils.cells import as_csv
from libml.utils.console import headed
from libml.utils.outputs import Output
from libml.utils.paths import relative, without_place
from libml.utils.rows import UNLABELED

KINDS = "wrong_label", "doubtful_label", "duplicate", "outlier"
WRONG_LABEL, DOUBTFUL_LABEL, DUPLICATE, OUTLIER = KINDS
_CONSIDERED = 10_000
_LONELY = 0.5  # How much higher an outlier's score is than its neighbours'.


class Finding(NamedTuple):
    """A label's score is the chance that it is wrong. Other kinds have bands, by their harm."""

    row: int
    kind: str
    score: float
    detail: str
    twin: int | None = None


def inspect(flags: Mapping[str, Any], output: Output) -> None:
    """Write the table."""
    data = open_pile(flags)
    found, source = findings(data, flags), data.source
    folder = output.path.absolute().parent.resolve()

    def path(row: int) -> str:
        name = source.name_of(row)
        return relative(Path(source.folder, name), folder) if source.files else name

    rows = [(path(one.row), one.kind, f"{one.score:.3f}", one.detail) for one in found]
    output.write(as_csv([("path", "finding", "score", "detail"), *rows]) + "\n")
    counts = collections.Counter(one.kind for one in found)
    headed("Findings", f"{output.path}: {', '.join(f'{counts[kind]:,} {kind}' for kind in KINDS)}")


def findings(data: Dataset, flags: Mapping[str, Any]) -> list[Finding]:
    """The worst first. A random sample's labels are neither judged nor used.

    Whoever mended only those that a model disputes would make it look better than it is.
    """
    source = data.source
    rows, parts = np.arange(len(source.keys)), np.full(len(source.keys), "test", object)
    parts[: len(source.train_labels)], parts[data.valid] = "training", "validation"
    known = np.union1d(data.labeled, np.flatnonzero(parts != "training"))
    known = np.setdiff1d(known, sampled := source.marks.get(CHECK, []))
    pool = pool_of(data, rows, known, flags)
    rest = np.setdiff1d(rows, known)
    if len(rest) > _CONSIDERED:
        found = [*_duplicates(data, pool, parts), *_outliers(data, pool)]
        del pool
        pool = pool_of(data, np.append(known, sample(data, rest, _CONSIDERED)), known, flags)
        found += _wrong_labels(data, pool)
    else:
        found = [
            *_wrong_labels(data, pool),
            *_duplicates(data, pool, parts),
            *_outliers(data, pool),
        ]
    passed_over = set(sampled)
    found = [one for one in found if one.row not in passed_over]
    return sorted(found, key=lambda one: (-one.score, one.row))


def _wrong_labels(data: Dataset, pool: Pool) -> Iterator[Finding]:
    """Each label is judged by all the others. The only label of a class cannot be."""
    if not pool.can_guess():
        return
    names, known = data.source.all_classes, pool.labels != UNLABELED
    labels, guesses = (
        pool.labels[known],
        fit_classes(pool.space, pool.labels, pool.classes).left_out(),
    )
    chances = chances_of_wrong(guesses, labels)
    for row, label, guess, chance in zip(pool.index[known], labels, guesses, chances, strict=True):
        if chance >= WORTH_A_LOOK and (best := guess.argmax()) != label:
            detail = (
                f"labelled {names[label]}, but similar images say {names[best]}; about "
                f"{min(chance, 0.99):.0%} likely to be wrong"
            )
            yield Finding(row, WRONG_LABEL if chance >= LIKELY else DOUBTFUL_LABEL, chance, detail)


def _duplicates(data: Dataset, pool: Pool, parts: np.ndarray) -> Iterator[Finding]:
    """Each image is named once."""
    source, worst = data.source, dict[int, Finding]()
    passed_over = {*source.blank, *pool.index[pool.marked].tolist()}
    labels = dict(zip(pool.index, pool.labels, strict=True))
    pairs, scores = near_duplicates(map(source.image, pool.index), pool.space)
    for (twin, row), score in zip(
        np.sort(pool.index[pairs]).tolist(), scores.tolist(), strict=True
    ):
        if {row, twin} & passed_over:
            continue
        same = source.keys[row] == source.keys[twin]
        detail, band = (
            f"{'the same as' if same else 'nearly'} {without_place(source.name_of(twin))}",
            0.2,
        )
        if UNLABELED != labels[row] != labels[twin] != UNLABELED:
            detail, band = f"{detail}, which is labelled {source.all_classes[labels[twin]]}", 0.7
        if parts[row] != parts[twin]:
            detail, band = (
                f"{detail}, so it is in both the {parts[twin]} and the {parts[row]} set",
                0.7,
            )
        if row not in worst or band * score > worst[row].score:
            worst[row] = Finding(row, DUPLICATE, band * score, detail, twin)
    yield from worst.values()


def _outliers(data: Dataset, pool: Pool) -> Iterator[Finding]:
    """Junk comes as single odd images, as a group that no label reaches, or beside marked junk."""
    if len(pool.index) <= 2 * NEIGHBORS:
        return
    scores = pool.space.outlier_scores()
    # In a class that is sparse as a whole, an image's neighbours score high too.
    lonely = scores - scores[pool.space.links(general(pool.space.layer_groups)).others].mean(axis=1)
    reach, junk = pool.reach() if pool.can_guess() else np.ones(len(lonely)), pool.junk
    blank = np.isin(pool.index, data.source.blank)
    odd = ((scores >= 1) & (lonely > _LONELY)) | (reach < LEAST_REACH) | blank | junk
    for place in np.flatnonzero(odd & ~pool.marked):
        score, detail = max(
            (0.5 * blank[place], "blank or nearly so"),
            (0.5 * lonely[place] * (scores[place] >= 1), "unlike any other image"),
            (
                0.5 - 0.25 * reach[place] / LEAST_REACH,
                "unlike the labelled images: junk, or a new class",
            ),
            (0.45 * junk[place], "like the images that are marked as of no class"),
        )
        yield Finding(pool.index[place], OUTLIER, score, detail)
