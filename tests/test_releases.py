"""What each release stored still opens, and programs written against it still work."""

import importlib
import inspect
import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import as_exported, load
from numpy.testing import assert_allclose
from PIL import Image, ImageOps
from processes import assert_close_runs

import libml
from libml import Predictor, tf
from libml.cli import main
from libml.config.fields import as_flags
from libml.config.flags import parse_flags
from libml.store.checkpoints import Checkpoint
from libml.sweeps.sweep_file import read_sweep
from libml.training.method import load_method
from libml.training.trainer import Trainer

RELEASES = Path(__file__).parent / "releases"
EVERY, LAST = sorted(path.parent for path in RELEASES.glob("*/surface.json")), RELEASES / "2fa93a3"
RUNS = [
    release / run
    for release in EVERY
    for run in np.load(release / "probabilities.npz")
    if run.startswith("finished")
]
NEW_DEFAULTS = {"fit", "imbalance", "balance_classes"}
every_release = pytest.mark.parametrize("release", EVERY, ids=lambda path: path.name)
every_run = pytest.mark.parametrize("run", RUNS, ids=lambda path: f"{path.parts[-3]}-{path.name}")


@pytest.fixture
def enter(small, tmp_path, monkeypatch):
    """Work in a copy of a release's folder, which has the weights of the small DINOv2."""

    def copy_of(release):
        monkeypatch.chdir(shutil.copytree(release, tmp_path / "copy"))
        shutil.copytree(tmp_path / "first", "first")
        monkeypatch.setattr(sys, "path", sys.path.copy())
        for module in "nets", "margin":
            monkeypatch.delitem(sys.modules, module, raising=False)

    return copy_of


def read(path):
    return json.loads(Path(path).read_text())


def train(run, train_dir):
    """The line of the sweep that made the run."""
    record = read(run / "args/run.json")
    (line,) = [
        one
        for one in read_sweep(Path("sweep.toml"), [])
        if one.method.partition(":")[0] == record["method"]
        if Path(one.settings["dataset"]).name.partition(".")[0] in record["dataset"]
    ]
    main(["train", line.method, *as_flags(line.settings | {"train_dir": train_dir})])


def own_code(run):
    """The flags that name it, and so vouch for it."""
    method, arch = read(run / "args/run.json")["method"], read(run / "args/args.json")["arch"]
    return ["--method=margin:Margin"] * (method == "margin") + [f"--arch={arch}"] * (":" in arch)


def contents(folder):
    return {
        path: path.read_bytes() for path in folder.glob("*/*.*") if "last_asked" not in path.name
    }


@every_run
def test_resume_ends_a_stopped_run_as_its_release_did_and_leaves_a_finished_one(run, enter, capsys):
    enter(run.parents[1])
    stopped, finished = Path("stopped", run.name), Path("finished", run.name)
    main(["resume", str(finished), *own_code(run)])
    assert "by an earlier start" in capsys.readouterr().out
    assert list(contents(finished).values()) == [
        (run / p.relative_to(finished)).read_bytes() for p in contents(finished)
    ]
    if not read(run / "args/run.json")["images"]:
        return
    for said in "1.0 of 2 kimg were done", "by an earlier start":  # Then in today's format.
        main(["resume", str(stopped), *own_code(run)])
        assert said in capsys.readouterr().out
    if read(run / "args/args.json").get("guide"):  # Today's classifier refits its last layer.
        ours, theirs = (Checkpoint.find(str(folder)).arrays for folder in (stopped, run))
        moments = [name for name in theirs if name.startswith("solver")]
        assert len(moments) > 4
        for name in moments:
            assert_allclose(ours[name], theirs[name], atol=1e-4, rtol=1e-3, err_msg=name)
    else:
        assert_close_runs(stopped, run)


@pytest.mark.parametrize("method", ["mean_teacher", "margin", "fixmatch"])
def test_the_same_command_finds_and_resumes_a_run_of_the_last_release(method, enter, capsys):
    enter(LAST)
    (run,) = LAST.glob(f"finished/*_{method}_*")
    for folder, said in ("finished", "by an earlier start"), ("stopped", "1.0 of 2 kimg were done"):
        train(run, folder)
        output = capsys.readouterr().out
        assert said in output and run.name in output
        assert len(list(Path(folder).iterdir())) == len(list((LAST / folder).iterdir()))


def test_a_last_layer_of_an_earlier_classifier_is_not_given_as_todays(enter, capsys):
    enter(LAST)
    (run,) = LAST.glob("finished/tagged*")
    train(run, "finished")
    assert "by an earlier start" not in capsys.readouterr().out


def test_a_command_whose_defaults_have_changed_names_the_run_to_resume(enter, capsys, monkeypatch):
    enter(RELEASES / "55d9af2")
    (run,) = Path("stopped").glob("*temporal_ensembling*")
    monkeypatch.setattr(Trainer, "build", lambda *_: sys.exit(0))  # A new run need not be trained.
    with pytest.raises(SystemExit, match="0"):
        train(run, "stopped")
    said = capsys.readouterr().out
    assert (
        "differs in --fit, --flip" in said and f"fewlabels resume '{run}'".replace("'", "") in said
    )


def test_a_released_table_marks_the_same_images_as_of_no_class_in_either_spelling(enter):
    enter(RELEASES / "b7be678")
    ignored, typed = load("labelled.csv"), load("typed.csv")
    assert len(ignored.marked) and typed.source.classes == ["columns", "plain", "rows"]
    assert (ignored.source.digest, ignored.split_hash()) == (
        typed.source.digest,
        typed.split_hash(),
    )


@every_run
def test_predictions_and_exports_agree_with_the_releases(run, enter, capsys):
    enter(run.parents[1])
    given = images = np.load("stripes.npz")["x_test"]
    if read(run / "args/args.json").get("weights"):
        given, pictures = "pictures", map(Image.open, sorted(Path("pictures").iterdir()))
        resize = (
            ImageOps.fit if read(run / "args/args.json")["fit"] == "crop" else Image.Image.resize
        )
        images = np.stack([resize(one, (28, 28)) for one in pictures])
    recorded, arch = np.load("probabilities.npz"), read(run / "args/args.json")["arch"]
    named = [f"--arch={arch}"] * (":" in arch)
    for path in f"stopped/{run.name}", f"finished/{run.name}":
        assert_allclose(Predictor(path, arch).probabilities(given), recorded[path], atol=1e-5)
    main(["export", path, "--output=model.keras", *named])
    wanted = recorded[path]
    if read(Path("model.keras.json"))["says_no_class"]:
        wanted = as_exported(Predictor(path, arch), given)
    assert_allclose(tf.keras.models.load_model("model.keras")(images), wanted, atol=1e-5)
    main(["evaluate", path, *named])
    accuracy, said = read(run / "stats/accuracy.json")["last01"], capsys.readouterr().out
    if read(run / "args/args.json").get("tags"):
        assert re.search(rf"{accuracy:.1f}% mean average precision[^\n]* test", said)
    else:
        assert said.split()[-2:] == ["test", f"{accuracy:.2f}"]


@every_release
def test_table_and_report(release, enter, capsys):
    enter(release)
    main(["table", "finished", "stopped", "sweep.toml", "--format=json"])
    rows = json.loads(capsys.readouterr().out)
    wanted = {
        (record["method"], record["dataset"][:3], note, read(run / "stats/accuracy.json")["last01"])
        for folder, note in (("finished", False), ("stopped", True))
        for run in Path(folder).iterdir()
        if (record := read(run / "args/run.json"))["images"] or not note
    }
    missing = {row["method"] for row in rows if "not run" in row["note"]}  # With today's defaults.
    every = {run.method for run in read_sweep(Path("sweep.toml"), [])}
    assert missing == ({"label_spreading"} if release == LAST else every)
    assert wanted == {
        (row["method"], row["dataset"][:3], "unfinished" in row["note"], row["last01"])
        for row in rows
        if "not run" not in row["note"]
    }
    main(["report", "finished", *["--arch=nets:small"] * Path("nets.py").exists()])
    page = Path("report.html").read_text(encoding="utf-8")
    assert all(method in page for method, *_ in wanted) and "confusion" in page.lower()
    assert "warning" not in capsys.readouterr().err


def test_a_program_that_follows_the_first_releases_manual_runs(enter):
    enter(RELEASES / "55d9af2")
    runpy.run_path("program.py", run_name="__main__")


@every_release
def test_every_command_still_has_its_options(release, capsys):
    for command, options in read(release / "surface.json")["commands"].items():
        main([command, "--help"])
        assert set(options) - {"--help"} <= set(re.findall(r"--\w+", capsys.readouterr().out)), (
            command
        )


@every_release
def test_every_name_and_argument_is_still_offered(release):
    surface = read(release / "surface.json")
    assert set(surface["names"]) <= set(libml.__all__)
    for path, wanted in surface["functions"].items():
        module, _, name = path.rpartition(".")
        found = inspect.signature(getattr(importlib.import_module(module), name))
        found.bind(*wanted)
        assert list(found.parameters)[: len(wanted)] == wanted, path


@every_release
def test_every_flag_is_still_taken_and_keeps_its_default(release):
    """But for those that CHANGELOG.md names."""
    surface = read(release / "surface.json")
    for name, recorded in surface["methods"].items():
        method = getattr(importlib.import_module(f"algorithms.{name}"), recorded["class"])
        assert load_method(name) is method
        defaults = surface["defaults"] | recorded["defaults"]
        defaults = {key: value for key, value in defaults.items() if key not in recorded["lacks"]}
        defaults.pop("reading", None)
        for preset, changes in [("", {}), *recorded["presets"].items()]:
            now = method.defaults(preset)
            other = {key for key, value in (defaults | changes).items() if now[key] != value}
            assert other <= (set() if release == LAST else NEW_DEFAULTS), (name, preset)
        flags = {key: True if value is None else value for key, value in defaults.items()}
        assert parse_flags(method.fields(), as_flags(flags)) == flags
        taken = method(**flags).settings()  # These three need --frozen or --guide.
        assert {k for k in flags if taken[k] != flags[k]} <= {"class_sizes", "abstain", "fall_back"}
        for key, choices in recorded["choices"].items():
            assert key == "reading" or set(choices) <= set(method.fields()[key].choices)
