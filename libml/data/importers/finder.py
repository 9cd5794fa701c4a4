"""From the names in a table to files, also after a move, or without their folder or suffix."""

import collections
import functools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from libml.data.importers.flags import ReadingFlags
from libml.data.walk import (
    composed,
    files_under,
    is_picture,
    is_picture_file,
    listing,
    shared_start,
)

# Label Studio's two ways to name a file. It puts eight digits of its own before an upload's name.
_LOCAL, _UPLOAD = (rf"(?:https?://[^/]+)?/data/{way}" for way in (r"local-files/\?d=", "upload/"))
_LEVELS_UP = 3
ONLY_LABELS = "annotations", "labels", "tables"  # Folders whose pictures lie beside them.
Index = dict[str, list[str]]
Folders = tuple[str, ...]


class _Name(NamedTuple):
    folders: Folders
    keys: tuple[str, ...]  # To look the file up by, the best first.
    whole: bool  # It may be another machine's path.

    @classmethod
    def of(cls, text: str) -> "_Name":
        text = text.replace("\\", "/")
        plain = re.sub(f"^(?:{_LOCAL}|{_UPLOAD})(.*)", lambda match: unquote(match[1]), text)
        *folders, last = composed(plain).split("/")
        keys = last, last.casefold()
        if re.match(_UPLOAD, text):
            return cls((), (*keys, _as_uploaded(re.sub("^[0-9a-f]{8}-", "", last))), True)
        own = tuple(folder for folder in folders if folder not in ("", ".", ".."))
        return cls(own, keys, bool(re.match(r"[/~]|\w+:", text)))


class Finder:
    """Names are paths from the folder. Only if none of them is, their files are searched for.

    A file is taken only if its folders agree with the name's. That holds for the folders in which
    the table's names differ, and for the one above them, unless `--image_dir` stands for that.
    """

    def __init__(self, folder: Path, texts: Sequence[str], flags: ReadingFlags) -> None:
        self._folder, self._flags, self._texts = folder, flags, texts
        self._inside = functools.cache(lambda path: _index(_files_in([_as_on_disk(path)])))
        self._in_place = any(map(self._where_written, filter(is_picture, texts))) or any(
            map(os.path.isfile, map(self._as_written, texts))
        )
        self.elsewhere: tuple[str, str] | None = None  # A name whose file was searched for.
        self.passed_over = ""  # A file with the right name in the wrong folder.

    def __call__(self, text: str, label: str) -> str:
        """The file, or the path as written if there is none. ValueError if there are several."""
        found = self._where_written(text) if self._in_place else self._elsewhere(_Name.of(text))
        if len(found) > 1:  # Further folders may tell them apart, or the label.
            for folder in filter(None, _folded([*reversed(_Name.of(text).folders), label])):
                found = [file for file in found if folder in self._below(file)] or found
        if len(found) > 1:
            raise ValueError(
                f"{text} could be {found[0]} or {found[1]}. Name the images' folder with "
                "--image_dir, or a column of folders with --path_column=FOLDERS,NAMES"
            )
        if found and not self._in_place:
            self.elsewhere = self.elsewhere or (text, found[0])
        return found[0] if found else self._as_written(text)

    def _as_written(self, text: str) -> str:
        return str(self._folder / text.replace("\\", "/"))

    def _where_written(self, text: str) -> list[str]:
        if os.path.isfile(written := self._as_written(text)):  # noqa: PTH113 (never raises)
            return [written]
        return _look_up(_Name.of(text), self._inside(Path(written).parent))

    def _elsewhere(self, name: _Name) -> list[str]:
        """Whole paths have all moved to one place."""
        found = self._agreeing(name)
        if name.whole and self._depth(name):
            found = [file for file in found if self._new_place(name, file) in self._new_places]
        if not found:
            self.passed_over = self.passed_over or next(iter(_look_up(name, self._searched)), "")
        return found

    def _agreeing(self, name: _Name) -> list[str]:
        own = _folded(name.folders)[::-1][: self._depth(name)]
        renamed = self._flags.image_dir or (name.whole and len(self._folders) == 1)

        def agrees(file: str) -> bool:
            known = self._below(file) or (() if renamed else _folded([Path(file).parent.name]))
            return all(map(str.__eq__, own, reversed(known)))

        return list(filter(agrees, _look_up(name, self._searched)))

    def _depth(self, name: _Name) -> int:
        """How many of its last folders must agree."""
        if not name.folders or (name.whole and (self._flags.verbatim or self._sorted_since)):
            return 0
        return len(name.folders) - self._common + (not self._flags.image_dir)

    def _below(self, file: str) -> Folders:
        """A file's folders, without those that only say where the project is now."""
        parts = Path(file).parent.parts
        return _folded(parts[shared_start([parts, self._top.parts]) :])

    def _new_place(self, name: _Name, file: str) -> Folders:
        """What stands for the folders that all the names begin with."""
        parts, own = _folded(Path(file).parent.parts), _folded(name.folders[self._common :])
        return parts[: len(parts) - shared_start([parts[::-1], own[::-1]])]

    @functools.cached_property
    def _new_places(self) -> set[Folders]:
        counts = collections.Counter(
            self._new_place(name, file) for name in self._names for file in self._agreeing(name)
        )
        return {place for place, count in counts.items() if count == max(counts.values())}

    @functools.cached_property
    def _names(self) -> list[_Name]:
        return list(map(_Name.of, self._texts))

    @functools.cached_property
    def _folders(self) -> set[Folders]:
        return {name.folders for name in self._names} - {()}

    @functools.cached_property
    def _common(self) -> int:
        return shared_start(map(_folded, self._folders))

    @functools.cached_property
    def _top(self) -> Path:
        """The table may lie in one of the folders that it names."""
        top, named = self._folder, {name for one in self._folders for name in _folded(one)}
        while composed(top.name).casefold() in named:
            top = top.parent
        return top

    @functools.cached_property
    def _sorted_since(self) -> bool:
        """Whether all the files of one folder that is gone now lie in several, each only once."""
        found = [_look_up(name, self._searched) for name in self._names]
        if len(self._folders) != 1 or any(len(files) != 1 for files in found):
            return False
        homes = {Path(file).parent for (file,) in found}
        return len(homes) > 1 and _folded(min(self._folders))[-1] not in _folded(
            h.name for h in homes
        )

    @functools.cached_property
    def _searched(self) -> Index:
        """All below the folder, and the named folders in the nearest place above that has any."""
        files = list(files_under(self._folder))
        if self._folder.name.lower() in ONLY_LABELS and not any(map(is_picture_file, files)):
            files = list(files_under(self._folder.parent))
        index = _index(files)
        found = any(_look_up(name, index) for name in self._names)
        tails = {f[n:] for f in self._folders for n in range(min(self._common + 1, len(f)))}
        for top in () if self._flags.image_dir else self._folder.parents[:_LEVELS_UP]:
            if found and not top.is_relative_to(self._top):
                break
            files += (beside := _files_in(top.joinpath(*tail) for tail in tails))
            found = found or bool(beside)
        return _index(dict.fromkeys(files))


def _folded(names: Iterable[str]) -> Folders:
    """Windows and macOS mind neither case nor how an accent is spelt."""
    return tuple(composed(name).casefold() for name in names)


def _as_on_disk(folder: Path) -> Path:
    if os.path.isdir(folder) or folder == folder.parent:  # noqa: PTH112 (never raises)
        return folder
    entries = _entries(_as_on_disk(folder.parent))
    alike = [entry for entry in entries if _folded([entry.name]) == _folded([folder.name])]
    return Path(alike[0]) if len(alike) == 1 else folder


def _as_uploaded(name: str) -> str:
    """As Django cleans it, and marked so that only uploads' names look for it."""
    return "/" + re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return listing(folder)
    except (OSError, ValueError):
        return []


def _files_in(folders: Iterable[Path]) -> list[str]:
    return [entry.path for folder in sorted(folders) for entry in _entries(folder)]


def _index(files: Iterable[str]) -> Index:
    index = collections.defaultdict[str, list[str]](list)
    for file in filter(is_picture_file, files):
        name = composed(Path(file).name)
        stem = name.rpartition(".")[0] if is_picture(name) else name
        for key in {name, stem, name.casefold(), stem.casefold(), _as_uploaded(name)}:
            index[key].append(file)
    return index


def _look_up(name: _Name, index: Index) -> list[str]:
    return next((index[key] for key in name.keys if key in index), [])
