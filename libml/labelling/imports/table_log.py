"""A pile's note of the tables that it last wrote, and of the record that they were made from."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
from dataclasses import dataclass, field
from pathlib import Path

from libml.labelling.record.events import Event
from libml.labelling.record.log import PileRecord
from libml.utils.errors import UserError
from libml.utils.files import read_json, write_json

LABELS, COUNTS = "labels.csv", "counts.csv"
NOTE = ".written.json"


@dataclass
class TableLog:
    """Without its file, every table counts as edited, and the record is compared with them."""

    # For each table, the hashes that it may have if nobody has edited it.
    hashes: dict[str, list[str]] = field(default_factory=dict)
    record: list[object] = field(default_factory=list)  # Its fingerprint. Format 1 kept none.
    setup: list[Event] = field(default_factory=list)  # The events that no table could restore.

    @classmethod
    def read(cls, folder: Path) -> TableLog:
        """That of the pile in the folder."""
        with contextlib.suppress(UserError, TypeError, ValueError):
            note = dict(read_json(folder / NOTE))
            hashes = {name: list(note.get(name, ())) for name in (LABELS, COUNTS)}
            return cls(hashes, list(note.get("record", ())), list(note.get("setup", ())))
        return cls()

    def write(self, folder: Path) -> None:
        """Keep it in the pile's folder."""
        write_json(folder / NOTE, {**self.hashes, "record": self.record, "setup": self.setup})

    def is_backed_by(self, record: PileRecord) -> bool:
        """Whether the record is known to hold all that the tables were made from."""
        match self.record:
            case [int(length), str(sha256)]:
                return record.begins_with(length, sha256)
        return False


def hash_of(data: bytes) -> str:
    """Of a table's contents."""
    return hashlib.sha256(data).hexdigest()


def free_name(path: Path, word: str) -> Path:
    """For a version of the file that is kept, such as labels_edited_1.csv."""
    names = (path.with_stem(f"{path.stem}_{word}_{number}") for number in itertools.count(1))
    return next(name for name in names if not name.exists())
