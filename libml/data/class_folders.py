"""Copies of pictures in a folder for each class, with a note of which ones a model put there."""

import itertools
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from libml.core.console import counted
from libml.core.errors import LaterFormat, UserError, explained
from libml.core.files import read_json, replacing, write_json
from libml.data.reuse import content_hash, content_hashes
from libml.data.source import MODEL
from libml.data.walk import composed, listing

_NOTE, _FORMAT = ".fewlabels.json", 1
_LONGEST = 120  # Bytes of a name.


class Labelled(NamedTuple):
    """A picture's file, its label or none, and who gave that."""

    path: str
    label: str
    source: str


def check_target(target: Path, images: Iterable[str | Path]) -> None:
    """Refuse a folder that holds other things, or whose copies would join those images."""
    with explained(f"Cannot write {target}"):
        for place in map(Path, images):
            if target.resolve().is_relative_to(place.expanduser().resolve()):
                raise UserError(f"{target} is inside {place}, so the copies would join its images.")
        if target.exists() and listing(target) and not (target / _NOTE).exists():
            raise UserError(f"{target} is not empty. Name a new folder for the copies.")


def copy_into(target: Path, rows: Sequence[Labelled], cache_dir: str) -> None:
    """Earlier copies that are out of date go, unless they were edited or their original is gone."""
    earlier, hashes = _noted(target), content_hashes([row.path for row in rows], cache_dir)
    folders, copies = _folder_names(row.label for row in rows), dict[str, list[str]]()
    names, taken = dict[str, Iterator[str]](), set[str]()

    def holds(name: str, wanted: str) -> bool:
        return (target / name).is_file() and content_hash(target / name) == wanted

    with explained(f"Cannot copy the images into {target}"):
        for row, own in zip(rows, hashes, strict=True):
            stem, suffix = os.path.splitext(composed(Path(row.path).name))  # noqa: PTH122
            start = f"{folders[row.label]}/{_safe(stem)}"
            for name in names.setdefault(start + suffix, _numbered(start, suffix)):
                fits = not os.path.lexists(target / name) or (name in earlier and holds(name, own))
                if fits and name.casefold() not in taken:
                    taken.add(name.casefold())
                    copies[name] = [row.source, own]
                    break
        # First, so that no guess ever lies there without its note.
        write_json(target / _NOTE, {"format": _FORMAT, "copies": earlier | copies})
        for row, name in counted(zip(rows, copies, strict=True), len(rows), "copying"):
            if not (target / name).exists():
                with Path(row.path).open("rb") as original, replacing(target / name) as copy:
                    shutil.copyfileobj(original, copy)
        originals = set(hashes)
        for name in earlier.keys() - copies.keys():
            path = target / name
            if earlier[name][1] in originals and holds(name, earlier[name][1]):
                path.unlink()
                if not any(path.parent.iterdir()):
                    path.parent.rmdir()
            elif path.exists():
                copies[name] = earlier[name]
        write_json(target / _NOTE, {"format": _FORMAT, "copies": copies})


def guessed_in(folder: Path) -> set[str]:
    """The copies below it that lie where a model put them, as CLASS/NAME."""
    return {name for name, (source, _) in _noted(folder).items() if source == MODEL}


def _noted(folder: Path) -> dict[str, list[str]]:
    if not (path := folder / _NOTE).exists():
        return {}
    with explained(f"{path} is damaged", KeyError, TypeError, ValueError, AttributeError):
        if (note := read_json(path))["format"] > _FORMAT:
            raise LaterFormat(path)
        inside = (name for name in note["copies"] if re.fullmatch(r"[^./\\][^/\\]*/[^/\\]+", name))
        return {name: [*note["copies"][name]] for name in inside}


def _folder_names(labels: Iterable[str]) -> dict[str, str]:
    """They stay apart also where letter case does not count."""
    found, taken = dict[str, str](), set[str]()
    for label in sorted(set(labels)):
        free = (n for n in _numbered(_safe(label or "unlabeled"), "") if n.casefold() not in taken)
        found[label] = next(free)
        taken.add(found[label].casefold())
    return found


def _numbered(stem: str, suffix: str) -> Iterator[str]:
    yield stem + suffix
    yield from (f"{stem}_{number}{suffix}" for number in itertools.count(2))


def _safe(name: str) -> str:
    """A name that every common file system takes, and that is not hidden."""
    short = os.fsencode(name)[:_LONGEST].decode(errors="ignore") or "_"
    return re.sub(r'[\0-\x1f/\\:*?"<>|]|^\.|[. ]$', "_", short)
