"""A data set of picture files, whatever lists them."""

import abc
import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from libml.core.console import counted
from libml.core.errors import UserError
from libml.core.files import digest
from libml.data.images import Shape
from libml.data.pictures import Header, composed, header, listed, read_each
from libml.data.reuse import write_files
from libml.data.source import Contents, Reader, check_count, file_identity, number_classes
from libml.data.store import Store

TRAIN, POOL, VALID, TEST = range(4)
ROLES = {
    **dict.fromkeys(["train", "training", "labeled", "labelled"], TRAIN),
    **dict.fromkeys(["unlabeled", "unlabelled"], POOL),
    **dict.fromkeys(["valid", "val", "validation"], VALID),
    **dict.fromkeys(["test", "testing"], TEST),
}


class Entry(NamedTuple):
    """One image of the data set."""

    role: int
    label: str  # Empty in the unlabelled pool.
    path: str


class ListedReader(Reader):
    """Takes the images by role, class and path, so that the order of the list changes nothing."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self._folder = folder  # Absolute. Files are named relative to it.
        self._unread: list[str] = []  # What may hold images and is passed over.

    @abc.abstractmethod
    def _list(self) -> Iterator[Entry]:
        """The images, in any order."""

    @functools.cached_property
    def _entries(self) -> list[Entry]:
        entries = []
        for entry in self._list():
            entries.append(entry)
            check_count(len(entries))
        return sorted(entries, key=lambda e: (e.role, e.label, composed(e.path).replace("/", "\0")))

    def identity(self) -> Any:
        labels = digest([entry[:2] for entry in self._entries])
        return file_identity(entry.path for entry in self._entries), labels, self._unread

    def read(self, store: Store) -> Contents:
        entries, unreadable = self._entries, dict[str, str]()
        _numbered(entries)  # What is wrong with the classes is said before anything is decoded.
        found = read_each((entry.path for entry in entries), header, unreadable)
        same: dict[Header, Header] = {}
        headers = {p: same.setdefault(h, h) for p, h in counted(found, len(entries), "opening")}
        written: Shape | None = None
        while True:  # Twice if a picture that decided the shape turns out to be damaged.
            entries = [entry for entry in entries if entry.path not in unreadable]
            kinds = [headers[entry.path] for entry in entries]
            sizes = [kind.size for kind in kinds]
            shape = store.sizing.shape_for(sizes, all(kind.grey for kind in kinds))
            if shape == written:
                break
            write_files(store, written := shape, [entry.path for entry in entries], unreadable)
        store.resized = sum(size != shape[:2] for size in sizes)
        unreadable = {self._short(path): cause for path, cause in unreadable.items()}
        try:
            contents = _numbered(entries)
        except UserError as error:
            raise UserError(f"{error} In {self._folder}, {listed(unreadable)}") from error
        files = [self._short(entry.path) for entry in entries]
        return dataclasses.replace(
            contents, files=files, unreadable=unreadable, remark=self._remark()
        )

    def _short(self, path: str) -> str:
        return path.removeprefix(f"{self._folder}/")

    def _remark(self) -> str:
        names = ", ".join(map(self._short, self._unread[:3]))
        more = f" and {len(self._unread) - 3:,} more" if len(self._unread) > 3 else ""
        return f"Not read: {names}{more}." if names else ""


def _numbered(entries: list[Entry]) -> Contents:
    parts = (TRAIN, POOL), (VALID,), (TEST,)
    return number_classes(*([e.label or None for e in entries if e.role in part] for part in parts))
