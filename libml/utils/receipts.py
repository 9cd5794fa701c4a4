"""Small facts about this user's own files, kept in the default cache, where no run can put one."""

import contextlib
import os
from pathlib import Path
from typing import Any

from libml.utils.errors import UserError
from libml.utils.files import cache_root, digest, replacing

RECEIPTS = "receipts"


def keep(kind: str, key: Any, text: str = "") -> None:
    """Remember the text under a key that JSON can hold, if the cache can be written."""
    if kept(kind, key) != text:
        with contextlib.suppress(UserError), replacing(_file(kind, key)) as file:
            file.write(os.fsencode(text))


def kept(kind: str, key: Any) -> str | None:
    """The text, if there is one."""
    with contextlib.suppress(OSError):
        return os.fsdecode(_file(kind, key).read_bytes())
    return None


def _file(kind: str, key: Any) -> Path:
    return cache_root("") / RECEIPTS / f"{kind}-{digest(key)[:32]}"
