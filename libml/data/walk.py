"""Finds the picture files in a folder."""

import itertools
import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

JPEG = ".jpg", ".jpeg", ".jpe", ".jfif"
_SUFFIXES = (
    *JPEG,
    *(".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".pgm", ".ppm", ".pnm", ".avif"),
    *(".heic", ".heif", ".hif", ".dcm", ".dicom"),
)
RECORD = "answers.jsonl"  # The file in a pile's folder that has its answers.
_LITTER = ("__macosx", "__pycache__", "@eadir", "desktop.ini", "thumbs.db")


def is_picture(path: str) -> bool:
    """Whether the name is that of a picture."""
    return path.lower().endswith(_SUFFIXES)


def is_broken_link(path: str) -> bool:
    """It may stand for a picture, or for a folder on a disk that is not mounted."""
    return Path(path).is_symlink() and not os.path.exists(path)  # noqa: PTH110 (never raises)


def composed(name: str) -> str:
    """macOS spells accented letters in its own way."""
    return unicodedata.normalize("NFC", name)


def shared_start(paths: Iterable[Sequence[str]]) -> int:
    """How many folders they all begin with."""
    levels = zip(*paths, strict=False)
    return len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))


def listing(folder: Path | str) -> list[os.DirEntry[str]]:
    """What is in a folder, by name, without hidden files, desktops' litter and piles' folders."""
    with os.scandir(folder) as entries:
        kept = [e for e in entries if e.name[0] != "." and e.name.lower() not in _LITTER]
    return sorted(itertools.filterfalse(_is_a_piles, kept), key=lambda entry: composed(entry.name))


def _is_a_piles(entry: os.DirEntry[str]) -> bool:
    """`label` and `suggest` make such a folder where they are run, which may be among the data."""
    return entry.name.endswith("_labels") and Path(entry, RECORD).exists()


def is_folder(entry: os.DirEntry[str]) -> bool:
    """Also through a link, but not one that leads to itself."""
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112


def files_under(
    folder: Path | str,
    links: list[str] | None = None,
    above: tuple[Path, ...] = (),
    readable_only: bool = False,
) -> Iterator[str]:
    """The files at any depth. Links are followed and added to `links`, unless they lead back up."""
    above = (*above, Path(folder).resolve(), Path(folder).absolute().parent.resolve())
    if readable_only and not os.access(folder, os.R_OK | os.X_OK):
        return
    for entry in listing(folder):
        if entry.is_symlink():
            target = Path(os.path.realpath(entry))
            if any(place.is_relative_to(target) for place in above):
                continue
            if links is not None:
                links.append(entry.path)
        if is_folder(entry):
            yield from files_under(entry.path, links, above, readable_only)
        else:
            yield entry.path
