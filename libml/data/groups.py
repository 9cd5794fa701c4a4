"""Images that belong together, as a video's frames or a patient's scans do.

Accuracy within a group says little about the next group, so what measures a model keeps each whole.
"""

import collections
import dataclasses
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from libml.data.source import DecodedData, Importer
from libml.data.splits import unlabeled_order
from libml.utils.errors import explained
from libml.utils.rows import UNLABELED

BY_PATTERN = "--group_pattern"


class GroupCounts(NamedTuple):
    """The groups of some held-out images."""

    name: str  # Of their column.
    groups: int
    shared: int  # Those that have training images too.
    independent: float  # As `independent_count` gives it.

    def caveat(self, part: str) -> str:
        """What must go with the accuracy on that part, if anything."""
        if not self.shared:
            return ""
        some = "all" if self.shared == self.groups else f"{self.shared:,}"
        return (
            f"The {part} images share {some} of their {self.groups:,} groups ({self.name}) with "
            "the training images, so the accuracy on new groups may be much lower."
        )


def with_groups(source: DecodedData, importer: Importer, pattern: str) -> DecodedData:
    """With each image's group, by the pattern or else by its table."""
    if pattern:
        with explained(f"{BY_PATTERN}={pattern} is not a regular expression", re.error):
            search = re.compile(pattern).search
        matches = map(search, _from_their_top(source.files))
        name, groups = BY_PATTERN, [(one and one[min(one.re.groups, 1)]) or "" for one in matches]
    else:
        name, by_file = importer.groups()
        groups = [by_file.get(file, "") for file in source.files] if by_file else []
    return dataclasses.replace(source, groups=groups, group_name=name) if any(groups) else source


def _from_their_top(files: Sequence[str]) -> list[str]:
    """A whole path loses the folders that all such have, so that none of those can match."""
    whole = [os.path.dirname(file) for file in files if file.startswith("/")]  # noqa: PTH120 (fast)
    top = os.path.commonpath(whole).rstrip("/") + "/" if whole else ""
    return [file.removeprefix(top) for file in files]


def group_numbers(source: DecodedData) -> np.ndarray:
    """For each row, the first row of its group. An image with no group is one by itself."""
    first = dict[str, int]()
    named = [first.setdefault(name, row) if name else row for row, name in enumerate(source.groups)]
    return np.array(named, int) if named else np.arange(len(source.keys))


def independent_count(groups: np.ndarray, weights: np.ndarray | None = None) -> float:
    """What images in those groups count for in an interval: the groups, or fewer if unequal.

    This is Kish's effective sample size, with all of a group's images taken to be alike.
    """
    sizes = np.bincount(groups, weights)
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def counts_of(source: DecodedData, rows: np.ndarray, trained: set[str]) -> GroupCounts:
    """Of those rows, beside the names of the groups that a run was `trained` on."""
    numbers = group_numbers(source)[rows]
    shared = trained.intersection(source.groups[row] for row in rows.tolist()) - {""}
    return GroupCounts(
        source.group_name, len(set(numbers)), len(shared), independent_count(numbers)
    )


def validation_groups(labels: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The rows of whole groups with that many labels, or a few more. Each class keeps a group."""
    members, left = collections.defaultdict(list), collections.Counter(labels.tolist())
    for row, group in enumerate(groups.tolist()):
        members[group].append(row)
    held = list[int]()
    for row in unlabeled_order(labels):
        if count <= 0:
            break
        rows = members.pop(int(groups[row]), [])
        own = collections.Counter(label for label in labels[rows].tolist() if label != UNLABELED)
        if all(left[label] > size for label, size in own.items()):
            held.extend(rows)
            left.subtract(own)
            count -= own.total()
    return np.array(held, int)


def dealt(rows: np.ndarray, labels: np.ndarray, groups: np.ndarray, count: int) -> list[np.ndarray]:
    """Folds of whole groups, dealt out by class in the order of the rows.

    A group is in none if its classes are in no other, since nothing could get it right.
    """
    _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    spread = np.bincount(np.unique(np.column_stack([labels, groups]), axis=0)[:, 0])
    order = np.unique(groups[spread[labels] > 1])
    order = order[np.lexsort([first[order], labels[first[order]]])]
    folds = (order[fold::count] for fold in range(min(count, len(order))))
    return [rows[np.isin(groups, fold)] for fold in folds]
