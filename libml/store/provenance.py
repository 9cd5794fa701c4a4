"""What a run was started with, beyond its settings."""

import datetime
import importlib.metadata
import platform
import shutil
import subprocess
import sys
from typing import Any

import numpy as np

from libml.backend.tensorflow import tf
from libml.store.released import ROOT
from libml.utils.console import note


def installed_version(package: str) -> str:
    """As pip has it, without importing the package."""
    installed = importlib.metadata.distributions(name=package)
    return next((found.version for found in installed), "not installed")


def commit() -> str:
    """The git commit of the clone that fewlabels runs from, if it runs from one."""
    if not ((ROOT / ".git").exists() and shutil.which("git")):
        return ""
    asked = subprocess.run(["git", "-C", ROOT, "rev-parse", "HEAD"], capture_output=True, text=True)
    return asked.stdout.strip() if asked.returncode == 0 else ""


def with_this_start(starts: list[dict[str, Any]], start: dict[str, Any]) -> list[dict[str, Any]]:
    """A run's starts, and this one with its time, command and versions. Notes what has changed."""
    packages = {
        "fewlabels": installed_version("fewlabels"),
        "python": platform.python_version(),
        "tensorflow": tf.__version__,
        "keras": tf.keras.version(),
        "numpy": np.__version__,
    }
    if starts:
        before = starts[-1]["packages"] | {"device": starts[-1]["device"]}
        for name, now in (packages | {"device": start["device"]}).items():
            if before.get(name, now) != now:
                note(f"This run's {name} was {before[name]}, and is now {now}.")
    time = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    start |= {"time": time, "command": sys.orig_argv, "packages": packages, "commit": commit()}
    return [*starts, start]
