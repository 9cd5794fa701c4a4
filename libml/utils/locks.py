"""Keeps two processes from working on the same files, on one machine or on several.

The system's `flock` ends with its process, but some cluster file systems lack it, and others hold
it on one node only. So its holder also keeps a lease: a file that it rewrites every few seconds,
and that another process takes over once it stays the same. filelock has leases too, but takes a
dead one over only with RENAME_EXCHANGE, which network file systems lack.
"""

import contextlib
import errno
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import filelock

from libml.utils.console import say
from libml.utils.errors import UserError, explained

_LEASE_SECONDS = 30.0
_NO_FLOCK = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524  # The last is Cray DVS's ENOTSUPP.


@contextlib.contextmanager
def locked(path: Path, what: str, wait: bool) -> Iterator[None]:
    """Hold the lock file that guards `what`. If another process has it, `wait` or refuse."""
    lease = path.with_name(f"{path.name}.lease")
    with contextlib.ExitStack() as held:
        with explained(f"Cannot lock {path}"):
            try:
                held.enter_context(_flock(path, what, wait))
            except OSError as error:
                if error.errno not in _NO_FLOCK:
                    raise
            held.enter_context(_renewed(lease, _take_lease(lease, what, wait)))
        yield


def is_held(path: Path) -> bool:
    """Whether a process seems to hold the lock. That is only a guess if the clocks differ."""
    lease = path.with_name(f"{path.name}.lease")
    with contextlib.suppress(OSError):
        fresh = time.time() - lease.stat().st_mtime < _LEASE_SECONDS
        return fresh and not _died_here(lease.read_bytes())
    return False


def _flock(path: Path, what: str, wait: bool) -> contextlib.AbstractContextManager[object]:
    lock = filelock.FileLock(path, fallback_to_soft=False)
    with contextlib.suppress(filelock.Timeout):
        return lock.acquire(blocking=False)
    if not wait:
        raise _busy(path, what)
    say(f"Waiting for another process that is at work on {what}.")
    return lock.acquire(poll_interval=0.5)


def _take_lease(path: Path, what: str, wait: bool) -> BinaryIO:
    """Only watching tells a live holder on another machine from a dead one: clocks may differ."""
    seen, since = None, time.monotonic()
    while True:
        with contextlib.suppress(FileExistsError):
            return path.open("xb", buffering=0)
        with contextlib.suppress(FileNotFoundError):
            holder = path.read_bytes()
            expired = holder == seen and time.monotonic() - since > _LEASE_SECONDS
            if expired or _died_here(holder):
                path.unlink()
                continue
            if seen is None:
                say(f"Waiting to see whether another process is still at work on {what}.")
            elif holder != seen and not wait:
                raise _busy(path, what)
            if holder != seen:
                seen, since = holder, time.monotonic()
        time.sleep(_LEASE_SECONDS / 60)


@contextlib.contextmanager
def _renewed(path: Path, file: BinaryIO) -> Iterator[None]:
    """Keep the open lease alive, and delete it at the end unless it has been taken over."""
    done = threading.Event()

    def renew() -> None:
        with contextlib.suppress(OSError):  # A full disk is reported by the work itself.
            file.seek(0)
            file.write(f"{socket.gethostname()} {os.getpid()} {time.time_ns()}\n".encode())
            os.fsync(file.fileno())

    def keep_renewing() -> None:
        while not done.wait(_LEASE_SECONDS / 10):
            renew()

    renew()
    (renewer := threading.Thread(target=keep_renewing, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        renewer.join()
        with contextlib.suppress(OSError):
            with file:
                own = os.path.samestat(os.fstat(file.fileno()), path.stat())
            if own:
                path.unlink()


def _died_here(holder: bytes) -> bool:
    host, _, rest = holder.decode(errors="replace").partition(" ")
    here = sys.platform == "linux" and host == socket.gethostname()
    return here and not Path("/proc", rest.partition(" ")[0]).exists()


def _busy(path: Path, what: str) -> UserError:
    return UserError(f"Another process is at work on {what}: it holds {path}.")
