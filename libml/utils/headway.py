"""Tells a batch script that lasting work was done, so that it knows when requeueing is no use."""

import contextlib
import os
from pathlib import Path


def made_headway() -> None:
    """Delete the file in which the script counts the starts that have saved nothing."""
    if file := os.environ.get("FEWLABELS_STALLS"):
        with contextlib.suppress(OSError):
            Path(file).unlink()
