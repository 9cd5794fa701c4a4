"""Records a release for test_releases.py. The release's own code must be first on the path.

cd tests/releases/COMMIT && PYTHONPATH=CHECKOUT_OF_COMMIT python ../record.py
"""

import contextlib
import inspect
import json
import signal
from pathlib import Path
from unittest import mock

import numpy as np

import libml
from libml import cli, losses, mixing
from libml.core.methods import method_names
from libml.core.presets import PRESETS
from libml.experiments.sweep_file import read_sweep
from libml.model import load_method
from libml.run.folder import RunFolder


def surface():
    """The public names, the commands' options, and every setting's default under each preset."""
    base = libml.Model.defaults()
    methods = {}
    for name in method_names():
        method = load_method(name)
        own = method.defaults()
        methods[name] = {
            "class": method.__name__,
            "lacks": sorted(base.keys() - own.keys()),
            "choices": {key: f.choices for key, f in method.fields().items() if f.choices},
            "defaults": news(own, base),
            "presets": {preset: news(method.defaults(preset), own) for preset in PRESETS},
        }
    (commands,) = cli._parser()._subparsers._group_actions
    return {
        "names": libml.__all__,
        "functions": {
            f"{module.__name__}.{name}": list(inspect.signature(function).parameters)
            for module in (losses, mixing)
            for name, function in inspect.getmembers(module, inspect.isfunction)
            if function.__module__ == module.__name__
        },
        "commands": {
            name: [option for option in parser._option_string_actions if option != "-h"]
            for name, parser in commands.choices.items()
        },
        "defaults": base,
        "methods": methods,
    }


def news(values, known):
    return {name: value for name, value in values.items() if (name, value) not in known.items()}


def train(run, train_dir):
    model = load_method(run.method)(**run.settings | {"train_dir": train_dir})
    model.train()
    return model.folder


def stop_half_way(run):
    report = RunFolder.report

    def then_signalled(*arguments):
        report(*arguments)
        signal.raise_signal(signal.SIGTERM)

    with mock.patch.object(RunFolder, "report", then_signalled), contextlib.suppress(SystemExit):
        train(run, "stopped")


def forget_this_machine():
    for path in Path().glob("*/*/args/run.json"):
        path.write_text(path.read_text().replace(f"{Path.cwd()}/", ""))
        record = json.loads(path.read_text())
        record["starts"][0]["command"] = ["python", "../record.py"]
        path.write_text(json.dumps(record, sort_keys=True, indent=4) + "\n")
    for path in list(Path().glob("*/*/tf/events.*")):
        path.rename(path.with_name("events.out.tfevents.0.host.v2"))


if __name__ == "__main__":
    images, probabilities = np.load("stripes.npz")["x_test"], {}
    for run in read_sweep(Path("sweep.toml"), []):
        folder = train(run, "finished")
        stop_half_way(run)
        for path in folder, Path("stopped", folder.name):
            probabilities[path.as_posix()] = libml.Predictor(path).probabilities(images)
    np.savez("probabilities.npz", **probabilities)
    Path("surface.json").write_text(json.dumps(surface(), sort_keys=True) + "\n")
    forget_this_machine()
