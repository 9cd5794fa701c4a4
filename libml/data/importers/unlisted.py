"""The pictures that a table does not list. They are used only if the user says so."""

import functools
import os
from collections.abc import Collection
from pathlib import Path

from libml.data.walk import composed, files_under, is_picture_file, listing


def unlisted(folder: Path, listed: Collection[str]) -> list[str]:
    """The other pictures below the folder, and in any folder elsewhere that has a listed one."""
    real = functools.cache(os.path.realpath)

    def key(file: str) -> tuple[str, str]:
        home, name = os.path.split(file)
        return real(home), composed(name).casefold()

    known = set(map(key, listed))
    homes = [Path(home) for home in sorted({home for home, _ in known}) if os.access(home, os.R_OK)]
    elsewhere = [home for home in homes if not home.is_relative_to(folder)]
    files = [entry.path for home in elsewhere for entry in listing(home)]
    if len(elsewhere) < len(homes):  # Otherwise the table may lie among downloads.
        files += files_under(folder, readable_only=True)
    others = {key(file): file for file in files if is_picture_file(file)}
    return [file for place, file in others.items() if place not in known]
