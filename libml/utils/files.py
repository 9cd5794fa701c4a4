"""Writing files whole, and reading them with errors that name them."""

import contextlib
import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from libml.utils.errors import UserError, explained
from libml.utils.partials import partial_for

_SMALL_BYTES, _MOST_SMALL = 1 << 20, 64


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    partial = partial_for(path)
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


def add_rows(folder: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Add a file to a cache's folder of .npz files. Many small ones are joined into one."""
    write_npz(folder / f"{uuid.uuid4().hex}.npz", arrays)
    with contextlib.suppress(OSError):  # Another process may be joining them too.
        small = [path for path in folder.glob("*.npz") if path.stat().st_size < _SMALL_BYTES]
        if len(small) >= _MOST_SMALL:
            parts = [{name: array[:0] for name, array in arrays.items()}]
            for path in small:
                with contextlib.suppress(UserError):  # A damaged one is dropped.
                    parts.append(read_npz(path))
            joined = {name: np.concatenate([part[name] for part in parts]) for name in arrays}
            write_npz(folder / f"{uuid.uuid4().hex}.npz", joined)
            for path in small:
                path.unlink()


def digest(value: Any) -> str:
    """A hash, in hexadecimal, of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
