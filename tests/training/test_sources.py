"""A result belongs to the code and the weights that made it."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import batch, built, evaluated, made_up, name_of_run, stripes, update, values
from safetensors.numpy import save_file

from algorithms.supervised import Supervised
from libml import Predictor, UserError
from libml.cli import main
from libml.training.method import load_method

METHOD = """
from fewlabels import Loss, Supervised

class Mine(Supervised):
    def loss(self, x, u):
        return {"xe": Loss(super().loss(x, u)["xe"].values, 1.0)}
"""
NETS = """
import pathlib, keras
pathlib.Path("imported").touch()

def small(shape, classes):
    layers = keras.layers
    return keras.Sequential([layers.Flatten(), layers.Dense(8, "relu"), layers.Dense(classes)])
"""
BRIEF = {"train_kimg": 1, "batch": 128, "augment": "x"}
MLP = BRIEF | {"arch": "mlp", "hidden": 8}
DATA = stripes()


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Saves a module, as seen by a new process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    np.savez("set.npz", **DATA)

    def save(name, text):
        Path(f"{name}.py").write_text(text)
        sys.modules.pop(name, None)
        sys.path_importer_cache.clear()

    yield save
    for name in "mine", "nets", "kept":
        sys.modules.pop(name, None)


def trained(method=Supervised, **settings):
    (model := method(**{"dataset": "set.npz"} | settings)).train()
    return model.folder


def name_of(method=Supervised, **settings):
    return name_of_run(method(dataset="set.npz", **settings))


def test_an_edited_loss_gets_new_runs_and_a_row_of_its_own(write, capsys):
    flags = "\n".join(f"{name} = {value!r}" for name, value in MLP.items())
    grid = "method = 'mine:Mine'\ndataset = 'set.npz.{split}@12-0'\nsplit = [1, 2]"
    Path("s.toml").write_text(f"[flags]\n{flags}\n[grid]\n{grid}")

    def rows(text, *indexes):
        write("mine", text)
        for index in indexes:
            main(["sweep", "s.toml", f"--index={index}"])
        capsys.readouterr()
        main(["table", "s.toml", "--format=json"])
        return json.loads(capsys.readouterr().out)

    first, missing = sorted(rows(METHOD, 0), key=lambda row: row["note"])
    assert (first["runs"], missing["note"]) == (1, "not run")
    assert len(rows(f"# A comment.\n{METHOD}", 0)) == 2
    assert len(list(Path("experiments/s").iterdir())) == 1
    old, new = sorted(rows(METHOD.replace("1.0", "-1.0"), 0, 1), key=lambda row: row["runs"])
    assert (old["last01"], new["splits"]) == (first["last01"], "1 2") and new["last01"] < 50
    assert old["code"] != new["code"] and (old["note"], new["note"]) == ("older code", "")


def test_an_upgrade_of_fewlabels_is_no_edit(write, monkeypatch):
    write("mine", METHOD)
    before = name_of(load_method("mine:Mine")), name_of()
    monkeypatch.setattr(Supervised, "loss", Supervised.check)
    assert (name_of(load_method("mine:Mine")), name_of()) == before


def test_an_edited_network_is_another_run_and_does_not_open_the_old_one(write, capsys):
    write("nets", NETS)
    run = trained(**BRIEF, arch="nets:small")
    accuracy = evaluated(run)["test"]
    write("nets", NETS.replace("    layers =", "    _unused = 0\n    layers ="))
    assert evaluated(run)["test"] == accuracy  # It computes the same.
    write("nets", NETS.replace("relu", "tanh"))
    assert name_of(**BRIEF, arch="nets:small") != run.name
    with pytest.raises(SystemExit, match="1"):
        main(["evaluate", str(run)])
    assert "no longer computes what it did" in capsys.readouterr().err
    write("kept", NETS)
    assert evaluated(run, "--arch=kept:small")["test"] == accuracy


def test_a_run_that_someone_sent_runs_no_code_until_it_is_named(write, monkeypatch, capsys):
    write("nets", NETS)
    run = str(trained(**BRIEF, arch="nets:small"))
    Path("imported").unlink()
    sys.path.remove(str(Path.cwd()))
    monkeypatch.chdir(shutil.copytree(Path.cwd(), f"{Path.cwd()}-sent"))
    write("nets", NETS)
    main(["report", "."])
    main(["table", "."])
    for command in "evaluate {}", "predict {} nets.py", "export {} --output=model":
        with pytest.raises(SystemExit, match="1"):
            main(command.format(run).split())
        assert "pass --arch=nets:small" in capsys.readouterr().err
    with pytest.raises(UserError, match="pass --arch=nets:small"):
        Predictor(run)
    assert not Path("imported").exists() and str(Path.cwd()) not in sys.path
    assert len(Predictor(run, arch="nets:small").predict(DATA["x_test"])) == 30
    assert Path("imported").exists()


def test_start_from_counts_by_its_weights_and_may_be_deleted_afterwards(write, capsys):
    earlier = trained(**MLP | {"train_kimg": 2, "save_kimg": 1})
    last = max(earlier.glob("tf/*.npz")).rename("last.npz")
    run = trained(**MLP, start_from=earlier)
    assert name_of(**MLP, start_from=f"{earlier.absolute()}/") == run.name
    last.rename(earlier / "tf/model.ckpt-0000002048.npz")  # It has been trained further.
    assert name_of(**MLP, start_from=earlier) != run.name
    shutil.rmtree(earlier)
    assert trained(**MLP, start_from=f"{earlier}/") == run
    with pytest.raises(UserError, match="no checkpoint at other"):
        trained(**MLP, start_from="other")
    assert list(Path("experiments").iterdir()) == [run]


@pytest.mark.parametrize("arch", ["resnet18", "dinov2_small"])
def test_weights_count_by_their_contents(arch, write, small):
    first = name_of(arch=arch, weights="first")
    assert name_of(arch=arch, weights="first/") == first
    assert name_of(arch=arch, weights=shutil.copytree("first", "copy")) == first
    save_file(made_up(1), "first/model.safetensors")
    assert name_of(arch=arch, weights="first") != first


@pytest.mark.parametrize(
    ("arch", "further"),
    [
        ("dinov2_small", "embeddings.register_tokens"),
        ("dinov2_small", "encoder.layer.12.norm1.weight"),
        ("resnet18", "layer1.2.conv1.weight"),
        ("resnet50", "layer1.0.se.fc1.weight"),
    ],
)
def test_weights_with_parts_that_the_network_lacks_are_refused(arch, further, write, small, capsys):
    own = made_up(0) if "dino" in arch else {"layer4.1.bn2.running_var": np.ones(1, "f4")}
    save_file(own | {further: np.ones(4, "f4")}, "first/model.safetensors")
    with pytest.raises(UserError, match=f"no place for {further}"):
        trained(arch=arch, weights="first", preset="frozen")
    with pytest.raises(SystemExit, match="1"):
        main(["inspect", "set.npz", f"--arch={arch}", "--weights=first"])
    assert f"no place for {further}" in capsys.readouterr().err


def test_a_networks_regularisers_and_constraints_act():
    model = built(Supervised, arch="own_networks:regularized", batch=4, wd=0)
    x, before = batch(DATA["x_train"][:4], labels=[0, 1, 2, 0]), values(model.classifier.weights)
    hidden = x.weak.numpy().reshape(4, -1) @ before["0/kernel"]
    scalars = update(model, x, batch())
    wanted = 0.5 * np.square(before["0/kernel"]).sum() + 0.1 * np.abs(hidden).sum() / 4
    assert scalars["losses/regularizers"] == pytest.approx(wanted, rel=1e-5)
    assert scalars["losses/total"] == pytest.approx(scalars["losses/xe"] + wanted, rel=1e-5)
    after = values(model.classifier.weights)
    assert np.linalg.norm(after["0/kernel"]) < 0.97 * np.linalg.norm(before["0/kernel"])
    assert before["2/kernel"].min() < 0 == after["2/kernel"].min()
