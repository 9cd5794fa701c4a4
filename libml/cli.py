"""The `fewlabels` command."""

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path

from libml.errors import UserError, as_command
from libml.launcher import launch
from libml.model import Model
from libml.results import find_results
from libml.table import FORMATS, tabulate


def method_names() -> list[str]:
    """The scripts in algorithms/."""
    package = importlib.import_module("algorithms")
    return sorted(module.name for module in pkgutil.iter_modules(package.__path__))


def load_method(name: str) -> type[Model]:
    """The model that a script in algorithms/ defines."""
    if name not in method_names():
        raise UserError(
            f"There is no method {name!r}. The methods are {', '.join(method_names())}."
        )
    module = importlib.import_module(f"algorithms.{name}")
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    return [c for c in classes if issubclass(c, Model) and c.__module__ == module.__name__][-1]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command."""
    parser = argparse.ArgumentParser(
        "fewlabels", description="Semi-supervised image classification."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    train = commands.add_parser("train", help="train a method, or resume its run")
    train.add_argument("method", help=", ".join(method_names()))
    train.add_argument("flags", nargs="*", help="`fewlabels train METHOD --help` lists them")
    table = commands.add_parser("table", help="mean and spread of accuracy over runs")
    table.add_argument("folders", metavar="DIR", nargs="+", type=Path, help="runs, at any depth")
    table.add_argument("--format", choices=FORMATS, default="markdown")

    arguments = sys.argv[1:] if arguments is None else list(arguments)
    training = arguments[:1] == ["train"]  # All that follows the method is for its own parser.
    options = parser.parse_args(arguments[:2] if training else arguments)
    with as_command():
        if training:
            launch(load_method(options.method), arguments[2:])
        else:
            print(FORMATS[options.format](tabulate(find_results(options.folders))))
