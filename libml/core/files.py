"""Writing files whole, and reading them with errors that name them."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from libml.core.errors import explained


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    partial = path.with_name(f".{path.name}.partial")
    with explained(f"Cannot write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def cache_root(cache_dir: str) -> Path:
    """The folder that `--cache_dir` stands for."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(cache_dir).expanduser() if cache_dir else home / "fewlabels"


def write_json(path: Path, value: Any) -> None:
    """Write JSON laid out as the original's."""
    with replacing(path) as file:
        file.write(json.dumps(value, sort_keys=True, indent=4).encode() + b"\n")


def read_json(path: Path) -> Any:
    """Read JSON, or fail with the file's name."""
    with explained(f"Cannot read {path}", ValueError):
        return json.loads(path.read_bytes())


def write_npz(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an .npz file. Nothing is pickled."""
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_npz(path: Path) -> dict[str, np.ndarray]:
    """The arrays of an .npz file. Nothing is unpickled."""
    # One changed byte can raise almost any exception from the zip and header parsers.
    with (
        explained(f"Cannot read {path}", Exception),
        path.open("rb") as file,
        np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays,
    ):
        return dict(arrays)


def digest(value: Any) -> str:
    """A hash, in hexadecimal, of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
