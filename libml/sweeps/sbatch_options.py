"""The options that a user gives for sbatch, apart from those that the sweep must act on."""

import argparse
import re
import shlex
from typing import NamedTuple, NoReturn, Self

from libml.utils.errors import UserError, explained

_SET_BY_THE_SWEEP = {"output": "o", "error": "e", "chdir": "D", "wrap": ""}
_NO_ID_AT_ONCE = {"wait": "W", "help": "h", "usage": "", "version": "V"}


class SbatchOptions(NamedTuple):
    """What `--sbatch` says."""

    others: list[str]  # These go into the script as they are.
    at_once: int  # The most tasks that run at a time, or 0 for any number.
    clusters: str
    test_only: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        """--quiet is dropped, since it would hide the job's id."""
        with explained(f"Cannot read --sbatch={text}", ValueError):
            words = shlex.split(text)
        for word in (word for word in words if not word.isprintable()):
            raise UserError(f"--sbatch has a line break or another control character: {word!r}")
        parser, refused = _Parser(add_help=False), _SET_BY_THE_SWEEP | _NO_ID_AT_ONCE
        for name, letter in refused.items():
            parser.add_argument(f"--{name}", *[f"-{letter}"] * bool(letter), nargs="?", const=True)
        parser.add_argument("--array", "-a", default="%0")
        parser.add_argument("--clusters", "-M", default="")
        parser.add_argument("--quiet", "-Q", action="store_true")
        parser.add_argument("--test-only", action="store_true")
        found, others = parser.parse_known_args(words)
        for name in filter(vars(found).get, refused):
            why = (
                "the sweep sets itself" if name in _SET_BY_THE_SWEEP else "gives no job id at once"
            )
            raise UserError(f"--sbatch cannot have --{name}, which {why}.")
        if not re.fullmatch("%[0-9]+", found.array):
            raise UserError(
                f"--sbatch cannot have --array={found.array}, whose range the sweep sets itself. "
                "To run at most 4 tasks at a time, write --array=%4."
            )
        others += [f"--clusters={found.clusters}"] * bool(found.clusters)
        return cls(others, int(found.array[1:]), found.clusters, found.test_only)


class _Parser(argparse.ArgumentParser):
    """It takes abbreviations, as sbatch does."""

    def error(self, message: str) -> NoReturn:
        raise UserError(f"Cannot read --sbatch: {message}")
