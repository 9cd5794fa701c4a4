"""One column of a table."""

import re
from dataclasses import dataclass
from pathlib import Path

from libml.data.importers.sheets import at
from libml.utils.errors import UserError

_YES, _NO = (rf"{n}([.,]0+)?(e\+?0+)?|{words}" for n, words in ((1, "true|yes"), (0, "false|no|")))


@dataclass(eq=False)
class Column:
    """Its name as written, and its cell in each of the file's `lines`."""

    name: str
    cells: list[str]
    lines: list[int]
    path: Path

    def is_called(self, pattern: str) -> bool:
        """Whether the pattern matches the name's key."""
        return bool(re.fullmatch(pattern, key_of(self.name)))

    def title(self) -> str:
        """How a sentence speaks of it."""
        return f"column {self.name.removeprefix('column ')}"

    def is_key(self) -> bool:
        """Whether it is an id that no two rows share."""
        return self.is_called(".*(id|key)") and len(set(self.cells)) == len(self.cells) > 2

    def odd_mark(self) -> UserError | None:
        """For the first cell that is neither yes nor no."""
        for line, cell in zip(self.lines, self.cells, strict=True):
            if not re.fullmatch(f"{_YES}|{_NO}", cell.lower()):
                problem = f"{self.name} is {cell!r}, not true or false, nor 1 or 0"
                return at(self.path, line, problem)
        return None

    def marks(self) -> list[bool]:
        """The cells as yes or no."""
        if error := self.odd_mark():
            raise error
        return [bool(re.fullmatch(_YES, cell.lower())) for cell in self.cells]


def key_of(name: str) -> str:
    """File Name, file_name and filename are one name."""
    return re.sub(r"[\s_-]", "", name.lower())


def named(columns: list[Column], name: str) -> list[Column]:
    """Those that a flag means by that name."""
    return [column for column in columns if key_of(column.name) == key_of(name)]
