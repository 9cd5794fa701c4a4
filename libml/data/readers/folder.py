"""A folder of pictures: train/<class>/ or just <class>/, and unlabeled/, valid/ and test/."""

import os
from collections.abc import Iterator
from pathlib import Path

from libml.core.errors import UserError
from libml.data.pictures import composed, files_under, is_picture, listing
from libml.data.readers.listed import POOL, ROLES, TRAIN, Entry, ListedReader


class FolderReader(ListedReader):
    """A folder's name gives its role or its class. Below that, any depth will do."""

    def __init__(self, path: Path) -> None:
        super().__init__(path.resolve().name, path.resolve())

    def _list(self) -> Iterator[Entry]:
        roles: dict[int, os.DirEntry[str]] = {}
        others = []
        for entry in listing(self._folder):
            role = ROLES.get(entry.name.strip().lower()) if entry.is_dir() else None
            if role is None:
                others.append(entry)
            elif roles.setdefault(role, entry) is not entry:
                raise UserError(
                    f"{self._folder} has both {roles[role].name}/ and {entry.name}/. Merge them."
                )
        for role, folder in roles.items():
            if role == POOL:
                yield from (Entry(POOL, "", path) for path in self._pictures(folder))
            else:
                yield from self._classes(role, folder)
        for entry in others:
            if entry.is_dir() and TRAIN not in roles:
                yield from self._class(TRAIN, entry)
            elif entry.is_dir() or is_picture(entry.name):
                self._unread.append(entry.path)

    def _classes(self, role: int, folder: os.DirEntry[str]) -> Iterator[Entry]:
        for entry in listing(folder.path):
            if entry.is_dir() and ROLES.get(entry.name.lower()) == POOL:
                if role != TRAIN:
                    raise UserError(f"{entry.path} has no class. Move it to {self._folder}.")
                yield from (Entry(POOL, "", path) for path in self._pictures(entry))
            elif entry.is_dir():
                yield from self._class(role, entry)
            elif is_picture(entry.name):
                raise UserError(
                    f"{entry.path} has no class. Move it into {folder.name}/<class>/ or "
                    f"unlabeled/. If {folder.name} is a class, put all classes in a folder train/."
                )
            else:
                self._unread.append(entry.path)

    def _class(self, role: int, folder: os.DirEntry[str]) -> Iterator[Entry]:
        label, empty = composed(folder.name).strip() or folder.name, True
        for path in self._pictures(folder):
            empty = False
            yield Entry(role, label, path)
        if empty and role == TRAIN:
            raise UserError(f"{folder.path} has no pictures. If it is no class, move it away.")

    def _pictures(self, folder: os.DirEntry[str]) -> Iterator[str]:
        for path in files_under(folder.path):
            if is_picture(path):
                yield path
            else:
                self._unread.append(path)
