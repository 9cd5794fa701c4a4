"""What became of the last attempt at a sweep's run, which the run's own folder cannot tell."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from libml.sweeps.sweep_file import PlannedRun
from libml.utils.errors import explained
from libml.utils.files import digest, read_json, write_json

FOLDER = ".attempts"  # In the run's `train_dir`.


class Attempt(NamedTuple):
    """A task that was given to Slurm, or else a failure on this machine."""

    task: str = ""  # As JOB_INDEX.
    user: str = ""
    log: str = ""  # From the `train_dir`.
    cause: str = ""
    cluster: str = ""  # If Slurm named one, as it does under --clusters.

    @classmethod
    def of(cls, run: PlannedRun) -> Attempt | None:
        """The last one, if there was any."""
        if not (path := _path(run)).exists():
            return None
        with explained(f"{path} is damaged", TypeError):
            return cls(**read_json(path))

    def write(self, run: PlannedRun) -> None:
        """Make it the run's last."""
        write_json(_path(run), self._asdict())


def forget_attempt(run: PlannedRun) -> None:
    """As a new one begins."""
    with explained(f"Cannot delete {_path(run)}"):
        _path(run).unlink(missing_ok=True)


def _path(run: PlannedRun) -> Path:
    """It goes by the run's settings, so the sweep file may be edited and the folder moved."""
    own = {name: value for name, value in run.settings.items() if name != "train_dir"}
    return run.train_dir() / FOLDER / f"{digest([run.method, own])[:16]}.json"
