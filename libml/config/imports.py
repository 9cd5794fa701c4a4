"""A user's own network or method, named as `package.module:name`."""

import contextlib
import importlib.util
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from libml.utils.errors import explained


def is_import_path(text: str) -> bool:
    """Whether the text has that form."""
    return bool(re.fullmatch(r"\w+(\.\w+)*:\w+", text))


def imported(path: str, called: str) -> Any:
    """What the path names. `called` is how an error speaks of it."""
    module, name = path.split(":")
    here = str(Path.cwd())  # An installed command does not look there.
    if here not in sys.path and not _on_the_path(path):
        sys.path.append(here)
    with explained(f"Cannot import {called}, from here or $PYTHONPATH", Exception):
        return getattr(importlib.import_module(module), name)


def origin(path: str) -> list[str]:
    """Where `imported` would find the path's top module or package. No code is run."""
    top = re.split("[.:]", path)[0]
    spec = _on_the_path(path) or PathFinder.find_spec(top, [str(Path.cwd())])
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    return [str(Path(place).resolve()) for place in places if place]


def _on_the_path(path: str) -> ModuleSpec | None:
    with contextlib.suppress(ValueError):  # A script's or a notebook's own module has no spec.
        return importlib.util.find_spec(re.split("[.:]", path)[0])
    return None
