"""The sweep files in runs/, and the published figures that go with them."""

import collections
import functools
import re
from pathlib import Path

import pytest
from helpers import built, part

from libml.sweeps.published import figure_for, figures
from libml.sweeps.sweep_file import read_sweep
from libml.training.method import load_method
from libml.training.step.length import LengthSettings

FILES = sorted((Path(__file__).parents[2] / "runs").glob("*.toml"))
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


@functools.cache
def figures_of(path):
    """One run of each experiment, with its figure."""
    runs = {re.sub(r"\.[0-9]+@|--seed=[0-9]+", "", run.command()): run for run in runs_of(path)}
    return [(run, figure_for(run.planned())) for run in runs.values()]


def data_name(run):
    return re.split("[.-]", run.settings["dataset"])[0]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_a_sweep_has_as_many_runs_as_its_cost_says(path):
    (stated,) = re.findall(r"^# Cost: (\d+) runs?\b", path.read_text(), re.MULTILINE)
    assert len(runs_of(path)) == int(stated)


def test_every_figure_has_a_recipe_and_every_table_its_figures():
    met, lacking = set(), collections.Counter()
    for path in FILES:
        for run, figure in figures_of(path):
            if figure:
                met.add(figure)
            elif run.method != "defixmatch" and run.settings.get("imbalance") != "simpro":
                lacking[path.stem] += 1  # Those two are in no table that we follow.
    assert met == set(figures())
    tables = "all_labels", "fixmatch2020", "laine2017", "later_methods", "lee2013", "tarvainen2017"
    assert [lacking[name] for name in (*tables, "long_tail", "reference")] == [0] * 8


def test_a_figures_length_is_that_of_its_recipe():
    for path in FILES:
        for run, figure in figures_of(path):
            if figure and not path.stem.endswith("_short"):
                models = load_method(run.method)(**run.settings), figure.recipe
                model, recipe = (part(LengthSettings, one) for one in models)
                assert model.last_step(50_000) == recipe.last_step(50_000), run.command()
                assert model.report_kimg == recipe.report_kimg, run.command()


def covering_runs():
    """Few runs, but each method under each preset, and each network on each shape of data."""
    seen = set()
    for path in FILES:
        for run in runs_of(path):
            given, preset = run.settings, run.settings.get("preset", "")
            if preset == "frozen" or data_name(run) not in SHAPES:
                continue  # Those are users' own images, at any size.
            network = [given.get(name) for name in ("filters", "scales", "zca")]
            traits = (preset, run.method), (preset, SHAPES[data_name(run)], *network)
            if set(traits) - seen:
                own_network = traits[1] not in seen or preset == "adapt"
                seen |= set(traits)
                yield pytest.param(
                    run, own_network, id=f"{path.stem}-{run.method}-{given['dataset']}"
                )


@pytest.mark.parametrize(("run", "own_network"), list(covering_runs()))
def test_the_loss_has_a_value_for_each_image_of_the_recipes_batches(run, own_network):
    """Traced on a narrow network, with the recipe's own batches, views and stages."""
    shape, classes = SHAPES[data_name(run)]
    narrow = {"filters": 2, "repeat": 1, "hidden": 4, "zca": False, "dataset": "digits"}
    if not own_network:  # Another case has it, and this one is much quicker to build.
        narrow["arch"] = "mlp"
    model = built(load_method(run.method), shape, classes, classes, **run.settings | narrow)
    loss, terms = model.loss, {}
    model.loss = lambda x, u: terms.update(loss(x, u)) or terms
    model._step.reads_views()
    assert terms["xe"].values.shape == [model.batch]
    if "guesses" in terms:
        rows = model.batch * (model.uratio + getattr(model, "joint_batch", False))
        assert terms["guesses"].probabilities.shape == [rows, classes]
