"""Runs a method from its command line, or prints its flags."""

import sys
from collections.abc import Sequence
from pathlib import Path

from libml.cli.help import HELP, HELP_FULL, method_help
from libml.config.flags import parse_flags
from libml.config.settings import base_values
from libml.inference.evaluate import evaluate
from libml.model import Model
from libml.training.dry_run import dry_run
from libml.training.method import schema_of
from libml.utils.console import headed
from libml.utils.errors import as_command


def launch(method: type[Model], arguments: Sequence[str] | None = None) -> None:
    """Train a method as the command line says. This makes a method's file a script.

    Args:
        method: A subclass of `Model`.
        arguments: The flags. By default they are those of the program.

    Raises:
        SystemExit: After a message, if the user has made a mistake or the run fails.

    Example:
        >>> from fewlabels import FixMatch, launch
        >>> launch(FixMatch, ["--help"])
        FixMatch: Simplifying Semi-Supervised Learning with Consistency and Confidence...
    """
    with as_command():
        arguments = sys.argv[1:] if arguments is None else arguments
        flags = [argument for argument in arguments if argument not in (*HELP, HELP_FULL)]
        given = parse_flags(method.fields(), flags, eval_ckpt=str, dry_run=bool)
        if len(flags) < len(arguments):
            print(method_help(method, given.get("preset", ""), HELP_FULL in arguments))
        elif checkpoint := given.pop("eval_ckpt", ""):
            own = schema_of(method).own
            values = base_values({name: value for name, value in given.items() if name not in own})
            evaluate(Path(checkpoint).expanduser(), values)
        elif "dry_run" not in method.fields() and given.pop("dry_run", False):
            headed("Dry run", f"{dry_run(method(**given))}. No run was kept.")
        else:
            method(**given).train()
