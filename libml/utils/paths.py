"""Paths in what is made to be sent, which must not show where a user keeps things."""

import os
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any


def without_place(text: str) -> str:
    """Only the last part of a path that starts at a root, a drive or a home, or leads upward."""
    path = PureWindowsPath(text)  # It takes both kinds of slash.
    return path.name if path.anchor or text.startswith("~") or ".." in path.parts else text


def without_places(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The same for each setting. A folder to look in is left out altogether."""

    def elided(name: str, value: Any) -> Any:
        if not isinstance(value, str) or without_place(value) == value:
            return value
        return "" if name.endswith("_dir") else without_place(value)

    return {name: elided(name, value) for name, value in settings.items()}


def relative(path: str | Path, folder: Path) -> str:
    """The way from the folder to the path; the whole path if it is on another Windows drive."""
    try:
        return os.path.relpath(path, folder)
    except ValueError:
        return os.fspath(path)
