"""A command replaces a file only if it wrote those very bytes there itself, or is told to."""

import contextlib
import hashlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from libml.utils.errors import UserError, explained
from libml.utils.files import replacing
from libml.utils.receipts import keep, kept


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
            file.flush()
            contents = _hash(Path(file.name))
        keep("output", self._key(), contents)

    def write(self, text: str) -> None:
        """In UTF-8. A file's name keeps its own bytes."""
        with self.writing() as file:
            file.write(text.encode(errors="surrogateescape"))

    def replaces(self) -> bool:
        """Whether there is something at its path."""
        return self.path.exists() and bool(self.path.stat().st_size)

    def _check(self) -> None:
        path = self.path
        with explained(f"Cannot write {path}"):
            if path.exists() and not path.is_file():
                raise UserError(f"Cannot write {path}: it is not a plain file.")
            folder = next(parent for parent in path.absolute().parents if parent.exists())
            tempfile.TemporaryFile(dir=folder).close()
            if (
                self.replaces()
                and not self.overwrite
                and kept("output", self._key()) != _hash(path)
            ):
                raise UserError(
                    f"{path} exists, and is not as `fewlabels {self.command}` wrote it there. Name "
                    "another file, or pass --overwrite to lose what it holds."
                )

    def _key(self) -> list[str]:
        return [self.command, str(self.path.parent.resolve()), self.path.name]


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
