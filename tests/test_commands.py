"""Settings, flags, and what a user sees at the command line."""

import importlib.metadata
import re
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import pytest
from helpers import changed

from algorithms.fixmatch import FixMatch
from algorithms.pseudo_label import PseudoLabel
from libml import Model, UserError, launch
from libml.cli import main
from libml.config.fields import as_flags
from libml.config.methods import method_names
from libml.training.method import load_method

ROOT = Path(__file__).parents[1]


@pytest.fixture
def launched(monkeypatch):
    """The model that a command line would train."""

    def run(method, *arguments):
        models = []
        monkeypatch.setattr(Model, "train", lambda self: models.append(self))
        launch(method, arguments)
        return models[0]

    return run


def test_later_wins_method_then_preset_then_its_own_entry_then_keywords():
    class Method(PseudoLabel):
        batch = filters = repeat = 5
        presets = {"quick": {"filters": 6, "repeat": 6}}

    model = Method(preset="quick", repeat=7)
    assert Method().batch == 5
    assert (model.batch, model.filters, model.repeat) == (PseudoLabel(preset="quick").batch, 6, 7)


def test_a_variant_adds_to_its_parents_entry_for_a_preset():
    fast = load_method("freematch")(preset="fast")  # It builds on quick, and on their entries.
    assert (fast.filters, fast.warmup_pos, fast.ema_p, fast.uratio) == (16, 0.3, 0.99, 1)
    model = load_method("freematch")(preset="quick")
    assert (model.uratio, model.ema_p) == (FixMatch(preset="quick").uratio, 0.99)


def test_a_new_setting_at_its_default_orphans_no_run():
    class Later(PseudoLabel):
        novelty: Annotated[int, "New."] = 3

    assert changed(Later(lr=1)) == changed(PseudoLabel(lr=1.0)) == {"lr": 1.0}


@pytest.mark.parametrize("given", [{"batch": 1.5}, {"batch": True}, {"whiten": "no"}, {"lrr": 1}])
def test_python_callers_get_the_same_checks(given):
    with pytest.raises(UserError, match=next(iter(given))):
        PseudoLabel(**given)


@pytest.mark.parametrize("name", method_names())
def test_every_setting_is_a_flag(name, launched):
    method = load_method(name)
    settings = method(
        preset="quick",
        xla=False,
        sync_bn=True,
        flip=True,
        cross_validate=True,
        quantize=False,
        balance_classes=True,
        unlisted=False,
    ).settings()
    assert launched(method, *as_flags(settings)).settings() == settings


def test_the_originals_command_line(launched, capsys):
    flags = "--filters=32 --dataset=cifar10.3@40-1 --train_dir ./experiments/fixmatch --shuffle=99"
    model = launched(FixMatch, *flags.split(), "--arch=cnn13", "--repeat=2")
    assert (model.dataset, model.train_dir) == ("cifar10.3@40-1", "./experiments/fixmatch")
    out = capsys.readouterr().out
    assert "--shuffle is not needed" in out
    assert "--repeat has no effect with --arch=cnn13" in out


def test_only_fixmatch_reads_d_d_d_as_ctaugment_and_it_is_the_same_experiment(capsys):
    assert changed(FixMatch(augment="d.d.d", adepth=3)) == {"adepth": 3}
    (line,) = capsys.readouterr().out.splitlines()
    assert "read as d.d.ctac" in line
    assert load_method("flexmatch")(augment="d.d.d").augment == "d.d.d"
    assert changed(FixMatch(augment="d.d.rac", adepth=3)) == {"augment": "d.d.rac"}
    assert "--adepth has no effect with --augment=d.d.rac" in capsys.readouterr().out


def test_a_flag_file_as_an_editor_on_windows_saves_it(launched, tmp_path):
    text = "# mine\r\n--lr=0.5 \r\n\r\n  --nomask_per_example\r\n"
    text += "--dataset=C:\\my fotó\r\n--batch 8\r\n--wd=1"
    (tmp_path / "flags").write_text(text, encoding="utf-8-sig", newline="")
    model = launched(PseudoLabel, "--flagfile", str(tmp_path / "flags"), "--wd=0")
    assert changed(model) == {"lr": 0.5, "mask_per_example": False, "batch": 8, "wd": 0}
    assert model.dataset == "C:\\my fotó"


@pytest.mark.parametrize("line", ["--rerun='a # b'", '--rerun = "a # b"'])
def test_quotes_in_a_flag_file(launched, tmp_path, line):
    (tmp_path / "flags").write_text(line)
    assert launched(PseudoLabel, f"--flagfile={tmp_path}/flags").rerun == "a # b"


@pytest.mark.parametrize(
    "line", ["--rerun=a --lr=1", "--rerun=a # b", "--rerun=a \\", "--flagfile=f", ""]
)
def test_an_ambiguous_flag_file_is_refused(launched, tmp_path, monkeypatch, capsys, line):
    monkeypatch.chdir(tmp_path)
    Path("f").write_text(line)
    with pytest.raises(SystemExit):
        launched(PseudoLabel, "--flagfile=f")
    assert re.search("Line 1 of f|includes itself|is empty", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train fixmach", "The methods are adamatch, "),
        ("train fixmatch --confidance=1", "Did you mean: confidence"),
        ("train fixmatch --confidence=95", "--confidence must be from 0 to 1, not 95.0"),
        ("train fixmatch --lr=nan", "--lr must be a finite number"),
        ("train fixmatch --batch=many", "--batch=many"),
        ("train fixmatch --arch=vgg", "one of resnet, lean, cnn13"),
        ("train fixmatch --preset=slow", "--preset must be one of quick"),
        ("train fixmatch --epochs=2 --train_kimg=2", "--epochs or --train_kimg, not both"),
        ("train fixmatch --train_kimg=0", "must be above 0"),
        ("train pseudo_label --pretrain", "needs --arch=mlp"),
        ("train freematch --confidence=0.5", "confidence"),
        ("train fixmatch --augment=d.d.zz", "no token 'zz'"),
        ("train fixmatch --whiten false", "'false' is not a flag"),
        ("train fixmatch --flagfile=absent", "flag file absent"),
        ("train fixmatch --eval_ckpt=absent", "no checkpoint at absent"),
        ("train fixmatch --data_dir=absent", "data folder absent"),
        ("train supervised --uratio=3", "uratio"),
        ("predict absent absent", "Cannot read absent"),
        ("export absent --output=model", "no checkpoint at absent"),
        ("export absent --output=model --format=keras", "end in .keras"),
        ("report absent", "absent is not a folder"),
        ("table absent", "absent is not a folder"),
    ],
)
def test_a_mistake_gets_one_line_and_its_status(command, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = command.split()
    unparsed = re.search("confidance|=many|whiten false|freematch --conf|supervised --ur", command)
    with pytest.raises(SystemExit, match=f"^{2 if unparsed else 1}$"):
        main(arguments + ["--dataset=absent/data"] * (arguments[0] == "train"))
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", method_names())
def test_a_scripts_help_shows_its_own_flags(name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "--help"])
    runpy.run_path(str(ROOT / f"algorithms/{name}.py"), run_name="__main__")
    out = capsys.readouterr().out
    assert ("--confidence=0.95" in out) == ("confidence" in load_method(name).fields())
    assert "--train_kimg=65536" in out
    assert len(re.findall("(?m)^  --", out)) <= 30 and f"Example: fewlabels train {name} " in out


def test_helpfull_has_every_flag_under_a_heading(capsys):
    main(["train", "fixmatch", "--helpfull"])
    out = capsys.readouterr().out
    assert set(re.findall(r"(?m)^  --(\w+)", out)) >= set(FixMatch.fields())
    assert {"This method", "Data", "Optimizer"} <= set(re.findall(r"(?m)^(\w.*):$", out))


def test_the_version(capsys):
    main(["--version"])
    name, version, *commit = capsys.readouterr().out.split()
    assert (name, version) == ("fewlabels", importlib.metadata.version("fewlabels"))
    assert len(commit) <= 1  # A clone also gives its commit.


def test_no_help_loads_tensorflow():
    each = (
        f"for name in {method_names()}: runpy.run_path(f'algorithms/{{name}}.py', None, '__main__')"
    )
    script = f"import runpy, sys\n{each}\nassert 'tensorflow' not in sys.modules"
    command = [sys.executable, "-c", script, "--help"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert done.stdout.count("--train_kimg=65536") == len(method_names())


def test_training_and_export_make_no_noise_in_any_locale(tiny, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    tiny["rerun"] = "café"
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")  # Importing libml set it in this process.
    command = [sys.executable, "algorithms/mean_teacher.py", *as_flags(tiny)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    assert done.stdout.count("\nkimg ") == 2
    (folder,) = tiny["train_dir"].glob("café/*")
    assert done.stdout.endswith(f"{folder.name}\n")
    command = [sys.executable, "-m", "fewlabels", "export", folder, f"--output={tmp_path}/a.keras"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stderr == ""
