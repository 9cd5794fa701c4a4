"""The `fewlabels` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from libml.checks.doctor import doctor
from libml.commands import add_commands
from libml.core.errors import as_command
from libml.core.methods import method_names
from libml.experiments.flagfiles import expand_flagfiles
from libml.experiments.flags import parse_flags
from libml.experiments.layouts import FORMATS
from libml.experiments.sweep import Options, sweep
from libml.experiments.table import table
from libml.housekeeping import KINDS, REMADE, cache
from libml.launcher import launch
from libml.model import load_method
from libml.networks.precision import PrecisionSettings


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command."""
    parser = _parser()
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    if arguments[:1] == ["sweep"]:
        options, flags = parser.parse_known_args(arguments)
    else:  # All that follows a method is for its own parser.
        flags = arguments[2:] if arguments[:1] in (["train"], ["check"]) else []
        options = parser.parse_args(arguments[: len(arguments) - len(flags)])
    with as_command():
        if options.command == "train":
            launch(load_method(options.method), flags)
        elif options.command == "sweep":
            own = {name: getattr(options, name) for name in Options.__annotations__}
            sweep(options.file, flags, Options(**own))
        elif options.command == "check":
            from libml.checks.contract import check  # It takes in unittest.

            method = load_method(options.method)
            check(method, parse_flags(method, list(expand_flagfiles(flags))))
        elif options.command == "doctor":
            doctor(options.xla, options.precision)
        elif options.command == "cache":
            cache(options.cache_dir, list(REMADE) if options.clear == [] else options.clear or [])
        elif options.command == "table":
            table(options.folders, options.format, options.best)
        else:
            options.action(options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "fewlabels", description="Semi-supervised image classification."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    train = commands.add_parser("train", help="train a method, or resume its run")
    train.add_argument("method", help=f"{', '.join(method_names())}; or module:Class")
    train.add_argument("flags", nargs="*", help="`fewlabels train METHOD --help` lists them")
    grid = commands.add_parser(
        "sweep",
        help="train the runs of a sweep file, and print their table",
        epilog="Any other flag after FILE goes to every run, in place of the file's value.",
        allow_abbrev=False,
    )
    grid.add_argument("file", metavar="FILE", type=Path, help="TOML, with [flags] and a [grid]")
    grid.add_argument("--slurm", action="store_true", help="submit the unfinished runs as an array")
    site = "options for sbatch, as in --sbatch='--gpus=1 --cpus-per-task=4 --time=8:00:00'"
    grid.add_argument("--sbatch", default="", metavar="OPTIONS", help=site)
    grid.add_argument("--status", action="store_true", help="only show how far each run is")
    printed = "only print each run's command, or with --slurm the script"
    grid.add_argument("--dry_run", action="store_true", help=printed)
    offline = "only fetch the data and pretrained weights, for nodes with no internet"
    grid.add_argument("--prefetch", action="store_true", help=offline)
    grid.add_argument("--index", metavar="N", type=int, help="only this run, counting from 0")
    rows = commands.add_parser("table", help="mean and spread of accuracy, beside the published")
    where = "runs, at any depth; or a sweep file, to list its missing runs too"
    rows.add_argument("folders", metavar="DIR", nargs="+", type=Path, help=where)
    rows.add_argument("--format", choices=FORMATS, default="markdown")
    chosen = "add the test accuracy at the report that was best on the validation images"
    rows.add_argument("--best", action="store_true", help=chosen)
    add_commands(commands.add_parser)
    kept = commands.add_parser("cache", help="show the size of the cache, or clear it")
    kept.add_argument("--cache_dir", default="", help="as in training")
    clear = f"delete those of {', '.join(KINDS)}; by default {' and '.join(REMADE)}"
    kept.add_argument("--clear", nargs="*", choices=KINDS, metavar="KIND", help=clear)
    contract = commands.add_parser("check", help="test a method of your own, on a tiny network")
    contract.add_argument("method", help="module:Class, or a name as in train")
    contract.add_argument("flags", nargs="*", help="as in train, in place of the check's own")
    machine = commands.add_parser("doctor", help="check that this machine trains, and how fast")
    for flag, action in ("--xla", "store_true"), ("--noxla", "store_false"):
        machine.add_argument(flag, action=action, dest="xla", default=None, help="as in training")
    precisions = PrecisionSettings.fields()["precision"].choices
    machine.add_argument("--precision", choices=precisions, default="auto", help="as in training")
    return parser
