"""Every public name has a docstring that names its arguments, and an example that runs."""

import ast
import collections
import contextlib
import doctest
import inspect
from pathlib import Path

import numpy as np
import pytest
from helpers import PILE, save_pictures

import fewlabels
from libml import losses, mixing
from libml.utils.console import muted

ROOT = Path(__file__).parents[1]
PUBLIC = {
    name: value
    for name in fewlabels.__all__
    if name not in ("tf", "Terms", "losses", "mixing")  # Modules, and a type.
    for value in [getattr(fewlabels, name)]
} | {
    name: function
    for module in (losses, mixing)
    for name, function in inspect.getmembers(module, inspect.isfunction)
    if function.__module__ == module.__name__
}
FOR_USERS = {
    "Pile": [name for name in vars(fewlabels.Pile) if name[0] != "_"],
    "Predictor": [name for name in vars(fewlabels.Predictor) if name[0] != "_"],
    "Model": ["train", "predict"],
}


def with_methods(name):
    return [PUBLIC[name], *(getattr(PUBLIC[name], method) for method in FOR_USERS.get(name, ()))]


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_has_the_arguments_and_an_example_that_runs(name, request, monkeypatch):
    if name in ("Pile", "Predictor", "Pool"):
        request.getfixturevalue("knowing")
        for label, animal in enumerate(["cat", "dog"]):
            images = PILE["x_train"][PILE["y_train"] == label]
            save_pictures(Path("my_photos", animal), images, [f"{n}.png" for n in range(80)])
    monkeypatch.chdir(request.getfixturevalue("tmp_path"))
    space = {"np": np, "Path": Path, "tf": fewlabels.tf}
    space |= vars(inspect.getmodule(PUBLIC[name]))
    for one in with_methods(name):
        text = one.__doc__
        if name not in ("Pool", "UserError") and not issubclass(_as_class(one), fewlabels.Model):
            for argument in set(inspect.signature(one).parameters) - {"self"}:
                assert f"`{argument}`" in text or f"{argument}: " in text, (one, argument)
        examples = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
        examples.globs = space
        with contextlib.nullcontext() if name == "note" else muted():
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
            failed, tried = runner.run(examples, clear_globs=False)
        assert tried and not failed, one


def _as_class(value):
    return value if isinstance(value, type) else object


def test_no_two_classes_share_a_name():
    files = [
        file for top in ("libml", "algorithms", "benchmarks") for file in (ROOT / top).rglob("*.py")
    ]
    nodes = (node for file in files for node in ast.parse(file.read_bytes()).body)
    counts = collections.Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []
