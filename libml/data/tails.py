"""The long-tailed splits of papers on uneven classes: sizes fall geometrically, class by class."""

from dataclasses import replace

import numpy as np

from libml.data.dataset import Dataset
from libml.utils.errors import UserError
from libml.utils.rows import UNLABELED


def tail(most: int, ratio: float, classes: int) -> np.ndarray:
    """Each class's size, from `most` down to `most / ratio`, rounded down."""
    return (most * ratio ** -np.linspace(0, 1, classes) + 1e-9).astype(int)


def long_tailed(data: Dataset, ratio: float, pool_tail: str, pool_most: int) -> Dataset:
    """With fewer labels, and a pool that has none of the labelled images."""
    if ratio < 1:
        raise UserError(f"--long_tail={ratio:g} is largest over smallest, so it is at least 1.")
    labels, names = data.source.train_labels, data.source.classes
    generator = np.random.RandomState(data.name.seed or 0)

    def members(rows: np.ndarray) -> list[np.ndarray]:
        rows = generator.permutation(data.in_order(rows))
        return [rows[labels[rows] == label] for label in range(len(names))]

    def first(groups: list[np.ndarray], sizes: np.ndarray, what: str) -> np.ndarray:
        for name, rows, size in zip(names, groups, sizes, strict=True):
            if size > len(rows):
                raise UserError(
                    f"--long_tail={ratio:g} needs {size:,} {what} images of {name!r}, and there "
                    f"are {len(rows):,}."
                )
        return np.concatenate([rows[:size] for rows, size in zip(groups, sizes, strict=True)])

    groups = members(data.labeled)
    most = min(len(groups[0]), round(len(data.labeled) / len(names)))
    if most < ratio:
        raise UserError(
            f"--long_tail={ratio:g} would leave {names[-1]!r} no label, since the first class has "
            f"only {most:,}. Ask for more labels, or a lower ratio."
        )
    labeled = np.sort(first(groups, tail(most, ratio, len(names)), "labelled"))
    groups = members(others := np.setdiff1d(data.unlabeled, labeled))
    sizes = tail(
        pool_most or min(map(len, groups)), 1 if pool_tail == "flat" else ratio, len(names)
    )
    pool = first(groups, sizes[::-1] if pool_tail == "reversed" else sizes, "unlabelled")
    if not len(pool := np.union1d(pool, others[labels[others] == UNLABELED])):
        raise UserError(
            "--long_tail leaves no unlabelled images. Give --dataset=NAME.SEED@LABELS-0."
        )
    return replace(data, labeled=labeled, unlabeled=pool)
