"""`--flagfile`: absl's format, one flag per line, read as editors and people write it.

absl's own reader trips on a byte order mark, and takes stray spaces and quotes into the value.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from libml.utils.errors import UserError, explained

_WITH_VALUE = re.compile(r"""(--?[\w.]+)(?:\s*=\s*|\s+)(["']?)(.*)\2""")
_MORE_THAN_A_FLAG = re.compile(r"\s(--\w|#\s|\\$)")


def expand_flagfiles(arguments: Sequence[str], opened: tuple[Path, ...] = ()) -> Iterator[str]:
    """The arguments, with each --flagfile replaced by the flags in it."""
    remaining = iter(arguments)
    for argument in remaining:
        flag, equals, value = argument.partition("=")
        if flag in ("--flagfile", "-flagfile"):
            path = Path(value if equals else next(remaining, "")).expanduser()
            if path in opened:
                raise UserError(f"The flag file {path} includes itself.")
            yield from expand_flagfiles(list(_flags_in(path)), (*opened, path))
        else:
            yield argument


def _flags_in(path: Path) -> Iterator[str]:
    with explained(f"Cannot read the flag file {path} as UTF-8 text", UnicodeError):
        text = path.read_text(encoding="utf-8-sig")
    if not text.strip():
        raise UserError(f"The flag file {path} is empty.")
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or line.startswith(("#", "//")):
            continue
        match = _WITH_VALUE.fullmatch(line)
        if not (match and match[2]) and _MORE_THAN_A_FLAG.search(line):
            raise UserError(f"Line {number} of {path} must hold one flag and nothing else: {line}")
        yield f"{match[1]}={match[3]}" if match else line
