"""Records a release for test_releases.py. The release's own code must be first on the path.

cd tests/releases/COMMIT
PYTHONPATH=CHECKOUT_OF_COMMIT:CHECKOUT_OF_COMMIT/tests python ../record.py
"""

import contextlib
import importlib
import inspect
import json
import shutil
import signal
from pathlib import Path
from unittest import mock

import numpy as np
from helpers import made_up
from safetensors.numpy import save_file

import libml
from libml import losses, mixing
from libml.cli.commands import COMMANDS
from libml.config.methods import method_names
from libml.config.presets import PRESETS
from libml.store.folder import RunFolder
from libml.sweeps.sweep_file import read_sweep
from libml.training.method import load_method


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
    return {
        "names": libml.__all__,
        "functions": {
            f"{module.__name__}.{name}": list(inspect.signature(function).parameters)
            for module in (losses, mixing)
            for name, function in inspect.getmembers(module, inspect.isfunction)
            if function.__module__ == module.__name__
        },
        "commands": {
            name: [f"--{flag}" for flag in (*command.fields(), *command.shared)]
            for name, command in COMMANDS.items()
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
    """At its first report after a step. A guide has no steps, and so finishes."""
    report = RunFolder.report

    def then_signalled(folder, images, scalars):
        report(folder, images, scalars)
        if images:
            signal.raise_signal(signal.SIGTERM)

    with mock.patch.object(RunFolder, "report", then_signalled), contextlib.suppress(SystemExit):
        train(run, "stopped")


def forget_this_machine():
    here = f"{Path.cwd()}/"
    for path in Path().glob("*/*/args/run.json"):
        record = json.loads(path.read_text().replace(here, ""))
        record["starts"][0]["command"] = ["python", "../record.py"]
        path.write_text(json.dumps(record, sort_keys=True, indent=4) + "\n")
    for path in [*Path().glob("*/*/tf/*.npz"), *Path().glob("*/*/best/*.npz")]:
        arrays = dict(np.load(path))
        np.savez(path, **arrays | {"meta.json": arrays["meta.json"].item().replace(here, "")})
    for path in list(Path().glob("*/*/tf/events.*")):
        path.rename(path.with_name("events.out.tfevents.0.host.v2"))


@contextlib.contextmanager
def small_dinov2():
    """The tests' own, as their fixture `small` makes it."""
    libml.tf.keras  # noqa: B018 (loads TensorFlow quietly)
    Path("first").mkdir()
    save_file(made_up(0), "first/model.safetensors")
    table = importlib.import_module("libml.networks.pretrained").TRANSFORMERS
    with mock.patch.dict(table, dinov2_small=table["dinov2_small"]._replace(width=128, blocks=2)):
        yield
    shutil.rmtree("first")


if __name__ == "__main__":
    probabilities = {}
    with small_dinov2():
        for run in read_sweep(Path("sweep.toml"), []):
            folder = train(run, "finished")
            stop_half_way(run)
            images = "pictures" if "weights" in run.settings else np.load("stripes.npz")["x_test"]
            for path in folder, Path("stopped", folder.name):
                probabilities[path.as_posix()] = libml.Predictor(path).probabilities(images)
    np.savez("probabilities.npz", **probabilities)
    Path("surface.json").write_text(json.dumps(surface(), sort_keys=True) + "\n")
    forget_this_machine()
