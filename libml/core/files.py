"""Writing files whole, and reading them with errors that name them."""

import contextlib
import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from libml.core.errors import UserError, explained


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


def check_output(path: Path) -> None:
    """Refuse, before the work, a path that `replacing` cannot or must not take."""
    with explained(f"Cannot write {path}"):
        if path.exists() and not path.is_file():
            raise UserError(f"--output={path} must name a plain file.")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        tempfile.TemporaryFile(dir=folder).close()


def write_json(path: Path, value: Any) -> None:
    """Write JSON laid out as the original's."""
    with replacing(path) as file:
        file.write(json.dumps(value, sort_keys=True, indent=4).encode() + b"\n")


def read_json(path: Path) -> Any:
    """Read JSON, or fail with the file's name."""
    with explained(f"Cannot read {path}", ValueError):
        return json.loads(path.read_bytes())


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
