"""Finds the picture files in a folder."""

import contextlib
import itertools
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

JPEG = ".jpg", ".jpeg", ".jpe", ".jfif"
_SUFFIXES = (
    *JPEG,
    *(".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".pgm", ".ppm", ".pnm", ".avif"),
    *(".heic", ".heif", ".hif", ".dcm", ".dicom", ".ima"),
)
RECORD = "answers.jsonl"  # The file in a pile's folder that has its answers.
# What desktops and file servers leave among people's files: thumbnails, snapshots and recycle bins.
_LITTER = re.compile(
    r"\..*|__macosx|__pycache__|desktop\.ini|thumbs\.db|lost\+found|system volume information"
    r"|\$recycle\.bin|recycler|[#@]recycle|network trash folder|temporary items"
    r"|@eadir|[#~]snapshot|@recently-snapshot|@(shared?snap|transcode|tmp)|dicomdir",
    re.IGNORECASE | re.DOTALL,
)


def is_picture(path: str) -> bool:
    """Whether the name is that of a picture."""
    return path.lower().endswith(_SUFFIXES)


def is_picture_file(path: str) -> bool:
    """The same for a file, which may be DICOM under a scanner's name, as IM0001 or 1.2.840.7."""
    if is_picture(path):
        return True
    if Path(path).suffix.strip(".0123456789") or not os.path.isfile(path):  # noqa: PTH113 (never raises)
        return False
    with contextlib.suppress(OSError), Path(path).open("rb") as file:
        return is_dicom(file.read(132))
    return False


def is_dicom(start: bytes) -> bool:
    """From a file's first bytes. The 128 before its mark may be anything, even a TIFF's header."""
    return start[128:132] == b"DICM"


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
        kept = [e for e in entries if not _LITTER.fullmatch(e.name)]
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
