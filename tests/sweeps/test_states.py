"""`sweep --status`, and what `--slurm` would submit. No Slurm is needed."""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers import only_run, stripes

from libml.cli import main
from libml.utils.locks import locked

SWEEP = """
[flags]
dataset = "data.npz"
method = "supervised"
arch = "mlp"
hidden = 8
batch = 256
train_kimg = 2
save_kimg = 1
[grid]
seed = [1, 2]
"""


@pytest.fixture
def sweep(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    Path("it.toml").write_text(SWEEP)
    np.savez("data.npz", **stripes())

    def command(*options):
        capsys.readouterr()
        main(["sweep", "it.toml", *options])
        return capsys.readouterr().out

    return command


def seeds(script):
    return re.findall(r"(?m)^ +\d\) srun .* --seed=(\d)", script)


def test_only_what_is_unfinished_on_todays_data_is_to_do(sweep):
    script = sweep("--slurm", "--dry_run", "--sbatch=-p 'a b'")
    assert seeds(script) == ["1", "2"] and not Path("experiments").exists()
    assert "#SBATCH --array=0-1\n" in script and "#SBATCH -p 'a b'\n" in script
    sweep("--index=0")
    assert re.match(r" +0  finished  supervised --seed=1: \d.*\n +1  waiting ", sweep("--status"))
    assert seeds(sweep("--slurm", "--dry_run")) == ["2"]
    assert seeds(sweep("--slurm", "--dry_run", "--rerun=again")) == ["1", "2"]

    run = only_run(Path("experiments/it"))
    for path in max(run.glob("tf/*.npz")), run / "stats/reports.json":
        path.unlink()
    assert "waiting   supervised --seed=1: stopped; 50% saved" in sweep("--status")
    with locked(run / ".lock", "", wait=False):
        assert "1 waiting, 1 running." in sweep("--status")
    sweep("--index=0")
    np.savez("data.npz", **stripes(train=93))
    assert "2 waiting." in sweep("--status")


def test_options_that_the_sweep_acts_on(sweep):
    script = sweep("--slurm", "--dry_run", "--sbatch=-Q -a %4 --wait-all-nodes=1 -M gpu -pa")
    assert "#SBATCH --array=0-1%4\n" in script
    assert "#SBATCH --wait-all-nodes=1 -pa --clusters=gpu\n" in script


@pytest.mark.parametrize(
    "start",
    [
        "slurmstepd: ",
        "slurmstepd-node1: ",
        "[2025-06-01T12:00:01.123] ",
        "12%[2025-06-01T12:00:01] ",
    ],
)
def test_a_time_limit_is_read_from_the_log_of_any_slurm(start, sweep):
    message = "*** JOB 7 ON n1 CANCELLED AT 2025-06-01T12:00:01 DUE TO TIME LIMIT ***"
    for name, body in ("sbatch", "echo 7"), ("squeue", ""):
        Path(name).write_text(f"#!/bin/sh\n{body}\n")
        Path(name).chmod(0o755)
    sweep("--slurm")
    Path("experiments/it/logs/7_0.out").write_text(
        f"Method    supervised\n{start}error: {message}\n"
    )
    assert f"failed    supervised --seed=1: {message}" in sweep("--status")


def test_a_failure_on_this_machine_keeps_its_cause(sweep):
    Path("it.toml").write_text(SWEEP.replace("[1, 2]", "1"))
    Path("data.npz").write_text("no arrays")
    with pytest.raises(SystemExit):
        sweep()
    assert re.search(r"failed .*data\.npz.*nothing saved", sweep("--status"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--slurm"], "Cannot run Slurm's sbatch"),
        (["--sbatch=-p x"], "goes with --slurm"),
        (["--slurm", "--sbatch=--array=0-9"], "sets itself"),
        (["--slurm", "--sbatch=-a 0-9%2"], "write --array=%4"),
        (["--slurm", "--sbatch=--out=x"], "--output, which the sweep sets itself"),
        (["--slurm", "--sbatch=-W"], "gives no job id"),
        (["--slurm", "--sbatch='"], "quotation"),
        (["--slurm", "--status"], "only one"),
    ],
)
def test_a_mistake_is_named(sweep, options, cause, capsys):
    with pytest.raises(SystemExit):
        sweep(*options)
    assert cause in capsys.readouterr().err
