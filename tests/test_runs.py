"""The sweep files in runs/, and the published figures that go with them."""

import collections
import functools
import re
from pathlib import Path

import numpy as np
import pytest

from libml.cli import main
from libml.methods import load_method
from libml.published import figure_for, figures
from libml.sweep_file import read_sweep

FILES = sorted((Path(__file__).parents[1] / "runs").glob("*.toml"))
SHAPES = {  # An image's, and the number of classes.
    "cifar10": ((32, 32, 3), 10),
    "cifar10_jpeg": ((32, 32, 3), 10),
    "cifar100": ((32, 32, 3), 100),
    "digits": ((16, 16, 1), 10),
    "mnist": ((28, 28, 1), 10),
    "stl10": ((96, 96, 3), 10),
    "svhn": ((32, 32, 3), 10),
    "svhn_noextra": ((32, 32, 3), 10),
}


@functools.cache
def runs_of(path):
    return read_sweep(path, [])


def data_name(run):
    return re.split("[.-]", run.settings["dataset"])[0]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_dry_run_gives_as_many_runs_as_the_cost_says(path, capsys):
    main(["sweep", str(path), "--dry_run"])
    (stated,) = re.findall(r"^# Cost: (\d+) runs", path.read_text(), re.MULTILINE)
    assert len(capsys.readouterr().out.splitlines()) == int(stated)


def test_every_figure_has_a_recipe_and_every_table_its_figures():
    met, lacking = set(), collections.Counter()
    for path in FILES:
        for run in runs_of(path):
            if figure := figure_for(run.planned()):
                met.add(figure)
            else:
                lacking[path.stem] += 1
    assert met == set(figures())
    tables = "all_labels", "fixmatch2020", "laine2017", "later_methods", "lee2013", "tarvainen2017"
    assert [lacking[name] for name in (*tables, "reference")] == [0] * len(tables) + [1]


def test_a_figures_length_is_that_of_its_recipe():
    for path in FILES:
        for run in runs_of(path):
            figure = figure_for(run.planned())
            if figure and not path.stem.endswith("_short"):
                model, recipe = load_method(run.method)(**run.settings), figure.recipe
                assert model.last_step(50_000) == recipe.last_step(50_000), run.command()
                assert model.report_kimg == recipe.report_kimg, run.command()


def covering_runs():
    """Few runs, but each method under each preset, and each network on each shape of data."""
    seen = set()
    for path in FILES:
        for run in runs_of(path):
            given, preset = run.settings, run.settings.get("preset", "")
            network = [given.get(name) for name in ("filters", "scales", "zca")]
            traits = {(preset, run.method), (preset, SHAPES[data_name(run)], *network)}
            if traits - seen:
                seen |= traits
                yield pytest.param(run, id=f"{path.stem}-{run.method}-{given['dataset']}")


@pytest.mark.slow
@pytest.mark.parametrize("run", list(covering_runs()))
def test_a_few_steps_on_stand_in_data(run, tmp_path, monkeypatch):
    shape, classes = SHAPES[data_name(run)]
    images = np.random.default_rng(0).integers(0, 256, (210, *shape), np.uint8)
    labels = np.arange(210) % classes
    path = tmp_path / f"{data_name(run)}.npz"
    np.savez(path, x_train=images[10:], y_train=labels[10:], x_test=images[:10], y_test=labels[:10])
    monkeypatch.setattr("libml.networks.inputs._ZCA_IMAGES", 200)

    method = load_method(run.method)
    whole = method(**run.settings)
    uratio, batch = min(whole.uratio, 2), min(whole.batch, 4)
    short = {"batch": batch, "train_kimg": 0, "epochs": 2.9 * batch * uratio / 200}
    short |= {"uratio": uratio} if "uratio" in method.fields() else {}
    place = {"dataset": f"{path}.1@{classes}-0", "train_dir": tmp_path / "runs"}
    model = method(**run.settings | short | place)
    assert 0 <= model.train()["last01"] <= 100
    assert int(model.seen) == 3 * batch
