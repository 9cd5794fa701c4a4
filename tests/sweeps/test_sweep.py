"""Sweep files, and `fewlabels sweep`."""

import re
import shlex
import signal
from pathlib import Path

import pytest
from processes import FEWLABELS, ended, newest, started, wait_until
from safetensors.numpy import save_file

from libml import Model, UserError
from libml.cli import main
from libml.config.fields import as_flags
from libml.sweeps.sweep_file import read_sweep

ROOT = Path(__file__).parents[2]
GRID = """
[flags]
dataset = "digits.{split}@40-0"
train_kimg = 4

[[grid]]
method = "supervised"
split = [1, 2]

[[grid]]
method = ["pseudo_label", "fixmatch"]
split = 1
train_kimg = 8
whiten = [true, false]
"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = Path("table.toml")
    path.write_text(GRID)
    monkeypatch.setattr("libml.sweeps.sweep.show_costs", lambda *_: None)  # See test_dry_run.py.
    return path


@pytest.fixture
def trained(monkeypatch):
    models = []
    monkeypatch.setattr(Model, "train", lambda self: models.append(self))
    return models


def dry_run(path, capsys, *flags):
    main(["sweep", str(path), "--dry_run", *flags])
    return capsys.readouterr().out.splitlines()


def test_a_dry_run_prints_each_command_in_the_files_order_and_writes_nothing(path, capsys):
    common = "--train_dir=experiments/table --dataset=digits"
    assert dry_run(path, capsys) == [
        f"fewlabels train supervised {common}.1@40-0 --train_kimg=4",
        f"fewlabels train supervised {common}.2@40-0 --train_kimg=4",
        f"fewlabels train pseudo_label {common}.1@40-0 --train_kimg=8 --whiten",
        f"fewlabels train pseudo_label {common}.1@40-0 --train_kimg=8 --nowhiten",
        f"fewlabels train fixmatch {common}.1@40-0 --train_kimg=8 --whiten",
        f"fewlabels train fixmatch {common}.1@40-0 --train_kimg=8 --nowhiten",
    ]
    assert list(Path().iterdir()) == [path]


def test_flags_win_over_the_file_and_runs_that_then_agree_count_once(path, capsys):
    lines = dry_run(path, capsys, "--epochs", "2", "--whiten", "--beta1=0.5")
    assert len(lines) == 4
    assert all("--epochs=2.0" in line and "train_kimg" not in line for line in lines)


def test_a_setting_without_effect_makes_no_second_run_for_the_same_folder(path):
    path.write_text("[grid]\nmethod = 'vat'\noptimizer = ['sgd', 'adam']\nbeta1 = [0.5, 0.9]")
    assert [run.settings["optimizer"] for run in read_sweep(path, [])] == ["sgd", "adam", "adam"]


def test_the_example_in_the_docs(path):
    text = (ROOT / "docs/cluster.md").read_text("utf-8")
    path.write_text(text.partition("```toml")[2].partition("```")[0])
    assert len(read_sweep(path, [])) == 12


def test_an_index_trains_what_its_printed_command_does(path, capsys, trained):
    awkward = "a b;$(touch x) 'é' \"{split}\""
    path.write_text(GRID.replace("[flags]", f"[flags]\nrerun = '''{awkward}'''"), "utf-8")
    main(shlex.split(dry_run(path, capsys)[4])[1:])
    main(["sweep", "--index", "4", str(path)])
    assert [type(model).__name__ for model in trained] == ["FixMatch"] * 2
    assert trained[0].settings() == trained[1].settings()
    assert trained[0].rerun == awkward


@pytest.mark.parametrize("index", [-1, 6])
def test_an_index_outside_the_sweep(index, path, capsys):
    with pytest.raises(SystemExit):
        main(["sweep", str(path), f"--index={index}"])
    assert "from 0 to 5" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("whiten", "whitten", "Did you mean whiten"),
        ("true, false", 'true, "false"', "whiten = 'false'.*of type bool"),
        ('"fixmatch"', '"fixmach"', "no method 'fixmach'"),
        ('"fixmatch"', '["fixmatch"]', "no method"),
        ('method = "supervised"', "", "No method is named"),
        ("train_kimg = 8", "train_kimg = 0", "must be above 0"),
        ("train_kimg = 8", 'augment = "d.d"', "fixmatch.*needs 3"),
        ("train_kimg = 8", "threshold = 0.5", "fixmatch.*no setting threshold"),
        ("train_kimg = 8", "preset = [[1]]", "of type str"),
        ("train_kimg = 4", "train_kimg = [4, 5]", r"belongs in \[grid\]"),
        ("train_kimg = 4", 'data_dir = "C:\\temp"', "control character"),
        ("train_kimg = 4", "train_kimg = four", "line 4"),
        ("@40-0", "@40", "not of the form"),
        ("{split}", "1", "go together"),
        ("split = 1\n", "", "go together"),
        ("[1, 2]", "[1.5]", "whole number"),
        ("[1, 2]", "[]", "list of split is empty"),
        ("[flags]", "[flag]", "only have the tables.*has flag"),
        ("[flags]", "", "only have the tables.*has dataset"),
        ("[1, 2]", f"{list(range(999))}\nseed = {list(range(999))}", "998,005 runs"),
        ("[flags]", "#" * 2**20, "over 1 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_one_wrong_run_stops_the_sweep_before_the_first(old, new, message, path):
    path.write_text(GRID.replace(old, new))
    with pytest.raises(UserError, match=message):
        read_sweep(path, [])


def test_a_file_as_windows_saves_it(path):
    clean = read_sweep(path, [])
    path.write_text(GRID, "utf-8-sig", newline="\r\n")
    assert read_sweep(path, []) == clean
    path.write_text(GRID, "utf-16")
    with pytest.raises(UserError, match="UTF-8"):
        read_sweep(path, [])


def test_a_path_that_the_locale_cannot_spell_is_refused(path):
    path.write_text(GRID.replace("[flags]", "[flags]\ntrain_dir = 'café'"), "utf-8")
    with started(FEWLABELS, "sweep", path, "--dry_run", LC_ALL="C", PYTHONUTF8="0") as process:
        code, output = ended(process)
    assert code == 1 and "cannot spell train_dir" in output


@pytest.mark.slow
@pytest.mark.long
def test_a_sweep_stops_on_a_signal_resumes_skips_and_goes_past_a_failure(path, tiny):
    dataset, runs = tiny.pop("dataset"), tiny["train_dir"]
    datasets = ["missing.npz", dataset, dataset.replace(".1@", ".2@")]
    path.write_text(f"[grid]\nmethod = 'supervised'\ndataset = {datasets}")
    command = FEWLABELS, "sweep", path, *as_flags(tiny | {"train_kimg": 6})
    with started(*command) as process:
        wait_until(lambda: newest(runs) > 0, process)
        process.terminate()
        code, output = ended(process)
    assert code == 128 + signal.SIGTERM
    assert "Stopped   by SIGTERM" in output and "3 of 3" not in output

    main([*map(str, command[1:]), "--index=2"])
    with started(*command) as process:
        code, output = ended(process)
    assert code == 1 and re.findall("Resumed|Finished", output) == ["Resumed", "Finished"]
    table, failures = output.partition("| dataset")[2].split("error: 1 of 3 runs failed:\n")
    assert "| 2    | 1 2    | 100.00 ± 0.00 |" in table
    assert failures.startswith("  --index=0, status 1: fewlabels train supervised")


def test_prefetch_fills_the_cache_and_downloads_weights_once(stripes_npz, tmp_path, monkeypatch):
    save_file({}, weights := tmp_path / "model.safetensors")
    downloads = []

    def download(repository, name, revision, local_files_only=False):
        if local_files_only and repository not in downloads:
            raise FileNotFoundError(name)
        downloads.extend([] if local_files_only else [repository])
        return weights

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.chdir(tmp_path)
    Path("sweep.toml").write_text(
        f"[flags]\nmethod = 'supervised'\ndataset = '{stripes_npz}'\ncache_dir = 'cache'\n"
        "[grid]\npreset = ['quick', 'finetune']\nseed = [1, 2]\n"
    )
    for _ in range(2):
        main(["sweep", "sweep.toml", "--prefetch"])
    assert downloads == ["timm/resnet18.a1_in1k"]
    assert len(list(Path("cache").glob("pixels/*/*.bin"))) == 2  # At 8 and at 96 pixels.
    assert not Path("experiments").exists()
