"""`fewlabels inspect`: likely wrong labels, near-duplicates, and images that belong to no class."""

import collections
import functools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from libml.core.cells import as_csv
from libml.core.console import headed
from libml.core.outputs import Output
from libml.data.dataset import Dataset
from libml.data.images import conform
from libml.data.source import IGNORE, UNLABELED
from libml.labelling.pile import NEIGHBORS, Pile, open_pile, sample
from libml.run.neighbors import nearest
from libml.run.pool import STRAY

WRONG_LABEL, DUPLICATE, OUTLIER = KINDS = "wrong_label", "duplicate", "outlier"
_FOLDS, _CONSIDERED = 5, 10_000
_ALIKE, _SAME_PIXELS, _SAME_FEATURES = 0.6, 0.95, 0.97  # Cosines.
_LONELY, _LONELIER = 3.5, 1.25  # Robust standard deviations; times as far as its neighbours.


class Finding(NamedTuple):
    """Scores run from 0 to 1, and each kind has its own band, by the harm that it does."""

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
        return os.path.relpath(Path(source.folder, name), folder) if source.files else name

    rows = [(path(one.row), one.kind, f"{one.score:.3f}", one.detail) for one in found]
    output.write(as_csv([("path", "finding", "score", "detail"), *rows]) + "\n")
    counts = collections.Counter(one.kind for one in found)
    headed("Findings", f"{output.path}: {', '.join(f'{counts[kind]:,} {kind}' for kind in KINDS)}")


def findings(data: Dataset, flags: Mapping[str, Any]) -> list[Finding]:
    """The worst first."""
    source = data.source
    rows = np.setdiff1d(np.arange(len(source.keys)), source.marks.get(IGNORE, [])).astype(int)
    parts = np.full(len(source.keys), "test", object)
    parts[: len(source.train_labels)], parts[data.valid] = "training", "validation"
    known = np.union1d(data.labeled, np.flatnonzero(parts != "training"))
    pile = Pile(data, rows, known, flags)
    cosines, others = nearest(pile.points, NEIGHBORS)
    found = [*_duplicates(data, pile, parts, cosines, others), *_outliers(data, pile)]
    if len(rest := np.setdiff1d(rows, known)) > _CONSIDERED:
        del pile
        pile = Pile(data, np.append(known, sample(data, rest, _CONSIDERED)), known, flags)
    return sorted([*found, *_wrong_labels(pile)], key=lambda one: (-one.score, one.row))


def _wrong_labels(pile: Pile) -> Iterator[Finding]:
    """Each label is judged by a spreading of the others."""
    for fold in pile.data.folds(_FOLDS) if pile.can_guess() else ():
        for place, guess in zip(fold, pile.guesses(fold)[fold], strict=True):
            label, best = pile.labels[place], guess.argmax()
            if (margin := guess[best] - guess[label]) > 0:
                detail = (
                    f"labelled {pile.classes[label]} ({guess[label]:.0%} likely), but similar "
                    f"images say {pile.classes[best]} ({guess[best]:.0%})"
                )
                doubt = np.log((guess[best] + 0.01) / (guess[label] + 0.01)) / np.log(101)
                yield Finding(pile.rows[place], WRONG_LABEL, 0.5 + (margin + doubt) / 4, detail)


def _duplicates(
    data: Dataset, pile: Pile, parts: np.ndarray, cosines: np.ndarray, others: np.ndarray
) -> Iterator[Finding]:
    """Neighbours whose pixels agree too, maybe mirrored. Each image is named once."""
    source, worst = data.source, dict[int, Finding]()

    @functools.lru_cache(1 << 16)
    def small(row: int) -> np.ndarray:
        pixels = conform(source.image(row), (24, 24, 1), "stretch")[..., 0].astype(np.float32)
        return (pixels - pixels.mean()) / max(float(np.linalg.norm(pixels - pixels.mean())), 1e-6)

    blank, labels = set(source.blank), dict(zip(pile.rows, pile.labels, strict=True))
    for place, rank in np.argwhere((cosines >= _ALIKE) & (np.arange(cosines.shape[1]) < 3)):
        twin, row = sorted(pile.rows[[place, others[place, rank]]].tolist())
        pixels = max((small(row) * one).sum() for one in (small(twin), small(twin)[:, ::-1]))
        cosine = min(float(cosines[place, rank]), 1)
        if {row, twin} & blank or (
            pixels < _SAME_PIXELS and (cosine < _SAME_FEATURES or pixels < 0.5)
        ):
            continue
        same = source.keys[row] == source.keys[twin]
        detail, band = f"{'the same as' if same else 'nearly'} {source.name_of(twin)}", 0.2
        if UNLABELED != labels[row] != labels[twin] != UNLABELED:
            detail, band = f"{detail}, which is labelled {pile.classes[labels[twin]]}", 0.7
        if parts[row] != parts[twin]:
            detail, band = (
                f"{detail}, so it is in both the {parts[twin]} and the {parts[row]} set",
                0.7,
            )
        if row not in worst or band * cosine > worst[row].score:
            worst[row] = Finding(row, DUPLICATE, band * cosine, detail, twin)
    yield from worst.values()


def _outliers(data: Dataset, pile: Pile) -> Iterator[Finding]:
    """Junk comes as single odd images, or as a group that no label reaches."""
    if len(pile.rows) <= 2 * NEIGHBORS:
        return
    lonely = _loneliness(pile.pool._parts())
    reach = pile.pool.reach(NEIGHBORS) if pile.can_guess() else np.ones(len(lonely))
    blank = np.isin(pile.rows, data.source.blank)
    for place in np.flatnonzero((lonely > _LONELY) | (reach < STRAY) | blank):
        score, detail = max(
            (0.5 * blank[place], "blank or nearly so"),
            (0.5 - 0.25 * _LONELY / max(lonely[place], 1e-3), "unlike any other image"),
            (0.5 - 0.25 * reach[place] / STRAY, "unlike the labelled images: junk, or a new class"),
        )
        yield Finding(pile.rows[place], OUTLIER, score, detail)


def _loneliness(parts: np.ndarray) -> np.ndarray:
    """How unusually far each image is from its neighbours; 0 if those are as far from theirs.

    Main axes would drop just what sets junk apart, so the features are projected at random.
    """
    from sklearn.preprocessing import normalize

    axes = np.random.default_rng(0).standard_normal((parts[0].size, 256), np.float32)
    chunks = np.array_split(parts, len(parts) // _CONSIDERED + 1)
    units = (one / np.linalg.norm(one, axis=2, keepdims=True).clip(1e-12) for one in chunks)
    points = np.concatenate([normalize(one.reshape(len(one), -1) @ axes) for one in units])
    cosines, others = nearest(points, NEIGHBORS)
    distances = 1 - cosines.mean(axis=1)
    excess = distances - np.median(distances)
    alone = distances > _LONELIER * distances[others].mean(axis=1)
    return alone * excess / max(1.4826 * np.median(np.abs(excess)), 1e-6)
