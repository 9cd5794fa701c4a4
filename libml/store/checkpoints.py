"""Checkpoints: one .npz file of named variables, which opens without TensorFlow or pickle.

It is replaced atomically and carries checksums. `tf.train.Checkpoint` would silently omit Keras
layers that are kept in lists.
"""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from libml.backend.variables import Variables, unnumbered
from libml.embeddings.outliers import OutlierDetector
from libml.store.migrations import current_format, upgraded, upgraded_detector
from libml.utils.console import warn
from libml.utils.errors import LaterFormat, UserError, explained
from libml.utils.files import read_npz, write_npz
from libml.utils.paths import without_places

# No variable's path has a dot where these have.
_META, _DETECTOR, _PROBE = "meta.json", "no_class.", "network.probe"
_FIELDS = "settings", "classes", "shape", "reports", "pending", "backbone", "window"


@dataclass(frozen=True)
class Checkpoint:
    """A saved step of a run."""

    path: Path
    arrays: dict[str, np.ndarray]
    settings: dict[str, Any]
    classes: list[str]
    shape: tuple[int, ...]  # Of an image.
    reports: list[dict[str, float]]
    pending: dict[str, float]  # This step's scalars, if it stopped before their report was made.
    backbone: dict[str, str] = field(default_factory=dict)  # The frozen weights' file and hash.
    window: dict[str, str] = field(default_factory=dict)  # As in the run's record.
    detector: OutlierDetector | None = None  # When to say "no class", if ever.
    probe: np.ndarray | None = None  # What a user's network gave for some made-up images.

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        """Read a file of this or an earlier format, checking its sums."""
        arrays = read_npz(path)
        with explained(f"{path} is not a checkpoint", KeyError, TypeError, ValueError):
            meta = upgraded(json.loads(arrays.pop(_META).item()), path)
            fields = {name: meta[name] for name in _FIELDS}
            fields["shape"] = tuple(meta["shape"])
            names = [name for name in arrays if name.startswith(_DETECTOR)]
            if detector := {name.removeprefix(_DETECTOR): arrays.pop(name) for name in names}:
                fields["detector"] = OutlierDetector(**upgraded_detector(detector))
            fields["probe"] = arrays.pop(_PROBE, None)
            return cls(path, {unnumbered(name): array for name, array in arrays.items()}, **fields)

    @classmethod
    def find(cls, text: str) -> "Checkpoint":
        """Read a file, named with or without its .npz, or the newest one of a run folder."""
        given = Path(text).expanduser()
        for path in [
            *saved_in(given / "tf")[-1:],
            *saved_in(given)[-1:],
            given,
            Path(f"{given}.npz"),
        ]:
            if path.is_file():
                return cls.read(path)
        if Path(f"{given}.index").exists():
            raise UserError(f"{text} is a TensorFlow 1 checkpoint, which fewlabels cannot read.")
        runs = sorted(str(path.parent) for path in given.glob("*/tf"))
        hint = f" Name one run's folder, such as {runs[0]}." if runs else ""
        raise UserError(f"There is no checkpoint at {text}.{hint}")

    @property
    def run(self) -> Path:
        """The run's folder, if the file is still in it."""
        return self.path.absolute().parent.parent

    def restore(self, variables: Variables) -> None:
        """Assign every one of the variables, or none."""
        for name, variable in variables.items():
            found = self.arrays[name].shape if name in self.arrays else "missing"
            if found != tuple(variable.shape):
                raise UserError(
                    f"{self.path} does not fit these settings: {name} is {found} there and "
                    f"{tuple(variable.shape)} here."
                )
        for name, variable in variables.items():
            variable.assign(self.arrays[name])

    def write(self) -> None:
        """Write the file, whole or not at all. Whole paths are left to the run's folder."""
        fields = {name: getattr(self, name) for name in _FIELDS}
        fields |= {name: without_places(fields[name]) for name in ("settings", "backbone")}
        meta = json.dumps({"format": current_format(), **fields})
        detector = (
            {_DETECTOR + name: a for name, a in self.detector.arrays().items()}
            if self.detector
            else {}
        )
        probe = {} if self.probe is None else {_PROBE: self.probe}
        write_npz(self.path, self.arrays | detector | probe | {_META: np.array(meta)})


def checkpoint_path(folder: Path, images: int) -> Path:
    """The name of the checkpoint taken after that many labelled images."""
    return folder / f"model.ckpt-{images:010d}.npz"


def newest_whole(folder: Path) -> Checkpoint | None:
    """The checkpoint to resume from, if the folder has any. Later, damaged ones are set aside."""
    damaged: dict[Path, UserError] = {}
    for path in reversed(saved_in(folder)):
        try:
            checkpoint = Checkpoint.read(path)
        except LaterFormat:
            raise
        except UserError as error:
            damaged[path] = error
            continue
        for later, cause in damaged.items():
            with explained(f"Cannot set {later} aside"):
                kept = later.replace(later.with_suffix(".damaged"))
            warn(f"{str(cause).rstrip('.')}. It is kept as {kept.name}; resuming from {path.name}.")
        return checkpoint
    if damaged:
        raise UserError(
            f"{str(next(iter(damaged.values()))).rstrip('.')}, and there is no whole checkpoint "
            "before it. Start afresh with --rerun=NAME."
        )
    return None


def saved_in(folder: Path) -> list[Path]:
    """A folder's checkpoints, oldest first."""
    named = (re.fullmatch(r"model\.ckpt-([0-9]+)\.npz", path.name) for path in folder.glob("*.npz"))
    return [folder / match[0] for match in sorted(filter(None, named), key=lambda m: int(m[1]))]
