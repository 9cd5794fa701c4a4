"""The labels that come with a pile's images, in a table or as the names of folders."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from libml.data.dataset import Dataset
from libml.data.importers.listed import Entry
from libml.data.importers.stamps import STAMP, Stamp, checksum
from libml.data.importers.table import TableImporter
from libml.data.source import NO_CLASS, Importer
from libml.data.tags import ImageTags, Label
from libml.labelling.images import PileImages
from libml.utils.console import warn


class ImportedLabel(NamedTuple):
    """What a row or a folder says of an image."""

    label: Label | None
    stamp: Stamp | None = None  # If a pile wrote the row.

    @property
    def edited(self) -> bool:
        """Whether its stamp shows that someone has changed it."""
        return self.stamp is not None and self.stamp.answer != checksum(self.label)


def given_with(data: Dataset, importer: Importer, images: PileImages) -> dict[int, ImportedLabel]:
    """By image. Only a table can say that an image has no label."""
    if isinstance(importer, TableImporter) and data.name.labels is None:
        return by_image(table_rows(importer), images)
    labels: Iterable[Label | None] = data.tag_answers() if data.source.tagged else data.answers()
    pairs = zip(images.files, labels, strict=True)
    return by_image(((file.path, ImportedLabel(label)) for file, label in pairs if label), images)


def table_rows(importer: TableImporter) -> Iterator[tuple[str, ImportedLabel]]:
    """Each row's whole path, and what it says. New classes get their keys in this order."""
    places = {file: place for place, (file, _) in enumerate(importer.rows)}
    listed = (entry for entry in importer.entries if entry.path in places)
    for entry in sorted(listed, key=lambda entry: places[entry.path]):
        cell = dict(zip(importer.extra_names, entry.extra, strict=False)).get(STAMP, "")
        yield os.path.normpath(entry.path), ImportedLabel(_label(entry, importer), Stamp.read(cell))


def by_image(
    rows: Iterable[tuple[str, ImportedLabel]], images: PileImages
) -> dict[int, ImportedLabel]:
    """Of the rows for an image's copies, an edited one wins, and then one with a label."""

    def rank(row: ImportedLabel) -> tuple[bool, bool]:
        return row.edited, row.label is not None

    found, disputed, replaced = dict[int, ImportedLabel](), dict[int, str](), list[str]()
    for path, row in sorted(rows, key=lambda pair: rank(pair[1]), reverse=True):
        if (image := images.at_path.get(path)) is None:
            continue
        if row.stamp and images.is_another(row.stamp.image, image):
            replaced += [path] if any(rank(row)) else []
        else:
            first = found.setdefault(image, row)
            if rank(first) == rank(row) and checksum(first.label) != checksum(row.label):
                disputed[image] = path
    if replaced:
        warn(
            f"{len(replaced):,} files, such as {min(replaced)}, hold another picture than when "
            "their rows were written, as after renumbering. Those rows are not taken."
        )
    if disputed:
        warn(
            f"{len(disputed):,} pictures, such as {min(disputed.values())}, are there twice "
            "with different labels. Neither is taken."
        )
    return {image: row for image, row in found.items() if image not in disputed}


def _label(entry: Entry, importer: Importer) -> Label | None:
    name = NO_CLASS if entry.mark == NO_CLASS else entry.label
    if importer.tags and name:
        return entry.tags or ImageTags.listing([name])
    return name or None
