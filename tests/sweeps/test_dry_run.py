"""`train --dry_run` and `sweep --dry_run`. benchmarks/dry_run.py measures how near they come."""

import re
from pathlib import Path

import pytest

from fewlabels import PseudoLabel, Supervised
from libml.cli import main
from libml.config.fields import as_flags
from libml.training import dry_run


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(dry_run, "_STEP_SECONDS", 0)
    monkeypatch.setattr(dry_run, "_EVALUATION_SECONDS", 0)


def test_it_prints_the_whole_runs_cost_and_writes_no_run(tiny, brief, capsys):
    main(["train", "supervised", "--dry_run", *as_flags(tiny | {"train_kimg": 65536})])
    printed = " ".join(capsys.readouterr().out.split())
    assert re.search(r"1,048,576 steps in about [\d.]+ (hours|minutes), with [\d.]+ [MG]B", printed)
    assert not tiny["train_dir"].exists() and "Folder" not in printed


def test_the_time_is_that_of_all_steps_and_reports(tiny, monkeypatch):
    monkeypatch.setattr(dry_run, "_step_seconds", lambda loop: (10, 1000.0))
    monkeypatch.setattr(dry_run, "_evaluation_seconds", lambda loop, reports: reports * 1e6)
    cost = dry_run.dry_run(Supervised(**tiny | {"train_kimg": 5, "save_minutes": 1e6}))
    assert cost.steps == 80 and cost.seconds == pytest.approx(70e3 + 5e6, abs=500)
    (model := Supervised(**tiny | {"train_kimg": 5})).train()
    disk = sum(path.stat().st_size for path in model.folder.glob("tf/*.npz"))
    assert cost.disk == pytest.approx(disk, rel=0.1)


def test_a_pretraining_is_counted_and_not_run(tiny, brief):
    given = {name: tiny[name] for name in ("dataset", "train_dir")}
    model = PseudoLabel(preset="lee2013", pretrain=True, hidden=8, **given)
    alone = dry_run.dry_run(PseudoLabel(preset="lee2013", hidden=8, **given))
    assert dry_run.dry_run(model).steps > alone.steps and not tiny["train_dir"].exists()


@pytest.mark.slow
def test_a_sweep_measures_one_run_of_each_size(stripes_npz, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("it.toml").write_text(
        f"[flags]\nmethod = 'supervised'\narch = 'mlp'\nhidden = 8\ntrain_kimg = 2\n[[grid]]\n"
        f"dataset = '{stripes_npz}.{{split}}@12-6'\nsplit = [1, 2]\nlr = [0.1, 0.2]\n"
        "[[grid]]\ndataset = 'missing.npz'"
    )
    main(["sweep", "it.toml", "--dry_run"])
    out, err = capfd.readouterr()
    assert [line.split()[:2] for line in out.splitlines()] == [["fewlabels", "train"]] * 5
    assert "--index=0 (supervised) and 3 like it: 32 steps in about" in err
    assert "missing.npz" in err and "4 of the 5 runs take" in err
    assert not Path("experiments").exists()
