"""Failures that the user can mend, as opposed to bugs."""

import contextlib
import errno
import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path

CAUSE_FILE = "FEWLABELS_CAUSE"  # A sweep names the file that its run leaves its error in.
_OUT_OF_MEMORY = (
    "Out of memory. Use fewer or smaller images (--image_size), or a machine with more."
)


class UserError(Exception):
    """A failure whose message names its cause. Commands print it with no traceback.

    Example:
        >>> from fewlabels import FixMatch
        >>> try:
        ...     FixMatch(confidence=2)
        ... except UserError as error:
        ...     print(error)
        --confidence must be from 0 to 1, not 2.
    """


class UsageError(UserError):
    """A command line that cannot be parsed. Commands end with status 2."""


class LaterFormat(UserError):
    """A stored file that this version must neither read nor replace."""

    def __init__(self, path: object) -> None:
        super().__init__(f"{path} was written by a later version of fewlabels.")


@contextlib.contextmanager
def explained(problem: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turn an OSError, or an exception of the other kinds, into `UserError("problem: cause")`."""
    caught: tuple[type[Exception], ...] = (OSError, *kinds)
    try:
        yield
    except (UserError, MemoryError):
        raise
    except caught as error:
        lines = str(getattr(error, "strerror", None) or error).strip().splitlines()
        raise UserError(f"{problem}: {lines[0] if lines else type(error).__name__}") from error


@contextlib.contextmanager
def _memory_explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        tensorflows = type(error).__name__ == "ResourceExhaustedError"  # It may not be loaded.
        if (
            isinstance(error, MemoryError)
            or tensorflows
            or getattr(error, "errno", 0) == errno.ENOMEM
        ):
            raise UserError(_OUT_OF_MEMORY) from error
        raise


@contextlib.contextmanager
def as_command() -> Iterator[None]:
    """End with one line and status 1 on a UserError, or with status 130 on Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        if (
            type(sys.stdout.buffer) is io.FileIO
        ):  # Unbuffered, it would drop the rest of a short write.
            sys.stdout = open(sys.stdout.fileno(), "w", 1, sys.stdout.encoding, closefd=False)  # noqa: SIM115
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _memory_explained():
            yield
        sys.stdout.flush()
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        if file := os.environ.get(CAUSE_FILE):
            with contextlib.suppress(OSError):
                Path(file).write_text(str(error), "utf-8", "backslashreplace")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:  # A job's log has filled its disk, or `head` has seen enough.
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EPIPE):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes once more as it exits.
        closed = error.errno == errno.EPIPE
        sys.exit(1 if closed else f"error: Cannot write the output: {error.strerror}")
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        sys.exit(130)
