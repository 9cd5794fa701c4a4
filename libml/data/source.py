"""What a reader of one data format provides, and the decoded data that the cache makes of it."""

import abc
import functools
import hashlib
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from libml.data.encoded import Files
from libml.data.store import Store
from libml.data.tags import TAGGED, ImageTags, check_tags, marks_of
from libml.data.window import IntensityWindow
from libml.utils.errors import UserError
from libml.utils.rows import UNLABELED

# The marks of a random sample that measures accuracy, and of training images of no class.
CHECK, NO_CLASS = "check", "no class"
PERSON, MODEL = "person", "model"  # The sources of a label.
MOST_IMAGES, MOST_CLASSES = 20_000_000, 50_000


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """All of a data set but its pixels. Rows are the training images, then the test images."""

    classes: list[str]
    train_labels: np.ndarray
    test_labels: np.ndarray
    own_valid: int = 0  # The last training rows that came as a validation set.
    # Classes that no training image has. Their numbers follow those of `classes`.
    untrained_classes: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # Each row's, if it had one of its own.
    unreadable: dict[str, str] = field(default_factory=dict)  # The files left out, and why.
    advice: str = ""  # On where those may be.
    marks: dict[str, list[int]] = field(default_factory=dict)  # Rows by CHECK and NO_CLASS.
    folder: str = ""  # What `files` are relative to.
    remark: str = ""  # These two are shown at the start of every run.
    warnings: list[str] = field(default_factory=list)
    # With tags, those are the `classes`, every label is 0, and these are the marks of all rows.
    tags: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.int8))
    # For each of those rows, whether a tag that is not among the `classes` is absent.
    whole_tags: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    groups: list[str] = field(default_factory=list)  # Each row's, or "", if any row has one.
    group_name: str = ""  # Their column, or the flag that gave them.

    @property
    def tagged(self) -> bool:
        """Whether its images have tags, in place of one class each."""
        return bool(len(self.tags))

    @property
    def all_classes(self) -> list[str]:
        """The name of every number that a label can have."""
        return self.classes + self.untrained_classes


@dataclass(frozen=True, kw_only=True)
class DecodedData(Manifest):
    """A decoded data set. Its images are indexed like uint8, (images, height, width, bands)."""

    train_images: np.ndarray
    test_images: np.ndarray
    keys: np.ndarray  # A 64-bit hash of each row's pixels.
    digest: str  # Of the pixels, labels and class names, wherever they were read from.
    window: IntensityWindow = field(default_factory=IntensityWindow)  # As given, or as found.
    blank: Sequence[int] = ()  # Rows.
    texts: Sequence[str] = ()  # With --names, what each class looks like.

    def image(self, row: int) -> np.ndarray:
        """Here and below, rows count on through the test images."""
        train = len(self.train_labels)
        return self.train_images[row] if row < train else self.test_images[row - train]

    def keyed(
        self, rows: np.ndarray
    ) -> tuple[np.ndarray, Callable[[np.ndarray], Iterable[np.ndarray]]]:
        """The keys of those rows, and a function from positions among them to their images."""
        return self.keys[rows], lambda places: map(self.image, rows[places])

    @property
    def labels(self) -> np.ndarray:
        """Of all rows."""
        return np.concatenate([self.train_labels, self.test_labels])

    def by_pixels(self, rows: np.ndarray) -> np.ndarray:
        """The rows in an order that is as good as random, and that no name or label changes."""
        return rows[np.argsort(self.keys[rows], kind="stable")]

    def place_of(self, file: str) -> str:
        """The whole path of one of the `files`."""
        return os.path.normpath(os.path.join(self.folder, file))  # noqa: PTH118 (a Path is slow)

    def name_of(self, row: int, test: bool = False) -> str:
        """An image's name for the user. With `test`, rows start at the test images."""
        row, train = row + test * len(self.train_labels), len(self.train_labels)
        if self.files:
            return self.files[row]
        return f"training image {row}" if row < train else f"test image {row - train}"


class Importer(abc.ABC):
    """One data set in one format."""

    name: str
    labels_needed = True  # Otherwise a pile with no labels, or of one class, will do.
    pool_needed = False  # Whether the command is of no use without unlabelled images.
    lenient = False  # Whether subfolders that may be classes are passed over, not asked about.
    marks_needed = True  # Otherwise images of no class may be left out.
    no_class = NO_CLASS  # As the setting.
    tags = False  # Whether its images have tags.
    pools_checks = True  # Whether a random sample is among the unlabelled images too.
    picked = False  # Whether its labels are known to be no random sample, once it has been listed.

    @abc.abstractmethod
    def identity(self) -> Any:
        """JSON that is quick to compute and changes whenever the data does."""

    @abc.abstractmethod
    def read(self, store: Store) -> Manifest:
        """Write the pixels to the store, and return the rest."""

    def to_stream(self, cache_dir: str) -> tuple[Manifest, Files]:
        """In place of `read`: the same with no decoding, and where the pictures are."""
        raise UserError(
            f"--stream takes a folder, a table or a set of tensorflow-datasets, not {self.name}."
        )

    def groups(self) -> tuple[str, dict[str, str]]:
        """The column that names groups, and its cell for each of the manifest's `files`."""
        return "", {}

    def stored_split(self, seed: int, size: int) -> np.ndarray | None:
        """The positions of a labelled split that comes with the data, if there is one."""
        return None


def file_identity(paths: Iterable[Path | str]) -> str:
    """A hash of each file's name, size and times. Copying can keep one time, but not both."""
    running = hashlib.sha256()
    for path in paths:
        try:
            stat = os.stat(path)  # noqa: PTH116 (a Path for each of a million files is slow)
            state = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        except (OSError, ValueError):  # Reading it will say why.
            state = []
        running.update(ascii([os.fspath(path), state]).encode())
    return running.hexdigest()


@functools.lru_cache(MOST_CLASSES)
def means_no_class(label: str | None, further: str) -> bool:
    """Whether a label is NO_CLASS or that further one, however its words are cased and joined."""
    if not (label and further):
        return False
    own, *marks = (letters_of(name).replace("-", "") for name in (label, NO_CLASS, further))
    return bool(own) and own in marks


@functools.lru_cache(MOST_CLASSES)
def letters_of(name: str) -> str:
    """A class's name without its letter case, spaces, dots and underscores."""
    return re.sub(r"[\0-\x20._]", "", unicodedata.normalize("NFKC", name).casefold())


def check_count(images: int) -> None:
    """Refuse too large a data set, before it is decoded."""
    if images > MOST_IMAGES:
        raise UserError(f"The data set has more than {MOST_IMAGES:,} images, which is the limit.")


def check_classes(classes: list[str]) -> None:
    """Refuse labels that nothing can be trained on."""
    if len(classes) < 2:
        found = f"only {classes[0]!r}" if classes else "none"
        raise UserError(
            f"Training needs labelled images of at least two classes; found {found}. "
            "`fewlabels label` helps you to label some."
        )


def label_names(labels: np.ndarray) -> list[str | None]:
    """An array's labels as text. -1 and empty text are no label."""
    return [None if name in ("", str(UNLABELED)) else name for name in map(str, labels.tolist())]


def number_classes(
    train: Sequence[str | None],
    valid: Sequence[str | None],
    test: Sequence[str | None],
    needed: bool = True,
    no_class: str = "",
) -> Manifest:
    """The contents with these labels. Classes are in the order of their names, or numbers."""
    if None in valid or None in test:
        raise UserError("Every validation and test image needs a label, and some have none.")
    marked = [row for row, name in enumerate(train) if means_no_class(name, no_class)]
    train, valid, test = (
        [other if means_no_class(name, no_class) else name for name in part]
        for part, other in ((train, None), (valid, NO_CLASS), (test, NO_CLASS))
    )
    classes = in_order(set(train))
    if needed and (valid or test) and not train:
        raise UserError("All the images are held out, so none is left to train on.")
    if needed:
        check_classes(classes)
    elif not (train or valid or test):
        raise UserError("There are no images.")
    untrained_classes = in_order({*valid, *test}.difference(classes))
    if (count := len(classes) + len(untrained_classes)) > MOST_CLASSES:
        raise UserError(f"The data set has {count:,} classes, and the limit is {MOST_CLASSES:,}.")
    numbers = {None: UNLABELED} | {name: i for i, name in enumerate(classes + untrained_classes)}
    return Manifest(
        classes=classes,
        train_labels=np.array([numbers[name] for name in (*train, *valid)], np.int32),
        test_labels=np.array([numbers[name] for name in test], np.int32),
        own_valid=len(valid),
        untrained_classes=untrained_classes,
        marks={NO_CLASS: marked},
    )


def number_tags(
    train: Sequence[ImageTags | None],
    valid: Sequence[ImageTags | None],
    test: Sequence[ImageTags | None],
    needed: bool,
) -> Manifest:
    """The same for images with tags."""
    parts = [[TAGGED if one else None for one in part] for part in (train, valid, test)]
    contents = number_classes(parts[0], parts[1], parts[2], needed=False)
    every = [*train, *valid, *test]
    check_tags(tags := sorted({tag for one in every if one for tag in one.marks}))
    marks, whole = marks_of(every, tags), np.array([bool(one and one.whole) for one in every])
    if needed and not (marks[: len(train)] == 1).any():
        raise UserError("No training image has a tag. `fewlabels label --tags` helps to add some.")
    return replace(contents, classes=tags, untrained_classes=[], tags=marks, whole_tags=whole)


def in_order(labels: Iterable[str | None]) -> list[str]:
    """By their names, or as numbers if all are such."""
    names = sorted(name for name in labels if name is not None)
    numeric = all(re.fullmatch(r"-?[0-9]{1,20}", name) for name in names)
    return sorted(names, key=int) if numeric else names
