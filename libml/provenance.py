"""What a run was started with, beyond its settings."""

import datetime
import importlib.metadata
import platform
import sys
from typing import Any

import numpy as np

from libml.backend import tf
from libml.console import note


def with_this_start(
    starts: list[dict[str, Any]], device: str, data: dict[str, str]
) -> list[dict[str, Any]]:
    """A run's starts and this one. Notes what has changed since the last."""
    installed = importlib.metadata.distributions(name="fewlabels")
    packages = {
        "fewlabels": next((found.version for found in installed), "not installed"),
        "python": platform.python_version(),
        "tensorflow": tf.__version__,
        "keras": tf.keras.version(),
        "numpy": np.__version__,
    }
    if starts:
        before = starts[-1]["packages"] | {"device": starts[-1]["device"]}
        for name, now in (packages | {"device": device}).items():
            if before.get(name, now) != now:
                note(f"This run's {name} was {before[name]}, and is now {now}.")
    time = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    start = {"time": time, "command": sys.orig_argv, "packages": packages}
    return [*starts, start | {"device": device, "data": data}]
