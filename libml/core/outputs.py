"""A command replaces a file only if it wrote those very bytes itself, or is told to."""

import contextlib
import hashlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from libml.core.errors import UserError, explained
from libml.core.files import cache_root, replacing


@dataclass(frozen=True)
class Output:
    """A file that a command is to write. Making one refuses, before the work, what would fail."""

    path: Path
    command: str
    overwrite: bool = False

    def __post_init__(self) -> None:
        self._check()

    @contextlib.contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        """The file takes its place once it is whole."""
        with replacing(self.path) as file:
            yield file
            self._check()  # It may have been edited while the command worked.
        with contextlib.suppress(OSError):  # Then the next time takes --overwrite.
            (receipt := self._receipt()).parent.mkdir(parents=True, exist_ok=True)
            receipt.touch()

    def write(self, text: str) -> None:
        """In UTF-8. A file's name keeps its own bytes."""
        with self.writing() as file:
            file.write(text.encode(errors="surrogateescape"))

    def _check(self) -> None:
        path = self.path
        with explained(f"Cannot write {path}"):
            if path.exists() and not path.is_file():
                raise UserError(f"Cannot write {path}: it is not a plain file.")
            folder = next(parent for parent in path.absolute().parents if parent.exists())
            tempfile.TemporaryFile(dir=folder).close()
            if (
                path.exists()
                and path.stat().st_size
                and not (self.overwrite or self._receipt().exists())
            ):
                raise UserError(
                    f"{path} exists, and is not as `fewlabels {self.command}` wrote it. Name "
                    "another file, or pass --overwrite to lose what it holds."
                )

    def _receipt(self) -> Path:
        """An empty file in the cache, named by the hash of the contents."""
        with self.path.open("rb") as file:
            contents = hashlib.file_digest(file, "sha256").hexdigest()
        return cache_root("") / "written" / f"{self.command}-{contents[:32]}"
