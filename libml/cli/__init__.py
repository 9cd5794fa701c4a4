"""The `fewlabels` command."""

import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command."""
    from libml.cli.commands import run  # A method's script needs only the launcher.

    run(sys.argv[1:] if arguments is None else list(arguments))
