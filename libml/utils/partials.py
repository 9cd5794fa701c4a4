"""Names for what is being written, by which a later writer knows what a killed one left."""

import contextlib
import functools
import os
import re
import shutil
import socket
import time
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path

_NAME = re.compile(r"\..*\.([0-9a-f]{8})-([0-9]+)-[0-9a-f]{12}\.partial", re.DOTALL)
_ABANDONED_SECONDS = 24 * 3600


def partial_for(path: Path) -> Path:
    """A name beside the path that no other writer has. Dead writers' are deleted first."""
    _sweep_once(path.parent)
    stem = os.fsencode(path.name)[:80].decode(errors="ignore")
    return path.with_name(f".{stem}.{_machine()}-{os.getpid()}-{uuid.uuid4().hex[:12]}.partial")


@contextlib.contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `path` once it is whole, unless another job was first."""
    (partial := partial_for(path)).mkdir(parents=True)
    try:
        yield partial
        try:
            partial.rename(path)
        except OSError:
            if not path.exists():
                raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def sweep(folder: Path) -> None:
    """Delete the folder's partials whose writer is dead, or has left them alone for a day."""
    with contextlib.suppress(OSError):
        for path in folder.glob(".*.partial"):
            if (match := _NAME.fullmatch(path.name)) and _abandoned(path, *match.groups()):
                remove(path)


def remove(path: Path) -> None:
    """A file or a whole folder, if it is there. A link is removed, and not followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


_sweep_once = functools.cache(sweep)


def _abandoned(path: Path, machine: str, pid: str) -> bool:
    if machine == _machine() and Path("/proc/self").exists():
        return not Path("/proc", pid).exists()
    newest = max(one.stat().st_mtime for one in [path, *path.glob("*")])
    return time.time() - newest > _ABANDONED_SECONDS


@functools.cache
def _machine() -> str:
    """Containers may share a host's name, but then not their processes' numbers."""
    space = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return f"{zlib.crc32(f'{socket.gethostname()} {space}'.encode()):08x}"
