"""A method from the user's own module, in `train` and in a sweep."""

import json
import sys

import pytest

from libml.cli import main

MINE = """
from fewlabels import Model, Supervised

class MyMethod(Supervised):
    presets = {"tiny": {"arch": "mlp", "hidden": 8, "train_kimg": 1}}

class Lossless(Model):
    pass
"""


@pytest.fixture(autouse=True)
def _in_the_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name in "mine", "theirs":
        (tmp_path / f"{name}.py").write_text(MINE)
        monkeypatch.delitem(sys.modules, name, raising=False)


def test_a_sweep_and_train_share_its_run(stripes_npz, tmp_path, capsys):
    sweep = f"[grid]\nmethod = 'mine:MyMethod'\npreset = 'tiny'\ndataset = '{stripes_npz}'"
    (tmp_path / "own.toml").write_text(sweep)
    main(["sweep", "own.toml"])
    capsys.readouterr()
    main(["table", "own.toml", "--format=json"])
    (row,) = json.loads(capsys.readouterr().out)
    assert (row["method"], row["settings"], row["runs"]) == ("MyMethod", "preset=tiny", 1)
    for module in "mine", "theirs":
        flags = "--preset=tiny", f"--dataset={stripes_npz}", "--train_dir=experiments/own"
        main(["train", f"{module}:MyMethod", *flags])
        assert "by an earlier start" in capsys.readouterr().out  # The code is the same.


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("train absent:MyMethod", "Cannot import the method absent:MyMethod"),
        ("train mine:Absent", "has no attribute 'Absent'"),
        ("train json:loads", "not a subclass of fewlabels.Model"),
        ("train mine:Lossless", "must define loss"),
        ("train mine.py", "Name one of your own as module:Class"),
    ],
)
def test_a_mistake_is_named(command, words, capsys):
    with pytest.raises(SystemExit, match=r"^1$"):
        main(command.split())
    assert words in capsys.readouterr().err
