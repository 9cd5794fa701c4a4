"""The `fewlabels` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from libml.console import say
from libml.errors import as_command
from libml.launcher import launch
from libml.methods import load_method, method_names
from libml.results import find_results
from libml.sweep import sweep
from libml.table import FORMATS, tabulate


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command."""
    parser = _parser()
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    if arguments[:1] == ["sweep"]:
        options, flags = parser.parse_known_args(arguments)
    else:  # All that follows a method is for its own parser.
        flags = arguments[2:] if arguments[:1] == ["train"] else []
        options = parser.parse_args(arguments[: len(arguments) - len(flags)])
    with as_command():
        if options.command == "train":
            launch(load_method(options.method), flags)
        elif options.command == "sweep":
            sweep(options.file, flags, options.index, options.dry_run)
        else:
            say(FORMATS[options.format](tabulate(find_results(options.folders))))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "fewlabels", description="Semi-supervised image classification."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    train = commands.add_parser("train", help="train a method, or resume its run")
    train.add_argument("method", help=", ".join(method_names()))
    train.add_argument("flags", nargs="*", help="`fewlabels train METHOD --help` lists them")
    grid = commands.add_parser(
        "sweep",
        help="train the runs of a sweep file, and print their table",
        epilog="Any other flag after FILE goes to every run, in place of the file's value.",
        allow_abbrev=False,
    )
    grid.add_argument("file", metavar="FILE", type=Path, help="TOML, with [flags] and a [grid]")
    grid.add_argument("--dry_run", action="store_true", help="only print each run's command")
    grid.add_argument("--index", metavar="N", type=int, help="only this run, counting from 0")
    table = commands.add_parser("table", help="mean and spread of accuracy over runs")
    table.add_argument("folders", metavar="DIR", nargs="+", type=Path, help="runs, at any depth")
    table.add_argument("--format", choices=FORMATS, default="markdown")
    return parser
