"""A data set of picture files, whatever lists them."""

import abc
import copy
import dataclasses
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from libml.data.decoders import Header, installed_decoders
from libml.data.encoded import Files
from libml.data.images import Picture, Shape
from libml.data.importers.channels import split_channels
from libml.data.importers.roles import POOL, TEST, TRAIN, VALID
from libml.data.pictures import glimpse, listed, read_each
from libml.data.reuse import write_files
from libml.data.source import (
    CHECK,
    NO_CLASS,
    Importer,
    Manifest,
    check_count,
    file_identity,
    means_no_class,
    number_classes,
    number_tags,
)
from libml.data.store import Store
from libml.data.survey import losses, remarks, settled
from libml.data.tags import ImageTags
from libml.data.walk import composed
from libml.data.window import IntensityWindow
from libml.utils.console import counted
from libml.utils.errors import UserError
from libml.utils.files import digest


class Entry(NamedTuple):
    """One image of the data set."""

    role: int
    label: str  # Empty in the unlabelled pool.
    path: str
    mark: str = ""  # CHECK or NO_CLASS.
    extra: tuple[str, ...] = ()  # Its cells in a table's further columns.
    tags: ImageTags | None = None  # If it has some, its label is TAGGED.
    group: str = ""

    def label_text(self) -> str:
        """Its label or its tags."""
        return self.tags.stored() if self.tags else self.label


class ListedImporter(Importer):
    """Takes the images by role, class and path, so that the order of the list changes nothing."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.folder = folder  # Absolute. Files are named relative to it.
        self._prefix = f"{folder}/"
        self._unread: list[str] = []  # What may hold images and is passed over.
        self._remarks: list[str] = []
        self._warnings: list[str] = []
        self._optional: set[str] = set()  # Files that are passed over if they cannot be read.
        self.extra_names: list[str] = []
        self._group_name = ""

    @abc.abstractmethod
    def _list(self) -> Iterator[Entry]:
        """The images, in any order."""

    @functools.cached_property
    def entries(self) -> list[Entry]:
        """All that is listed."""
        entries = []
        for entry in self._list():
            if means_no_class(entry.label, self.no_class):
                marked = entry._replace(role=POOL, label="", mark=NO_CLASS)
                entry = marked if entry.role == TRAIN else entry._replace(label=NO_CLASS)
            entries.append(entry)
            check_count(len(entries))
        return sorted(
            entries, key=lambda e: (e.role, e.label_text(), composed(e.path).replace("/", "\0"))
        )

    def only(self, entries: list[Entry]) -> "ListedImporter":
        """A reader of some of its entries."""
        part, wanted = copy.copy(self), {entry.path for entry in entries}
        part.entries, part._unread = [e for e in self.entries if e.path in wanted], []  # noqa: SLF001
        return part

    def groups(self) -> tuple[str, dict[str, str]]:
        groups = {self._short(entry.path): entry.group for entry in self.entries if entry.group}
        return self._group_name, groups

    def identity(self) -> Any:
        entries, said = self._used(), self._unread + self._remarks + self._warnings
        return (
            file_identity(entry.path for entry in entries),
            digest([(e.role, e.label_text(), e.path, e.mark) for e in entries]),
            said,
            str(self.folder),
            installed_decoders(),
        )

    def read(self, store: Store) -> Manifest:
        entries = self._used()
        self._checked(entries)  # What is wrong with the classes is said before any decoding.
        given, unreadable, same = store.sizing.window, dict[str, str](), dict[Header, Header]()
        found = read_each((entry.path for entry in entries), lambda p: p.header, unreadable, given)
        headers = {p: same.setdefault(h, h) for p, h in counted(found, len(entries), "opening")}
        is_new = self.labels_needed and not (self.picked or given.decoder or given.bands)
        if is_new and {kind.bands for kind in same} == {1} and (cause := split_channels(headers)):
            raise UserError(cause)
        store.sizing = store.sizing._replace(window=(window := _settled(given, entries, headers)))
        written: Shape | None = None
        while True:  # Twice if a picture that decided the shape turns out to be damaged.
            entries = [entry for entry in entries if entry.path not in unreadable]
            kinds = [headers[entry.path] for entry in entries]
            sizes = [kind.size for kind in kinds]
            shape = store.sizing.shape_for(sizes, all(window.is_grey(kind.bands) for kind in kinds))
            if shape == written:
                break
            write_files(store, written := shape, [entry.path for entry in entries], unreadable)
        store.resized = sum(size != shape[:2] for size in sizes)
        lost = list(unreadable.keys() - self._optional)
        self._unread += sorted(self._optional & unreadable.keys())
        unreadable = {self._short(k): v for k, v in unreadable.items() if k not in self._optional}
        advice = self.advice() * (bool(unreadable) and not any(map(os.path.exists, lost)))
        try:
            contents = self._numbered(entries)
        except UserError as error:
            lines = f"In {self.folder}, {listed(unreadable)}", advice, str(error) * bool(entries)
            raise UserError("\n".join(filter(None, lines))) from error
        contents = self._described(contents, entries, *remarks(window, kinds))
        named = dict(zip(contents.files, kinds, strict=True))
        warnings = [*self._warnings, *losses(store.sizing, shape, given, named)]
        return dataclasses.replace(
            contents, unreadable=unreadable, advice=advice, warnings=warnings
        )

    def to_stream(self, cache_dir: str) -> tuple[Manifest, Files]:
        contents = self._described(self._checked(entries := self._used()), entries)
        return contents, Files(contents.folder, contents.files)

    def _checked(self, entries: list[Entry]) -> Manifest:
        try:
            return self._numbered(entries)
        except UserError as error:
            raise UserError("\n".join([*self._warnings, str(error)])) from error

    def _described(self, contents: Manifest, entries: list[Entry], *said: str) -> Manifest:
        return dataclasses.replace(
            contents,
            files=[self._short(entry.path) for entry in entries],
            marks={m: [n for n, e in enumerate(entries) if e.mark == m] for m in (CHECK, NO_CLASS)},
            folder=str(self.folder),
            remark=" ".join(filter(None, [*dict.fromkeys(self._remarks), *said, self._not_read()])),
            warnings=self._warnings,
        )

    def _adopt(self, part: "ListedImporter") -> list[Entry]:
        """Another reader's entries, and what it has to say."""
        part.no_class = self.no_class
        entries = list(part._list())  # noqa: SLF001
        self._unread += part._unread  # noqa: SLF001
        self._remarks += part._remarks  # noqa: SLF001
        self._warnings += part._warnings  # noqa: SLF001
        self._optional |= part._optional  # noqa: SLF001
        self._group_name = self._group_name or part._group_name  # noqa: SLF001
        self.picked |= part.picked
        return entries

    def _used(self) -> list[Entry]:
        checks = self.pools_checks or not self.labels_needed
        needed = {"": True, CHECK: checks, NO_CLASS: self.marks_needed}
        return [entry for entry in self.entries if entry.label or needed[entry.mark]]

    def _pass_over_guesses(self, count: int, place: str, remedy: str, expected: bool) -> None:
        if count:
            (self._remarks if expected else self._warnings).append(
                f"{count:,} labels in {place} are a model's, so they are not used. If you have "
                f"looked at all of them, pass --reviewed. {remedy}"
            )

    def advice(self) -> str:
        """For when files are missing."""
        return ""

    def _numbered(self, entries: list[Entry]) -> Manifest:
        parts = (TRAIN, POOL), (VALID,), (TEST,)
        if self.tags:
            some, held, others = ([_tags_of(e) for e in entries if e.role in p] for p in parts)
            return number_tags(some, held, others, self.labels_needed)
        train, valid, test = ([e.label or None for e in entries if e.role in p] for p in parts)
        return number_classes(train, valid, test, self.labels_needed)

    def _short(self, path: str) -> str:
        return path.removeprefix(self._prefix)

    def _not_read(self) -> str:
        names = ", ".join(map(self._short, self._unread[:3]))
        more = f" and {len(self._unread) - 3:,} more" if len(self._unread) > 3 else ""
        return f"Not read: {names}{more}." if names else ""


def _tags_of(entry: Entry) -> ImageTags | None:
    """A plain label, such as a folder's name, is the image's only tag."""
    return entry.tags or (ImageTags.listing([entry.label]) if entry.label else None)


def _settled(
    given: IntensityWindow, entries: list[Entry], headers: dict[str, Header]
) -> IntensityWindow:
    """From training images that are picked by their names, so that new labels change nothing."""
    if all(header.bands in (1, 3) and not header.deep for header in set(headers.values())):
        return given
    paths = [entry.path for entry in entries if entry.role <= POOL and entry.path in headers]
    paths.sort(key=lambda path: digest(Path(path).name))

    def load(some: list[str]) -> Iterator[Picture]:
        return (picture for _, picture in read_each(some, glimpse, {}, given, at_once=4))

    found = settled(given, {path: headers[path] for path in paths}, load)
    return settled(found, headers, load)  # For a kind of picture that only held-out ones are.
