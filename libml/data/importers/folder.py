"""A folder of pictures: train/<class>/ or just <class>/, and unlabeled/, valid/ and test/."""

import collections
import functools
import os
from collections.abc import Iterator
from pathlib import Path

from libml.data.class_folders import guessed_in
from libml.data.importers import inside
from libml.data.importers.flags import AUTO, ReadingFlags
from libml.data.importers.listed import Entry, ListedImporter
from libml.data.importers.roles import POOL, TRAIN, is_batch, is_plain, role_of, role_within
from libml.data.importers.sisters import parts_at
from libml.data.importers.table import TableImporter
from libml.data.reuse import content_hashes
from libml.data.source import means_no_class
from libml.data.tags import TAGGED, ImageTags
from libml.data.walk import (
    composed,
    files_under,
    is_broken_link,
    is_folder,
    is_picture_file,
    listing,
)
from libml.utils.errors import UserError

Folder = os.DirEntry[str]
_MOST_WRAPPINGS = 4


class FolderImporter(ListedImporter):
    """A folder's name gives its role or its class, unless a table inside has the labels."""

    def __init__(self, path: Path, flags: ReadingFlags) -> None:
        super().__init__(path.resolve().name, path.resolve())
        self._flags, self.tags = flags, flags.tags
        self.maybe_classes = list[str]()  # Subfolders that gave no labels, once it has been listed.
        self.asks = False  # Whether its user is asked about those, whatever stands beside them.
        self._links: dict[str, str] = {}  # Each with the class that it is in.
        self._homes: dict[Path, Folder] = {}  # The classes' folders, by where they really are.

    def _list(self) -> Iterator[Entry]:
        root = self.folder if self._flags.verbatim else _unwrapped(self.folder)
        roles, others = self._roles(root)
        folders = [entry for entry in others if is_folder(entry) and TRAIN not in roles]
        tables, errors = list[TableImporter](), list[UserError]()
        if self._flags.subfolders == AUTO:
            parts = {role: Path(folder) for role, folder in roles.items() if role != POOL}
            tables, errors = inside.label_tables(root, parts, self._flags)
            named = list(filter(is_folder, _in_part(roles[TRAIN]))) if TRAIN in roles else folders
            table_wins = (self.pool_needed and not roles) or self._flags.label_column
            has_classes = len(named) > 1 and not (table_wins or self.tags or _doubt(named))
            if errors and not (tables or has_classes) and self.labels_needed:
                raise errors[0]
            if tables and not has_classes:
                yield from self._by_tables(inside.chosen(tables, root), roles.get(POOL))
                return
        entries = list(self._by_folders(roles, folders, others))
        entries = entries if self._flags.reviewed else self._without_guesses(entries)
        self._unread += map(str, inside.table_files(root))
        self._warnings += [f"A table in the folder is not used. {error}" for error in errors[:1]]
        self._refuse_links_between_classes()
        if tables:
            inside.refuse_other_labels(tables, entries)
        yield from self._with_all_tags(entries) if self.tags else entries

    def _with_all_tags(self, entries: list[Entry]) -> list[Entry]:
        """A picture has the tag of each folder that holds a copy of it."""
        tagged = [one for one in entries if one.label and Path(one.path).is_file()]
        tagged = [one for one in tagged if not means_no_class(one.label, self.no_class)]
        copies = collections.defaultdict(list)
        hashes = content_hashes([one.path for one in tagged], self._flags.cache_dir)
        for one, own in zip(tagged, hashes, strict=True):
            copies[one.role, own].append(one)
        united = [
            min(some)._replace(label=TAGGED, tags=ImageTags.listing(one.label for one in some))
            for some in copies.values()
        ]
        return [*set(entries).difference(tagged), *united]

    def _without_guesses(self, entries: list[Entry]) -> list[Entry]:
        """What `--into` copied by a model's label is unlabelled, until someone moves it."""
        parents = {Path(home.path).parent for home in self._homes.values()}
        guessed = {
            composed(str(parent / name)) for parent in parents for name in guessed_in(parent)
        }
        kept = [e for e in entries if not (guessed and e.label and composed(e.path) in guessed)]
        if len(kept) == len(entries):
            return entries
        remedy = "A picture that you move to another class counts as your label."
        self._pass_over_guesses(len(entries) - len(kept), self.name, remedy, expected=False)
        dropped = set(entries).difference(kept)
        return kept + [Entry(POOL, "", entry.path) for entry in dropped if entry.role == TRAIN]

    def _by_tables(self, tables: list[TableImporter], pool: Folder | None) -> list[Entry]:
        names = ", ".join(self._short(str(table.path)) for table in tables[:3])
        self._remarks.append(f"It is read by {names}.")
        entries = [entry for table in tables for entry in self._adopt(table)]
        if len({tuple(table.extra_names) for table in tables}) == 1:
            self.extra_names = tables[0].extra_names
        listed = {entry.path for entry in entries}
        others = self._pool(pool) if pool else ()
        return entries + [entry for entry in others if entry.path not in listed]

    def _by_folders(
        self, roles: dict[int, Folder], folders: list[Folder], others: list[Folder]
    ) -> Iterator[Entry]:
        for role, folder in roles.items():
            pooled = role == POOL or self._flags.subfolders == "unlabeled"
            yield from self._pool(folder) if pooled else self._classes(role, folder)
        loose = any(is_picture_file(entry.path) for entry in others)
        are_classes = self._are_classes(folders, self._is_data_set(roles), loose)
        for entry in others:
            if entry in folders:
                yield from self._class(TRAIN, entry) if are_classes else self._pool(entry)
            elif is_broken_link(entry.path) or (
                is_picture_file(entry.path) and not self.labels_needed
            ):
                yield Entry(POOL, "", entry.path)
            elif is_folder(entry) or is_picture_file(entry.path):
                self._unread.append(entry.path)

    def _is_data_set(self, roles: dict[int, Folder]) -> bool:
        """Whether its parts show that the other folders are classes. A pile asks in any case.

        Any folder of photos may have one called unsorted/, beside Holiday/.
        """
        plain = [one for role, one in roles.items() if role != POOL or "label" in one.name.lower()]
        return bool(plain) and not self.asks

    def _are_classes(self, folders: list[Folder], has_parts: bool, has_loose: bool) -> bool:
        if self._flags.subfolders != AUTO or not folders:
            return self._flags.subfolders != "unlabeled"
        flag, doubt = "If they are classes, pass --subfolders=classes.", _doubt(folders)
        if doubt and self.labels_needed:
            raise UserError(
                f"{doubt} So they are not taken for classes. {flag} If they are splits, name them "
                "train/ and test/. If there are no labels yet, start with `fewlabels label`."
            )
        is_pile = self.pool_needed and not has_parts
        if is_pile and has_loose and len(folders) > 1 and not (doubt or self.lenient):
            raise UserError(
                f"{self.folder} has both pictures and subfolders, such as {folders[0].name}/. "
                f"{flag} Otherwise pass --subfolders=unlabeled."
            )
        if is_pile and len(folders) > 1 and not doubt:
            self.maybe_classes = [folder.name for folder in folders]
        if doubt or is_pile:
            self._remarks.append(f"Subfolders such as {folders[0].name}/ give no labels. {flag}")
        return not (doubt or is_pile)

    def _roles(self, root: Path) -> tuple[dict[int, Folder], list[Folder]]:
        """And the rest. Beside train/, one such as test_images/ is not read unless it fits in."""
        roles, others, entries = dict[int, Folder](), [], listing(root)
        plain = {
            role_of(entry.name) for entry in entries if is_folder(entry) and is_plain(entry.name)
        }
        for entry in entries:
            role = role_of(entry.name) if is_folder(entry) else None
            if role is not None and TRAIN in plain and not is_plain(entry.name):
                loose = role != POOL and any(
                    is_picture_file(one.path) for one in listing(entry.path)
                )
                role = None if role in plain or loose else role
            if role is None:
                others.append(entry)
            elif roles.setdefault(role, entry) is not entry:
                raise UserError(
                    f"{self.folder} has both {roles[role].name}/ and {entry.name}/. Merge them."
                )
        return roles, others

    def _classes(self, role: int, folder: Folder) -> Iterator[Entry]:
        entries = _in_part(folder)
        classes = list(filter(is_folder, entries)) if role == TRAIN else []
        if self._flags.subfolders == AUTO and (doubt := _batches(classes)):
            raise UserError(f"{doubt} If they are classes, pass --subfolders=classes.")
        if shared := _shared_subfolders(classes):
            self._warnings.append(f"{shared} If those are the classes, move them up a level.")
        for entry in entries:
            if is_folder(entry) and role_of(entry.name) == POOL:
                if role != TRAIN:
                    raise UserError(f"{entry.path} has no class. Move it to {self.folder}.")
                yield from self._pool(entry)
            elif is_folder(entry):
                yield from self._class(role, entry)
            elif is_broken_link(entry.path):
                yield Entry(POOL, "", entry.path)  # Reading it will name the cause.
            elif is_picture_file(entry.path):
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
        return map(functools.partial(Entry, role, _label(folder)), paths)

    def _pictures(self, folder: Folder, links: list[str]) -> Iterator[str]:
        for path in files_under(folder.path, links):
            if is_picture_file(path) or is_broken_link(path):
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


class PartsImporter(FolderImporter):
    """A table for each part, which a pattern such as labels/*_fold0.csv names."""

    def __init__(self, pattern: Path, flags: ReadingFlags) -> None:
        super().__init__(pattern.parent, flags)
        self.name, self._pattern = (
            pattern.stem.replace("*", "").strip("_-. ") or self.name,
            self.folder / pattern.name,
        )

    def _list(self) -> Iterator[Entry]:
        flags, paths = self._flags._replace(unlisted=False), parts_at(self._pattern)
        tables = [TableImporter(path, flags, role_within(path.stem)) for path in paths]
        for table in tables:
            table.labels_needed = self.labels_needed and table.role != POOL
        yield from self._by_tables(tables, None)


def _label(folder: Folder) -> str:
    return composed(folder.name).strip() or folder.name


def _unwrapped(root: Path) -> Path:
    """An archive often unpacks into a folder that holds only the data set's own."""
    for _ in range(_MOST_WRAPPINGS):
        found = [
            entry for entry in listing(root) if is_folder(entry) or is_picture_file(entry.path)
        ]
        if len(found) != 1 or not is_folder(found[0]) or role_of(found[0].name) is not None:
            break
        has_pictures = any(is_picture_file(entry.path) for entry in listing(found[0].path))
        has_table = any(path.suffix != ".txt" for path in inside.table_files(root))
        if has_table or (has_pictures and not inside.table_files(Path(found[0]))):
            break
        root = Path(found[0])
    return root


def _in_part(folder: Folder) -> list[Folder]:
    entries = listing(folder.path)
    if len(entries) == 1 and entries[0].name == folder.name and is_folder(entries[0]):
        return listing(entries[0].path)  # As an archive unpacks: seg_train/seg_train/.
    return entries


def _doubt(folders: list[Folder]) -> str:
    """A sentence, if two or more of them, and at least half, do not look like classes."""
    return _shared_subfolders(folders) or _batches(folders)


def _shared_subfolders(folders: list[Folder]) -> str:
    least, contents = max(2, len(folders) / 2), {}
    for folder in folders:
        with os.scandir(folder) as every:
            if not any(map(is_folder, every)):  # As in most, which then need no sorting.
                continue
        entries = [e for e in listing(folder.path) if is_folder(e) or is_picture_file(e.path)]
        if len(names := {_label(e).lower() for e in entries if is_folder(e)}) > 1:
            contents[folder.name] = names, len(entries)
    if len(contents) >= least:
        shared = sorted(set.intersection(*(names for names, _ in contents.values())))
        if len(shared) > 1 and all(2 * len(shared) >= count for _, count in contents.values()):
            some = ", ".join(list(contents)[:3])
            return f"The folders {some} all hold the same subfolders: {', '.join(shared[:5])}."
    return ""


def _batches(folders: list[Folder]) -> str:
    batches = [folder.name for folder in folders if is_batch(folder.name)]
    if len(batches) >= max(2, len(folders) / 2):
        return f"The folders {', '.join(batches[:3])} are named like days, sites or batches."
    return ""
