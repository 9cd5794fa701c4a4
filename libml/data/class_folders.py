"""Copies of pictures in a folder for each class, with a note of which ones a model put there."""

import itertools
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from libml.data.reuse import content_hash, content_hashes
from libml.data.source import MODEL
from libml.data.walk import composed, listing
from libml.utils.console import counted
from libml.utils.errors import LaterFormat, UserError, explained
from libml.utils.files import read_json, replacing, write_json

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


def copy_into(target: Path, rows: Sequence[Labelled], cache_dir: str) -> dict[str, str]:
    """Earlier copies that are out of date go, unless they were edited or their original is gone.

    Returns the hash of each unedited copy that has no original among the rows, by CLASS/NAME.
    """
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
        originals, left = set(hashes), dict[str, str]()
        for name in sorted(earlier.keys() - copies.keys()):
            path, unedited = target / name, holds(name, earlier[name][1])
            if unedited and earlier[name][1] in originals:
                path.unlink()
                _remove_if_empty(path.parent)
            elif path.exists():
                copies[name] = earlier[name]
                left |= {name: earlier[name][1]} if unedited else {}
        write_json(target / _NOTE, {"format": _FORMAT, "copies": copies})
    return left


def move_out(target: Path, names: Sequence[str], into: Path) -> None:
    """Move some of the copies, given as CLASS/NAME, to the same places in another folder."""
    with explained(f"Cannot move copies from {target} to {into}"):
        for name in names:
            places = (into / one for one in _numbered(*os.path.splitext(name)))  # noqa: PTH122
            place = next(one for one in places if not os.path.lexists(one))
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(target / name, place)
            _remove_if_empty((target / name).parent)
        left = {name: noted for name, noted in _noted(target).items() if (target / name).exists()}
        write_json(target / _NOTE, {"format": _FORMAT, "copies": left})


def _remove_if_empty(folder: Path) -> None:
    if not any(folder.iterdir()):
        folder.rmdir()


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
