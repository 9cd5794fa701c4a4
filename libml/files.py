"""Writing files whole, and reading them with errors that name them."""

import contextlib
import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from libml.errors import explained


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


def write_json(path: Path, value: Any) -> None:
    """Write JSON laid out as the original's."""
    with replacing(path) as file:
        file.write(json.dumps(value, sort_keys=True, indent=4).encode() + b"\n")


def read_json(path: Path) -> Any:
    """Read JSON, or fail with the file's name."""
    with explained(f"Cannot read {path}", ValueError):
        return json.loads(path.read_bytes())


@contextlib.contextmanager
def reading_npz(path: Path) -> Iterator[Mapping[str, np.ndarray]]:
    """The arrays of an .npz file, never unpickled. A ValueError inside names the file."""
    damage = ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error
    with (
        explained(f"Cannot read {path}", *damage),
        path.open("rb") as file,
        np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays,
    ):
        yield arrays


def digest(value: Any) -> str:
    """A hash, in hexadecimal, of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
