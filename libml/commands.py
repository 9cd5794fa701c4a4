"""The arguments of the commands that take a trained run or a pile of images."""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from libml.core.errors import UserError
from libml.core.outputs import Output
from libml.labelling.findings import inspect
from libml.labelling.opening import PILE_SETTINGS, PLACES, READING, SETTINGS
from libml.labelling.suggest import suggest
from libml.run.settings import RunSettings
from libml.store.best import best_of
from libml.store.records import one_run
from libml.use import export
from libml.use.evaluate import evaluate
from libml.use.predict import Options, predict

Parser = argparse.ArgumentParser
Arguments = argparse.Namespace
_RUN = "a run's folder, one of its checkpoints, or a --train_dir for its latest run"


def add_commands(add: Callable[..., Parser]) -> None:
    """Each sets `action`, which takes the parsed arguments."""

    def command(action: Callable[[Arguments], None], *settings: str) -> Parser:
        parser = add(action.__name__.lstrip("_"), help=action.__doc__)
        parser.set_defaults(action=action)
        as_in_training = parser.add_argument_group("as in training")
        for field in map(RunSettings.fields().__getitem__, settings):
            kind: Any = {"action": "store_true"} if field.kind is bool else {"type": field.kind}
            text = field.help.replace("%", "%%")
            flag = functools.partial(
                as_in_training.add_argument, dest=field.name, default=argparse.SUPPRESS
            )
            flag(f"--{field.name}", **kind, help=text)
            if field.optional:
                flag(f"--no{field.name}", action="store_false")
        if action in (_evaluate, _predict, _export, _report):
            trust = "the run's own network, if you trust it and have not trained with it here"
            parser.add_argument("--arch", default="", metavar="MODULE:FUNCTION", help=trust)
        if action in (_evaluate, _predict, _export):
            chosen = "take the checkpoint that was best on the validation images"
            parser.add_argument("--best", action="store_true", help=chosen)
        if action not in (_evaluate, _label):
            parser.add_argument(
                "--overwrite", action="store_true", help="replace any file in the way"
            )
        return parser

    flag = command(_label, *PILE_SETTINGS).add_argument
    flag("images", metavar="IMAGES", help="a folder at any depth, or as --dataset")
    flag("--folder", type=_path, help="where the answers and results go; default: IMAGES_labels")
    flag("--port", type=int, help="default: 8741, or any that is free")
    flag("--noopen", action="store_true", help="only print the address, and open no browser")
    flag = command(_suggest, *SETTINGS, "seed").add_argument
    flag("dataset", metavar="DATA", help="as --dataset, or images with no labels")
    flag("--folder", type=_path, help="the pile that keeps the answers; default: as for label")
    flag("--count", type=int, required=True, help="how many to label next")
    flag("--output", type=_path, required=True, help="a .csv file, which is the next DATA")
    flag("--page", type=_path, help="an .html file to label them in")
    flag("--random", action="store_true", help="draw a sample for checking, never trained on")
    flag = command(_inspect, *SETTINGS).add_argument
    flag("dataset", metavar="DATA", help="as --dataset, or images with no labels")
    flag("--output", type=_path, default="findings.csv", help="default: findings.csv")
    flag = command(_evaluate, *READING, *PLACES).add_argument
    flag("run", metavar="RUN", type=_path, help=_RUN)
    own = "as --dataset; by default the run's own validation and test images"
    flag("labelled", metavar="LABELLED", nargs="?", default="", help=own)
    flag = command(_predict, *READING).add_argument
    flag("run", metavar="RUN", type=_path, help=_RUN)
    flag("images", metavar="IMAGES", nargs="+", help="files, folders or tables")
    flag("--output", type=_path, help="a file, in place of standard output")
    flag("--into", metavar="DIR", type=_path, help="also copy the pictures into class folders")
    flag("--least_certain_first", action="store_true", help="sort the rows by confidence")
    flag("--probabilities", action="store_true", help="add a column for each class")
    flag("--checked", metavar="LABELLED", default="", help="a random sample with true labels")
    flag("--min_accuracy", type=float, help="label only what --checked shows to be this %% right")
    flag("--calibrate", action="store_true", help="make confidence match accuracy on --checked")
    flag = command(_export).add_argument
    flag("run", metavar="RUN", type=_path, help=_RUN)
    flag("--output", type=_path, required=True, help="a new folder, or a file")
    flag("--format", choices=export.FORMATS, help="default: by the output's suffix")
    flag = command(_report).add_argument
    flag("runs", metavar="RUN", nargs="+", type=_path, help="runs, at any depth")
    flag("--output", type=_path, default="report.html", help="default: report.html")
    flag("--dataset", default="", help="as in training, if the data has moved")


def _label(given: Arguments) -> None:
    """label a folder of images in your browser, with a model that learns as you go"""
    from libml.app import label  # Its server takes a while to import.

    label(given.images, given.folder, given.port, not given.noopen, _settings(given))


def _suggest(given: Arguments) -> None:
    """pick the images most worth labelling"""
    page = _output(given, "page", ".html", ".htm") if given.page else None
    table = _output(given, "output", ".csv")
    suggest(_settings(given), given.folder, given.count, given.random, table, page)


def _inspect(given: Arguments) -> None:
    """find wrong labels, duplicates and junk"""
    inspect(_settings(given), _output(given, "output"))


def _evaluate(given: Arguments) -> None:
    """a run's accuracy on labels that it has not seen"""
    evaluate(_run(given), _settings(given), given.labelled)


def _predict(given: Arguments) -> None:
    """label pictures, as CSV"""
    options = Options(**{name: getattr(given, name) for name in Options.__annotations__})
    output = _output(given, "output") if given.output else None
    predict(_run(given), given.images, output, options, _settings(given))


def _export(given: Arguments) -> None:
    """write a model that loads without fewlabels"""
    export.export(_run(given), given.output, given.format, given.overwrite, given.arch)


def _report(given: Arguments) -> None:
    """one HTML page on some runs, beside their labels-only baselines"""
    from libml.report import report  # Its libraries take seconds to import.

    report(given.runs, _output(given, "output", ".html", ".htm"), given.dataset, given.arch)


def _run(given: Arguments) -> Path:
    run = one_run(given.run)
    return best_of(run) if given.best else run


def _settings(given: Arguments) -> dict[str, Any]:
    fields = RunSettings.fields()
    return {
        name: fields[name].check(value) for name, value in vars(given).items() if name in fields
    }


def _output(given: Arguments, flag: str, *suffixes: str) -> Output:
    path = getattr(given, flag)
    if suffixes and path.suffix.lower() not in suffixes:
        raise UserError(f"--{flag} must end in {suffixes[0]}, and {path} does not.")
    return Output(path, given.command, given.overwrite)


def _path(text: str) -> Path:
    return Path(text).expanduser()  # Shells leave the ~ of --output=~/file as it is.
