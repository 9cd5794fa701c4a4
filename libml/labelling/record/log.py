"""A pile's record: all that was ever said about it, as lines of JSON that are only added to."""

import contextlib
import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from libml.data.walk import RECORD
from libml.labelling.record.events import FORMAT, LOST, Event, parsed
from libml.utils.errors import LaterFormat, explained
from libml.utils.locks import locked


class PileRecord:
    """Any number of threads and processes may share one. Its `events` are as last read.

    A damaged line stays in the file, and keeps its place among the events as one that is `LOST`.
    """

    def __init__(self, folder: Path) -> None:
        self.path, self.events = folder / RECORD, list[Event]()
        self._whole, self._seen = b"", (0, 0, 0)  # The bytes of those events; the file's state.
        self._guard, self._holding = threading.RLock(), False

    def refresh(self) -> None:
        """Read what others have added. If the file was replaced, `events` is a new list."""
        if self._state() != self._seen:
            with self.held():
                pass

    @contextlib.contextmanager
    def held(self) -> Iterator[Callable[[Event], None]]:
        """Keep other writers out, and give a function that adds an event for good."""
        with self._guard, contextlib.ExitStack() as stack:
            if not self._holding:
                with explained(f"Cannot write in {self.path.parent}"):
                    self.path.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(locked(self.path.with_name(".lock"), "this pile", wait=True))
                stack.callback(setattr, self, "_holding", False)
                self._holding = True
                self._read()
            yield self._add

    def fingerprint(self) -> tuple[int, str]:
        """The length and the hash of all that has been read, but for the line with the format."""
        body = self._whole.partition(b"\n")[2]
        return len(body), hashlib.sha256(body).hexdigest()

    def begins_with(self, length: int, sha256: str) -> bool:
        """Whether it still holds all that it held when it had that fingerprint."""
        return hashlib.sha256(self._whole.partition(b"\n")[2][:length]).hexdigest() == sha256

    def _state(self) -> tuple[int, int, int]:
        with contextlib.suppress(OSError):
            stat = self.path.stat()
            return stat.st_ino, stat.st_size, stat.st_mtime_ns
        return 0, 0, 0

    def _read(self) -> None:
        if (state := self._state()) == self._seen:
            return
        with explained(f"Cannot read {self.path}"):
            data = self.path.read_bytes() if self.path.exists() else b""
        if not data.startswith(self._whole):
            self._whole, self.events = b"", []
        end, new = len(self._whole), []
        for line in data[end:].splitlines(keepends=True):
            try:
                new += [parsed(line)] if line.strip() else []
            except ValueError:
                if not line.endswith((b"\n", b"\r")):
                    break  # Its writer was cut off, and so never reported it as saved.
                new.append({"do": LOST, "line": data.count(b"\n", 0, end) + 1})
            end += len(line)
        if any(first.get("format", 0) > FORMAT for first in (self.events or new)[:1]):
            raise LaterFormat(self.path)
        self.events += new
        self._whole, self._seen = data[:end], state

    def _add(self, event: Event) -> None:
        events = [event] if self.events else [{"format": FORMAT}, event]
        data = b"\n" * (self._whole[-1:] not in b"\n")  # An editor may have dropped the last one.
        data += b"".join(json.dumps(one, separators=(",", ":")).encode() + b"\n" for one in events)
        with (
            explained(f"Nothing was saved, since {self.path} cannot be written"),
            self.path.open("ab", buffering=0) as file,
        ):
            try:
                self._raise_format()
                file.truncate(len(self._whole))
                rest = memoryview(data)
                while rest:
                    rest = rest[file.write(rest) :]
                os.fsync(file.fileno())
                if not self.events:
                    _sync_name(self.path)
            except BaseException:
                file.truncate(len(self._whole))
                raise
        self._read()

    def _raise_format(self) -> None:
        """So that earlier versions refuse the new events. Nothing else is ever written over."""
        if found := re.match(rb'[^\n]*"format": ?(1)\b', self._whole):
            with self.path.open("r+b") as file:
                file.seek(found.start(1))
                file.write(str(FORMAT).encode())


def _sync_name(path: Path) -> None:
    """So that a new file outlasts a power cut. Not every system can."""
    with contextlib.suppress(OSError):
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
