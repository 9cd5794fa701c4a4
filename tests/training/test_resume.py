"""Runs that are stopped, killed, short of disk or started twice."""

import json
import random
import re
import shutil
import signal
import sys
import time

import numpy as np
import pytest
from helpers import load, only_run, stripes
from processes import FEWLABELS, ended, newest, outcome, reported, started, training, wait_until

from algorithms.supervised import Supervised
from libml import UserError
from libml.config.fields import as_flags
from libml.store import migrations as formats
from libml.store.checkpoints import Checkpoint, saved_in
from libml.training.evaluation import Evaluator
from libml.training.loop import Loop
from libml.training.method import load_method
from libml.utils.partials import partial_for

STATEFUL = {"uratio": 1, "adepth": 1, "confidence": 0.5}  # FlexMatch's table and CTAugment's rates.


def uninterrupted(name, settings, tmp_path):
    load_method(name)(**settings | {"train_dir": tmp_path / "whole"}).train()
    return outcome(only_run(tmp_path / "whole"))


@pytest.mark.parametrize(("name", "extra"), [("pseudo_label", {}), ("flexmatch", STATEFUL)])
def test_sigterm_and_kill_change_no_bit(name, extra, tiny, tmp_path):
    settings = tiny | extra | {"batch": 32, "train_kimg": 8, "save_kimg": 2, "dropout": 0.1}
    runs = tiny["train_dir"]
    for number, status in (signal.SIGTERM, 143), (signal.SIGKILL, -9):
        before = max(newest(runs), 0)
        with training(name, settings) as process:
            # A report that no checkpoint holds yet is the one that could be counted twice.
            wait_until(lambda before=before: reported(runs) > newest(runs) > before, process)
            process.send_signal(signal.SIGSTOP)
            with pytest.raises(UserError, match="Another process is at work on this run"):
                load_method(name)(**settings).train()
            process.send_signal(number)
            process.send_signal(signal.SIGCONT)
            code, output = ended(process)
        assert code == status, output
        assert (f"by SIGTERM at {newest(runs) / 1024:.1f} kimg" in output) == (status == 143)
    assert newest(runs) < 8 * 1024
    load_method(name)(**settings).train()
    assert outcome(only_run(runs)) == uninterrupted(name, settings, tmp_path)


@pytest.mark.slow
@pytest.mark.long
def test_twenty_kills_at_random_moments_lose_nothing(tiny, tmp_path):
    """A checkpoint and a report follow every block, so that many kills land in a write."""
    settings = tiny | {"batch": 256, "train_kimg": 600, "save_minutes": 0, "keep_ckpt": 1}
    generator, runs = random.Random(0), tiny["train_dir"]
    for _ in range(20):
        before = newest(runs)
        with training("temporal_ensembling", settings) as process:
            wait_until(lambda before=before: newest(runs) > before, process)
            saved = newest(runs)
            time.sleep(generator.uniform(0, 0.3))
            process.kill()
            code, output = ended(process)
        about_learning = "warning: The pseudo-labels have collapsed", "warning: No pseudo-label"
        warnings = [line for line in output.splitlines() if "warning" in line]
        assert code == -9 and all(line.startswith(about_learning) for line in warnings), output
        assert Checkpoint.find(str(only_run(runs))).arrays["seen"] >= saved
    load_method("temporal_ensembling")(**settings).train()
    assert outcome(only_run(runs)) == uninterrupted("temporal_ensembling", settings, tmp_path)
    assert not list(runs.rglob("*.partial"))


@pytest.mark.parametrize(
    ("number", "stop", "report"),
    [
        (signal.SIGINT, KeyboardInterrupt(), 1),
        (signal.SIGUSR1, SystemExit(128 + signal.SIGUSR1), 2),
    ],
)
def test_a_signal_cuts_evaluation_short_and_its_report_is_made_later(
    number, stop, report, tiny, tmp_path, monkeypatch
):
    evaluate, calls, handler = Evaluator.__call__, [], signal.getsignal(number)

    def signalled(*arguments):
        calls.append(None)
        if len(calls) == report:
            signal.raise_signal(number)
        return evaluate(*arguments)

    monkeypatch.setattr(Evaluator, "__call__", signalled)
    with pytest.raises(type(stop)) as raised:
        Supervised(**tiny).train()
    assert raised.value.args == stop.args
    assert signal.getsignal(number) == handler
    folder = only_run(tiny["train_dir"])
    saved = Checkpoint.find(str(folder))
    assert (saved.arrays["seen"], len(saved.reports)) == (1024 * report, report - 1)
    Supervised(**tiny).train()
    assert outcome(folder) == uninterrupted("supervised", tiny, tmp_path)


@pytest.mark.slow
def test_a_second_resumption_finds_its_programs_in_xlas_cache(tiny, tmp_path):
    """The scripts in runs/ count on it. A program that missed the cache would add a file."""
    settings, cache = tiny | {"arch": "mlp", "hidden": 16, "xla": True}, tmp_path / "xla"
    load_method("mean_teacher")(**settings).train()
    folder, stored = only_run(tiny["train_dir"]), []
    for _ in range(2):
        saved_in(folder / "tf")[-1].unlink()
        flags = f"--tf_xla_persistent_cache_directory={cache}"
        with training("mean_teacher", settings, TF_XLA_FLAGS=flags) as process:
            code, output = ended(process)
        assert code == 0 and "Resumed" in output, output
        stored.append({path: path.stat().st_mtime_ns for path in cache.iterdir()})
    assert len(stored[0]) == 2 and stored[1] == stored[0]  # The block, and evaluation.


def test_the_clock_saves_and_the_ends_of_blocks_change_no_bit(tiny, tmp_path, monkeypatch):
    settings = tiny | {"save_kimg": 64, "keep_ckpt": 0, "dropout": 0.1}
    whole = uninterrupted("temporal_ensembling", settings, tmp_path)
    assert len(saved_in(only_run(tmp_path / "whole") / "tf")) == 2
    monkeypatch.setattr("libml.training.pacing._BLOCK_SECONDS", 0)
    load_method("temporal_ensembling")(**settings, save_minutes=1e-9).train()
    assert len(saved_in(only_run(tiny["train_dir"]) / "tf")) == 33
    assert outcome(only_run(tiny["train_dir"])) == whole


@pytest.fixture
def folder(tiny):
    """A finished run with checkpoints at 0, 1 and 2 kimg."""
    Supervised(**tiny).train()
    return only_run(tiny["train_dir"])


def files_in(folder):
    """Return the files of a run, less the note of when it was last asked for."""
    paths = [path for path in folder.rglob("*") if path.name != "last_asked.json"]
    return {path: path.read_bytes() for path in paths if path.is_file()}


def test_damaged_checkpoints_are_set_aside_with_a_warning(folder, tiny, capsys):
    whole, (_, second, third) = outcome(folder), saved_in(folder / "tf")
    third.write_bytes(third.read_bytes()[:-100])
    second.write_bytes(b"")
    Supervised(**tiny).train()
    warnings = capsys.readouterr().err
    assert all(f"warning: Cannot read {path}" in warnings for path in (second, third))
    assert third.with_suffix(".damaged").stat().st_size > 0
    assert outcome(folder) == whole


def test_with_no_whole_checkpoint_nothing_is_overwritten(folder, tiny):
    for path in saved_in(folder / "tf"):
        path.write_bytes(b"damaged")
    before = files_in(folder / "tf")
    with pytest.raises(UserError, match="no whole checkpoint before it"):
        Supervised(**tiny).train()
    assert files_in(folder / "tf") == before


def test_a_later_format_is_not_taken_for_damage(tiny, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(formats, "CHANGES", [*formats.CHANGES, formats.Change()])
        Supervised(**tiny).train()
    folder = only_run(tiny["train_dir"])
    before = files_in(folder / "tf")
    for _ in "by its record", "by its checkpoints":
        with pytest.raises(UserError, match="a later version"):
            Supervised(**tiny).train()
        (folder / "args/run.json").unlink()
    assert files_in(folder / "tf") == before


@pytest.mark.parametrize("name", ["model.ckpt-0000002048.npz", "reports.json"])
def test_a_full_disk_destroys_nothing(name, tiny, tmp_path, monkeypatch):
    settings = tiny | {"keep_ckpt": 1}

    def filling(path):
        partial = partial_for(path)
        if path.name == name and reported(tiny["train_dir"]) == 1024:
            partial.symlink_to("/dev/full")
        return partial

    with monkeypatch.context() as patch, pytest.raises(UserError, match="No space left on device"):
        patch.setattr("libml.utils.files.partial_for", filling)
        Supervised(**settings).train()
    folder = only_run(tiny["train_dir"])
    assert Checkpoint.find(str(folder)).arrays["seen"] >= 1024
    Supervised(**settings).train()
    assert outcome(folder) == uninterrupted("supervised", settings, tmp_path)


def test_a_log_on_a_full_disk_is_a_message(tiny):
    command = sys.executable, "-m", "algorithms.supervised", *as_flags(tiny)
    with started("sh", "-c", '"$@" >/dev/full', "sh", *command) as process:
        assert ended(process) == (1, "error: Cannot write the output: No space left on device\n")


def test_a_finished_run_returns_without_tensorflow_even_with_no_checkpoints(folder, tiny):
    shutil.rmtree(folder / "tf")
    before = files_in(folder)
    command = FEWLABELS, "train", "supervised", *as_flags(tiny)
    with started(*command, PYTHONPROFILEIMPORTTIME="1") as process:
        code, output = ended(process)
    assert code == 0 and "Finished" in output
    assert "libml.model" in output and not re.search(r"\| +tensorflow", output)
    assert files_in(folder) == before


def test_the_folder_records_every_start_and_the_labelled_images(folder, tiny, capsys):
    path = folder / "args/run.json"
    run = json.loads(path.read_text())
    assert run["format"] == run["first_format"] == 4
    assert run["starts"][0]["command"] == sys.orig_argv
    assert run["starts"][0]["packages"]["numpy"] == np.__version__
    labeled = json.loads((folder / "args/labeled.json").read_text())
    assert labeled == load(tiny["dataset"]).labeled.tolist()

    run["starts"][0]["packages"]["tensorflow"] = "2.0"
    path.write_text(json.dumps(run))
    saved_in(folder / "tf")[-1].unlink()
    Supervised(**tiny).train()
    assert "This run's tensorflow was 2.0" in capsys.readouterr().out
    assert len(json.loads(path.read_text())["starts"]) == 2


def test_only_new_work_counts_as_headway(tiny, tmp_path, monkeypatch):
    """A run that is stopped before its first step saves the same checkpoint at every start."""
    monkeypatch.setenv("FEWLABELS_STALLS", str(stalls := tmp_path / "stalls"))

    def stopped(loop):
        loop._signals.receive(signal.SIGUSR1)
        return run(loop)

    run = Loop.run
    monkeypatch.setattr(Loop, "run", stopped)
    monkeypatch.setattr(Loop, "blocks", lambda *_: [])
    for headway in True, False:
        stalls.touch()
        with pytest.raises(SystemExit):
            Supervised(**tiny).train()
        assert stalls.exists() != headway


def test_data_that_changed_in_place_starts_another_run(tiny, tmp_path):
    arrays = stripes()
    for _ in range(2):
        arrays["x_train"][0, 0, 0, 0] ^= 1
        np.savez(tmp_path / "own.npz", **arrays)
        Supervised(**tiny | {"dataset": tmp_path / "own.npz", "train_kimg": 1}).train()
    assert len(list(tiny["train_dir"].iterdir())) == 2
