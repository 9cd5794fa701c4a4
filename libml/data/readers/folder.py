"""A folder of pictures: train/<class>/ or just <class>/, and unlabeled/, valid/ and test/."""

import os
from collections.abc import Iterator
from pathlib import Path

from libml.core.errors import UserError
from libml.data.readers.listed import Entry, ListedReader
from libml.data.readers.roles import POOL, TRAIN, is_plain, role_of
from libml.data.walk import composed, files_under, is_broken_link, is_folder, is_picture, listing

Folder = os.DirEntry[str]


class FolderReader(ListedReader):
    """A folder's name gives its role or its class. Below that, any depth will do."""

    def __init__(self, path: Path) -> None:
        super().__init__(path.resolve().name, path.resolve())
        self._links: dict[str, str] = {}  # Each with the class that it is in.
        self._homes: dict[Path, Folder] = {}  # The classes' folders, by where they really are.

    def _list(self) -> Iterator[Entry]:
        roles, others = self._roles()
        for role, folder in roles.items():
            yield from self._pool(folder) if role == POOL else self._classes(role, folder)
        classes = [entry for entry in others if is_folder(entry) and TRAIN not in roles]
        if shared := _shared_subfolders(classes):
            raise UserError(
                f"{shared} So they look like splits or batches, not classes. Name them train/ and "
                "test/, or merge them. If they are classes, put them in a folder train/."
            )
        for entry in others:
            if entry in classes:
                yield from self._class(TRAIN, entry)
            elif is_broken_link(entry.path) or (is_picture(entry.name) and not self.labels_needed):
                yield Entry(POOL, "", entry.path)
            elif is_folder(entry) or is_picture(entry.name):
                self._unread.append(entry.path)
        self._refuse_links_between_classes()

    def _roles(self) -> tuple[dict[int, Folder], list[Folder]]:
        """And the rest. Beside train/, one such as test_images/ is not read unless it fits in."""
        roles, others, entries = dict[int, Folder](), [], listing(self._folder)
        plain = {
            role_of(entry.name) for entry in entries if is_folder(entry) and is_plain(entry.name)
        }
        for entry in entries:
            role = role_of(entry.name) if is_folder(entry) else None
            if role is not None and TRAIN in plain and not is_plain(entry.name):
                loose = role != POOL and any(is_picture(one.name) for one in listing(entry.path))
                role = None if role in plain or loose else role
            if role is None:
                others.append(entry)
            elif roles.setdefault(role, entry) is not entry:
                raise UserError(
                    f"{self._folder} has both {roles[role].name}/ and {entry.name}/. Merge them."
                )
        return roles, others

    def _classes(self, role: int, folder: Folder) -> Iterator[Entry]:
        inside = listing(folder.path)
        if len(inside) == 1 and inside[0].name == folder.name and is_folder(inside[0]):
            inside = listing(inside[0].path)  # As an archive unpacks: seg_train/seg_train/.
        if role == TRAIN and (shared := _shared_subfolders(list(filter(is_folder, inside)))):
            self._warnings.append(f"{shared} If those are the classes, move them up a level.")
        for entry in inside:
            if is_folder(entry) and role_of(entry.name) == POOL:
                if role != TRAIN:
                    raise UserError(f"{entry.path} has no class. Move it to {self._folder}.")
                yield from self._pool(entry)
            elif is_folder(entry):
                yield from self._class(role, entry)
            elif is_broken_link(entry.path):
                yield Entry(POOL, "", entry.path)  # Reading it will name the cause.
            elif is_picture(entry.name):
                raise UserError(
                    f"{entry.path} has no class. Move it into {folder.name}/<class>/ or "
                    f"unlabeled/. If {folder.name} is a class, put all classes in a folder train/."
                )
            else:
                self._unread.append(entry.path)

    def _pool(self, folder: Folder) -> Iterator[Entry]:
        return (Entry(POOL, "", path) for path in self._pictures(folder, []))

    def _class(self, role: int, folder: Folder) -> Iterator[Entry]:
        links, unread = [folder.path] * folder.is_symlink(), len(self._unread)
        paths = list(self._pictures(folder, links))
        if not paths and role == TRAIN:
            such = "".join(
                f" Files such as {path} are not read." for path in self._unread[unread:][:1]
            )
            raise UserError(
                f"{folder.path} has no pictures.{such} If it is no class, move it away."
            )
        self._links |= dict.fromkeys(links, _label(folder))
        if not folder.is_symlink() or Path(folder).resolve() not in self._homes:
            self._homes[Path(folder).resolve()] = folder
        return (Entry(role, _label(folder), path) for path in paths)

    def _pictures(self, folder: Folder, links: list[str]) -> Iterator[str]:
        for path in files_under(folder.path, links):
            if is_picture(path) or is_broken_link(path):
                yield path
            else:
                self._unread.append(path)

    def _refuse_links_between_classes(self) -> None:
        for link, label in self._links.items():
            target = Path(os.path.realpath(link))
            homes = [
                self._homes[place] for place in (target, *target.parents) if place in self._homes
            ]
            if target.is_dir():
                homes += [h for place, h in self._homes.items() if place.is_relative_to(target)]
            for home in homes:
                if _label(home) != label:
                    raise UserError(
                        f"The link {link} files pictures of {_label(home)!r} under {label!r} too. "
                        "Remove it."
                    )


def _label(folder: Folder) -> str:
    return composed(folder.name).strip() or folder.name


def _shared_subfolders(folders: list[Folder]) -> str:
    """A sentence, if each holds little else than two or more subfolders that all have."""
    contents = []
    for folder in folders:
        inside = [e for e in listing(folder.path) if is_folder(e) or is_picture(e.name)]
        contents.append(({_label(e).lower() for e in inside if is_folder(e)}, len(inside)))
        if len(contents[-1][0]) < 2:
            return ""
    shared = sorted(set.intersection(*(names for names, _ in contents))) if contents else []
    if len(folders) < 2 or len(shared) < 2 or any(2 * len(shared) < n for _, n in contents):
        return ""
    names = ", ".join(folder.name for folder in folders[:3])
    return f"The folders {names} all hold the same subfolders: {', '.join(shared[:5])}."
