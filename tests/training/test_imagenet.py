"""The parts of the ImageNet recipe in runs/imagenet.toml, at a small size."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import built, only_run, save_pictures
from numpy.testing import assert_allclose
from processes import outcome

from algorithms.fixmatch import FixMatch
from algorithms.supervised import Supervised
from libml import Predictor, UserError, cli, tf
from libml.store.checkpoints import Checkpoint
from libml.store.manifest import trained_data
from libml.store.records import StoredRun
from libml.sweeps.status import states
from libml.sweeps.sweep_file import read_sweep

RECIPE = read_sweep(Path(__file__).parents[2] / "runs/imagenet.toml", [])[0].settings


@pytest.fixture
def scaled_down(tmp_path, monkeypatch):
    """Twelve colours under noise. Half of the training images are on the list."""
    monkeypatch.chdir(tmp_path)
    generator = np.random.default_rng(0)
    colours = np.array([(r, g, b) for r in (0, 90, 180) for g in (0, 180) for b in (0, 180)])
    images = generator.integers(0, 70, (96, 20, 24, 3)) + np.tile(colours, (8, 1))[:, None, None]
    names = [f"{'train' if n < 72 else 'val'}/c{n % 12:02}/{n}.JPEG" for n in range(96)]
    save_pictures(Path("set"), images.astype(np.uint8), names)
    Path("list.txt").write_text("".join(f"{n}.JPEG,0,{n}\n" for n in range(36)))
    data = {"dataset": "set.1@36-0", "label_list": "list.txt", "image_size": 8}
    network = {"arch": "resnet", "random_init": False, "filters": 4, "repeat": 1, "scales": 1}
    length = {"batch": 64, "uratio": 1, "train_kimg": 4, "report_kimg": 2, "save_kimg": 1}
    return RECIPE | data | network | length | {"lr": 1, "lr_stages": 1, "wu": 1, "ema": 0.5}


def test_the_rate_warms_up_for_50_epochs_and_falls_to_a_tenth_every_500():
    model = built(Supervised, **{k: v for k, v in RECIPE.items() if k.startswith(("lr", "batch"))})
    epochs = 0, 25, 50, 499, 501, 1001, 2999
    rates = [model._step.solver._settings.rate_at(tf.constant(epoch / 3000)) for epoch in epochs]
    assert_allclose(rates, [0, 0.2, 0.4, 0.4, 0.04, 0.004, 4e-6], rtol=1e-3)


def test_a_network_from_scratch_loads_no_weights_and_learns_its_statistics():
    model = built(Supervised, (32, 32, 3), arch="mobilenetv3_small", random_init=True)
    network = model._step.classifier.description
    assert network.pretrained is None
    images = np.random.default_rng(0).random((4, 32, 32, 3), np.float32)
    assert not np.allclose(*(network.model(images, training=one)[1] for one in (False, True)))
    for flags in {"random_init": True}, {"stream": True}:
        with pytest.raises(UserError, match="--frozen"):
            Supervised(dataset="digits", arch="resnet18", frozen=True, **flags).train()


def test_it_learns_resumes_to_the_same_bits_and_reports_top5(scaled_down, capsys):
    FixMatch(**scaled_down | {"train_dir": "whole"}).train()
    for on_report in (lambda _: True), None:
        FixMatch(**scaled_down | {"train_dir": "paused"}).train(on_report=on_report)
    assert "2.0 of 4 kimg were done" in capsys.readouterr().out
    run = only_run(Path("whole"))
    assert outcome(run) == outcome(only_run(Path("paused")))

    paths = sorted(Path("set/val").glob("*/*"))
    truth = np.array([int(path.parent.name[1:]) for path in paths])
    ranked = np.argsort(-Predictor(run).probabilities(paths)) == truth[:, None]
    report = Checkpoint.find(str(run)).reports[-1]
    assert report["accuracy/valid"] == pytest.approx(100 * ranked[:, 0].mean())
    assert report["accuracy/top5/valid"] == pytest.approx(100 * ranked[:, :5].sum(axis=1).mean())
    assert report["accuracy/valid"] > 50
    capsys.readouterr()
    cli.main(["table", "whole", "--on=valid", "--format=json"])
    (row,) = json.loads(capsys.readouterr().out)
    assert row["top5"] == pytest.approx(report["accuracy/top5/valid"], abs=0.01)

    for command in ["evaluate", str(run)], ["report", str(run)], ["export", str(run), "--output=m"]:
        cli.main(command)
    assert f"{report['accuracy/valid']:.2f}" in capsys.readouterr().out


def test_another_list_is_another_run_and_a_run_needs_its_list_no_more(scaled_down, capsys):
    Path("other.txt").write_text("".join(f"{n}.JPEG\n" for n in range(12, 48)))
    Path("sweep.toml").write_text(
        "[flags]\nmethod = 'supervised'\ndataset = 'set'\narch = 'mlp'\nhidden = 4\nbatch = 512\n"
        "train_kimg = 1\n[grid]\nlabel_list = ['list.txt', 'other.txt']\n"
    )
    runs = read_sweep(Path("sweep.toml"), [])
    (model := Supervised(**runs[0].settings)).train()
    assert [state.kind for state in states(runs)] == ["finished", "waiting"]
    capsys.readouterr()
    cli.main(["table", "sweep.toml", "--format=json"])
    rows = json.loads(capsys.readouterr().out)
    assert {row["settings"].split()[-1]: row["runs"] for row in rows} == {
        "label_list=list.txt": 1,
        "label_list=other.txt": 0,
    }
    Path("list.txt").unlink()
    assert len(trained_data(StoredRun.read(model.folder), {})[0].labeled) == 36
