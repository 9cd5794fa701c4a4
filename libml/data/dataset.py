"""A decoded data set, divided into labelled, unlabelled and validation images."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from libml.backend.draws import stream_key
from libml.data.groups import GroupCounts, counts_of, dealt, group_numbers, validation_groups
from libml.data.label_list import listed_rows
from libml.data.names import DatasetName
from libml.data.source import CHECK, NO_CLASS, DecodedData, Importer
from libml.data.splits import labeled_split, unlabeled_order
from libml.data.tags import ImageTags
from libml.utils.console import note
from libml.utils.errors import UserError
from libml.utils.files import digest
from libml.utils.rows import UNLABELED


class Part(NamedTuple):
    """Some rows of an array of images and of their labels."""

    images: np.ndarray
    labels: np.ndarray
    rows: np.ndarray


@dataclass(frozen=True)
class Dataset:
    """`labeled`, `unlabeled` and `valid` are positions among the source's training images.

    As in the original, the unlabelled pool includes the labelled images. Validation images are in
    neither, and nor are those marked as of no class. A random sample for checking stays in the
    pool, or a run would treat it otherwise than the pile that it stands for.
    """

    name: DatasetName
    source: DecodedData
    labeled: np.ndarray
    unlabeled: np.ndarray
    valid: np.ndarray
    no_class: int = UNLABELED  # The label of held-out images of no class, if there are any.
    picked: bool = False  # As the reader says.

    @classmethod
    def split(
        cls, name: DatasetName, source: DecodedData, importer: Importer, label_list: str = ""
    ) -> "Dataset":
        """Divide the source as the name asks. A `label_list` chooses in place of the seed."""
        labels = source.train_labels[: len(source.train_labels) - source.own_valid]
        known = np.flatnonzero(labels != UNLABELED)
        for count, what in (name.labels or 0, "labels"), (name.valid, "validation images"):
            if count > len(known):
                raise UserError(
                    f"{name} asks for {count:,} {what}, but {name.name} has only {len(known):,} "
                    "labelled training images."
                )
        apart = np.empty(0, int)  # The groups of the validation images, with all their others.
        if source.groups and name.valid:
            apart = validation_groups(labels, group_numbers(source)[: len(labels)], name.valid)
            held_out, labels = np.intersect1d(apart, known), labels.copy()
            labels[apart] = UNLABELED
        else:
            held_out = np.fromiter(itertools.islice(unlabeled_order(labels), name.valid), np.int64)
        if label_list:
            labeled = listed_rows(Path(label_list).expanduser(), source.files, labels)
            if name.labels not in (None, len(labeled)):
                listed = f"{label_list} lists {len(labeled):,}"
                raise UserError(f"{name} asks for {name.labels:,} labels, and {listed}.")
        elif name.seed is None or name.labels is None:
            labeled = np.setdiff1d(known, held_out)
        else:
            labeled = _labeled(labels, name.seed, name.labels, importer)
        missing = np.setdiff1d(np.arange(len(source.classes)), labels[labeled])
        if len(missing) and not (source.texts or source.tagged):
            wanted = "fewer validation images" if name.labels is None else "more labels"
            raise UserError(
                f"{label_list or name} leaves {len(missing)} of {len(source.classes)} classes with "
                f"no label, such as {source.classes[missing[0]]!r}. "
                + ("List an image of each." if label_list else f"Ask for {wanted}.")
            )
        left_out = np.concatenate([held_out, apart, source.marks.get(NO_CLASS, [])])
        unlabeled = np.setdiff1d(np.arange(len(labels)), left_out)
        if not len(unlabeled) and importer.labels_needed:
            raise UserError(f"{name} holds out every training image. Ask for fewer to validate.")
        own = np.arange(len(labels), len(source.train_labels))
        valid = np.append(np.setdiff1d(held_out, labeled), own)
        if importer.pools_checks:
            unlabeled = np.union1d(unlabeled, source.marks.get(CHECK, [])).astype(int)
        held = bool(importer.no_class) and NO_CLASS in source.untrained_classes
        no_class = source.all_classes.index(NO_CLASS) if held else UNLABELED
        return cls(name, source, labeled, unlabeled, valid, no_class, importer.picked)

    @property
    def shape(self) -> tuple[int, ...]:
        """A stored example's: (height, width, channels) of an image, or (features,)."""
        return self.source.train_images.shape[1:]

    @property
    def never_labeled(self) -> np.ndarray:
        """The pool without the labelled images."""
        return np.setdiff1d(self.unlabeled, self.labeled)

    @property
    def marked(self) -> np.ndarray:
        """The training images that are marked as of no class."""
        return np.array(self.source.marks.get(NO_CLASS, []), int)

    def answers(self) -> list[str]:
        """Each row's label by name, as far as the split shows it, or else "". Test rows follow."""
        names = [*self.source.all_classes, NO_CLASS, ""]
        return [names[label] for label in self._shown_labels()]

    def tag_answers(self) -> list[ImageTags | None]:
        """The same for data with tags."""
        source, shown = self.source, self._shown_labels() != UNLABELED
        found: list[ImageTags | None] = [None] * len(shown)
        for row in np.flatnonzero(shown).tolist():
            marks, whole = source.tags[row].tolist(), bool(source.whole_tags[row])
            found[row] = ImageTags.of_row(source.classes, marks, whole).if_known()
        return found

    def _shown_labels(self) -> np.ndarray:
        source = self.source
        shown = np.full(len(source.train_labels), UNLABELED)
        known = np.append(self.labeled, self.valid).astype(int)
        shown[known], shown[self.marked] = source.train_labels[known], len(source.all_classes)
        return np.append(shown, source.test_labels).astype(int)

    def tags_of(self, part: str) -> tuple[np.ndarray, np.ndarray]:
        """A part's rows, which count on through the test images, and their tags."""
        first = len(self.source.train_labels) * (part == "test")
        return (rows := first + self.parts()[part].rows), self.source.tags[rows]

    def parts(self) -> dict[str, Part]:
        """The labelled, validation and test images, as far as there are any."""
        source = self.source
        parts = {
            "labelled": Part(source.train_images, source.train_labels, self.labeled),
            "validation": Part(source.train_images, source.train_labels, self.valid),
            "test": Part(
                source.test_images, source.test_labels, np.arange(len(source.test_labels))
            ),
        }
        return {name: part for name, part in parts.items() if len(part.rows)}

    def in_order(self, rows: np.ndarray) -> np.ndarray:
        """The rows in the order that training samples from.

        With labels as given that is by their pixels, so neither names nor format change a result.
        """
        if self.name.labels is not None:
            return rows
        return rows[np.lexsort([self.source.train_labels[rows], self.source.keys[rows]])]

    def hiding(self, rows: np.ndarray) -> "Dataset":
        """With those images unlabelled. They join the pool, if they were not in it."""
        labeled, unlabeled = np.setdiff1d(self.labeled, rows), np.union1d(self.unlabeled, rows)
        return replace(self, labeled=labeled, unlabeled=unlabeled)

    def embedded(self, rows: np.ndarray, embeddings: np.ndarray, known: np.ndarray) -> "Dataset":
        """A pool of only those rows, as their embeddings. The rows in `known` keep their labels."""
        labels = np.where(np.isin(rows, known), self.source.labels[rows], UNLABELED)
        every, marked = np.arange(len(rows)), np.isin(rows, self.marked)
        own = {"keys": self.source.keys[rows], "marks": {NO_CLASS: every[marked].tolist()}}
        own["groups"] = [self.source.groups[row] for row in rows] if self.source.groups else []
        source = replace(self.source, train_images=embeddings, train_labels=labels, **own)
        return Dataset(self.name, source, every[labels != UNLABELED], every[~marked], every[:0])

    def folds(self, count: int, groups: np.ndarray | None = None) -> list[np.ndarray]:
        """The labelled images, dealt out by class. Their own groups, or those, stay together."""
        rows = self.source.by_pixels(self.labeled)
        groups = group_numbers(self.source) if groups is None else groups
        return dealt(rows, self.source.train_labels[rows], groups[rows], count)

    def trained_groups(self) -> set[str]:
        """The names of those that have a labelled or an unlabelled training image."""
        rows = np.union1d(self.labeled, self.unlabeled).tolist() if self.source.groups else ()
        return {self.source.groups[row] for row in rows}

    def held_out_groups(self) -> dict[str, GroupCounts]:
        """Of the validation and the test images, if there are groups."""
        first = {"validation": 0, "test": len(self.source.train_labels)}
        return {
            part: counts_of(self.source, first[part] + rows, self.trained_groups())
            for part, (_, _, rows) in self.parts().items()
            if self.source.groups and part in first
        }

    def caveat(self, part: str) -> str:
        """What must go with an accuracy on that part, if it shares groups with training."""
        counts = self.held_out_groups().get(part)
        return counts.caveat(part) if counts else ""

    def remark_on(self, part: str) -> str:
        """Which images a figure for that part is of, with any caveat."""
        return f"{len(self.parts()[part].rows):,} {part} images. {self.caveat(part)}".rstrip()

    def split_hash(self) -> str:
        """Tells this division of the source from others."""
        marked = [self.marked.tolist()] if len(self.marked) else []
        pooled = [CHECK] * bool(np.isin(self.valid, self.unlabeled).any())
        groups = [{"groups": group_numbers(self.source).tolist()}] if self.source.groups else []
        return digest([self.labeled.tolist(), self.valid.tolist(), *marked, *pooled, *groups])

    def describe(self, semi_supervised: bool) -> str:
        """The sizes of the parts, in a line."""
        *sides, channels = self.shape
        kind = "grey" if channels == 1 else "colour"
        form = f"{sides[0]}x{sides[1]} {kind}" if sides else f"{channels:,} features"
        counts = {
            "labelled": len(self.labeled),
            "unlabelled": len(np.setdiff1d(self.never_labeled, self.valid)) * semi_supervised,
            "of no class": len(self.marked),
            "validation": len(self.valid),
            "test": len(self.source.test_labels),
        }
        sizes = ", ".join(f"{n:,} {part}" for part, n in counts.items() if n) or "no labels"
        text = (
            f"{self.name}: {sizes}; "
            f"{form}, {len(self.source.classes)} {'tags' if self.source.tagged else 'classes'}."
        )
        if groups := self.source.groups:
            alone = f", and {count:,} are in none" if (count := groups.count("")) else ""
            text += (
                f" The images are in {len(set(groups) - {''}):,} groups, by "
                f"{self.source.group_name}{alone}."
            )
        elif overlap := self.name.valid + self.source.own_valid - len(self.valid):
            text += f" Validation leaves out {overlap:,} that the split labels."
        return f"{text} {self.source.remark}".strip()

    def corrupted(self, share: float, seed: int) -> "Dataset":
        """With that share of the labelled images given a uniformly drawn class, maybe their own."""
        generator = np.random.RandomState(stream_key(seed, "corrupt") % 2**32)
        chosen = generator.permutation(self.in_order(self.labeled))[
            : round(share * len(self.labeled))
        ]
        labels = self.source.train_labels.copy()
        labels[chosen] = generator.randint(len(self.source.classes), size=len(chosen))
        wrong = (labels != self.source.train_labels).sum()
        remark = f"{self.source.remark} {wrong:,} labels are made wrong.".strip()
        return replace(self, source=replace(self.source, train_labels=labels, remark=remark))


def _labeled(labels: np.ndarray, seed: int, size: int, importer: Importer) -> np.ndarray:
    stored = importer.stored_split(seed, size)
    if stored is None:
        return labeled_split(labels, seed, size)
    if len(np.unique(stored)) != size or not ((stored >= 0) & (stored < len(labels))).all():
        raise UserError(f"The stored split {seed} of {importer.name} is not {size} of its images.")
    if (labels[stored] == UNLABELED).any():  # The original's stl10 splits of 5000 labels do.
        note(f"The stored split {seed} holds images that have no label, so it is drawn again.")
        return labeled_split(labels, seed, size)
    return np.sort(stored)
