"""A user's own network or method, named as `package.module:name`."""

import importlib
import re
import sys
from pathlib import Path
from typing import Any

from libml.core.errors import explained


def is_import_path(text: str) -> bool:
    """Whether the text has that form."""
    return bool(re.fullmatch(r"\w+(\.\w+)*:\w+", text))


def imported(path: str, called: str) -> Any:
    """What the path names. `called` is how an error speaks of it."""
    module, name = path.split(":")
    if (here := str(Path.cwd())) not in sys.path:  # An installed command does not look there.
        sys.path.append(here)
    with explained(f"Cannot import {called}, from here or $PYTHONPATH", Exception):
        return getattr(importlib.import_module(module), name)
