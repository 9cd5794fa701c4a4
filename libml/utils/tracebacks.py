"""Finds the line of a user's code that a failure came from."""

import linecache
import sys
from collections.abc import Iterable
from types import FrameType

_LIBRARIES = sys.stdlib_module_names | {"keras", "libml", "numpy", "tensorflow"}


def users_line(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The first of the frames that is in no library, with its text, on lines of their own."""
    for frame, number in frames:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
            file = frame.f_code.co_filename
            return f"\n  {file}, line {number}:\n    {linecache.getline(file, number).strip()}"
    return ""
