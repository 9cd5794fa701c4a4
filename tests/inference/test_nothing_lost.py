"""No command loses a user's file, output or finished run without a word."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import prepared, read_rows, save_pictures, stripes, values
from processes import FEWLABELS

from algorithms.adamatch import AdaMatch
from algorithms.pi_model import PiModel
from algorithms.supervised import Supervised
from libml import tf
from libml.cli import main
from libml.training.pseudo_labels import USED, PseudoLabelReport
from libml.training.run import trainer_of

DATA = stripes()
TINY = {"arch": "mlp", "hidden": 8, "train_kimg": 1, "batch": 256, "dataset": "icons@2x"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for part in "train", "test":
        names = [f"{part}/{y}/{i}.png" for i, y in enumerate(DATA[f"y_{part}"])]
        save_pictures(tmp_path / "icons@2x", DATA[f"x_{part}"], names)
    (model := Supervised(**TINY)).train()
    return model.folder.absolute()


@pytest.mark.parametrize(
    ("command", "name", "edited"),
    [
        ("predict {} icons@2x", "labels.csv", "labels.csv"),
        ("report {}", "page.html", "page.html"),
        ("export {}", "model.keras", "model.keras"),
        ("export {}", "model.keras", "model.keras.json"),
    ],
)
def test_only_a_commands_own_unedited_output_is_replaced(run, command, name, edited, capsys):
    arguments = [*command.format(run).split(), f"--output={name}"]
    main(arguments)
    main(arguments)
    Path(edited).write_bytes(mine := Path(edited).read_bytes() + b"\n")
    with pytest.raises(SystemExit, match="1"):
        main(arguments)
    assert Path(edited).read_bytes() == mine and "--overwrite" in capsys.readouterr().err
    main([*arguments, "--overwrite"])
    assert Path(edited).read_bytes() != mine


def test_probabilities_and_calibration_keep_the_labels(run):
    main(["predict", str(run), "icons@2x/test", "--output=plain.csv"])
    flags = "--probabilities", "--calibrate", "--checked=icons@2x"
    main(["predict", str(run), "icons@2x/test", "--output=more.csv", *flags])
    for plain, more in zip(read_rows("plain.csv"), read_rows("more.csv"), strict=True):
        assert plain["label"] == more["label"] and plain["confidence"] != more["confidence"]
        assert more["confidence"] == more[f"p({more['label']})"]
        assert sum(float(more[f"p({n})"]) for n in range(3)) == pytest.approx(1, abs=1e-5)


@pytest.mark.slow
def test_unbuffered_output_that_is_cut_short_is_a_failure(run):
    script = f"ulimit -f 1; trap '' XFSZ; exec {FEWLABELS} predict '{run}' icons@2x > out.csv"
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("error: Cannot write the output")


@pytest.mark.parametrize("kind", ["python", "tensorflow"])
def test_running_out_of_memory_anywhere_is_one_line(kind, monkeypatch, capsys):
    def exhausted(*_):
        raise MemoryError if kind == "python" else tf.errors.ResourceExhaustedError(None, None, "")

    monkeypatch.setattr("libml.data.loading.cached", exhausted)
    with pytest.raises(SystemExit, match="1"):
        main(["train", "supervised", "--dataset=digits"])
    assert capsys.readouterr().err.startswith("error: Out of memory")


def test_a_run_is_found_by_table_and_eval_ckpt_from_anywhere(run, monkeypatch, capsys):
    monkeypatch.chdir(run)
    capsys.readouterr()
    main(["table", ".", "--format=json"])
    (row,) = json.loads(capsys.readouterr().out)
    main(["train", "supervised", "--eval_ckpt=."])
    assert row["dataset"] == "icons@2x-0"
    assert capsys.readouterr().out.split()[-1] == f"{row['last01']:.2f}"


def test_a_new_run_names_the_finished_one_and_can_start_from_it(run, capsys):
    Supervised(**TINY | {"train_kimg": 2}).train()
    assert "differs in --train_kimg. To start from its weights" in capsys.readouterr().out
    shutil.rmtree(next(p for p in run.parent.iterdir() if p != run))
    next(Path("icons@2x/train/0").iterdir()).unlink()
    Supervised(**TINY).train()
    text = capsys.readouterr().out
    assert (
        "differs in the images, labels or groups" in text
        and f"--start_from=experiments/{run.name}" in text
    )
    saved = np.load(max(run.glob("tf/*.npz")))
    for name, array in values(
        prepared(Supervised, **TINY, start_from=run)[0].classifier.weights
    ).items():
        np.testing.assert_array_equal(array, saved[f"classifier/ema/{name}"])


@pytest.mark.parametrize(
    ("method", "wanted", "unwanted"),
    [(AdaMatch, "--confidence", "--threshold|adamatch"), (PiModel, "adamatch", "--confidence")],
)
def test_advice_names_only_what_the_method_has(method, wanted, unwanted, tiny, capsys):
    model, _ = prepared(method, **tiny)
    recent = model._step.pseudo_labels
    recent.index.assign(tf.zeros_like(recent.index))
    recent.rows.assign(np.broadcast_to(np.float32([0, 1, 0]), recent.rows.shape))
    report = PseudoLabelReport(recent, trainer_of(model).load(), model.settings())
    for scalars in {USED: 0}, report.scalars():
        report.warn(scalars, last=True)
    text = capsys.readouterr().err
    assert wanted in text and not any(word in text for word in unwanted.split("|"))
