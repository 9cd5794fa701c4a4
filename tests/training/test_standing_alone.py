"""A run goes on from its folder, and is recognised by what it stores."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import only_run, save_pictures, stripes, write_rows
from processes import outcome

from fewlabels import MeanTeacher, Supervised, UserError
from libml.cli import main
from libml.config.fields import as_flags
from libml.store import released
from libml.store.folder import RunFolder
from libml.store.records import one_run
from libml.store.syntax import syntax_hash

TINY = {"filters": 4, "repeat": 1, "scales": 1, "batch": 128, "train_kimg": 3, "report_kimg": 1}
METHOD = """
from fewlabels import Loss, MeanTeacher
from parts.weights import WEIGHT
import unused

class Scaled(MeanTeacher):
    def loss(self, x, u):
        terms = super().loss(x, u)
        return terms | {"xe": Loss(terms["xe"].values, WEIGHT)}
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The current folder, with pictures and a table that labels some of them."""
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    arrays, names = stripes(48, 0), [f"photos/{n:02}.png" for n in range(48)]
    save_pictures(folder, arrays["x_train"], names)
    rows = [
        {"path": name, "label": label if n < 24 else "", "split": "test" if n < 9 else ""}
        for n, (name, label) in enumerate(zip(names, arrays["y_train"], strict=True))
    ]
    write_rows("labels.csv", rows)
    yield folder
    forget_own_modules()


def forget_own_modules():
    for name in "scaled", "parts", "parts.weights", "unused":
        sys.modules.pop(name, None)


def train(method, train_dir, **more):
    flags = TINY | {"dataset": "labels.csv", "train_dir": train_dir} | more
    main(["train", method, *as_flags(flags)])
    return one_run(Path(train_dir)).absolute()


def stopped(method, monkeypatch, **more):
    """A run that a signal has ended at its first report."""
    report = RunFolder.report

    def then_signalled(*given):
        report(*given)
        signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        patch.setattr(RunFolder, "report", then_signalled)
        train(method, "runs", **more)
    return only_run(Path("runs")).absolute()


def refused(arguments, capsys):
    with pytest.raises(SystemExit, match="1"):
        main(arguments)
    return capsys.readouterr().err


def own_method():
    Path("parts").mkdir()
    Path("parts/weights.py").write_text("WEIGHT = 2.0")
    Path("unused.py").write_text("NOTHING = 0")
    Path("scaled.py").write_text(METHOD)


@pytest.mark.parametrize("more", [{}, {"corrupt_labels": 0.3, "dataset": "labels.csv.2@6-3"}])
def test_a_moved_run_resumes_bit_for_bit_with_no_table_and_no_cache(
    more, project, tmp_path, monkeypatch
):
    whole, run = (
        outcome(train("mean_teacher", "whole", **more)),
        stopped("mean_teacher", monkeypatch, **more),
    )
    moved = shutil.move(run, tmp_path / "any name")
    Path("labels.csv").unlink()
    save_pictures(project, stripes(3, 0)["x_train"], [f"photos/new{n}.png" for n in range(3)])
    for picture in Path("photos").iterdir():
        os.utime(picture, (1, 1))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    monkeypatch.chdir(tmp_path)
    main(["resume", str(moved)])
    assert outcome(moved) == whole


def test_the_data_is_found_when_it_has_moved_with_the_run_or_is_named(
    project, tmp_path, monkeypatch, capsys
):
    whole, name = outcome(train("mean_teacher", "whole")), stopped("mean_teacher", monkeypatch).name
    monkeypatch.chdir(tmp_path)
    project.rename("moved")
    alone = shutil.copytree(f"moved/runs/{name}", "alone")
    main(["resume", f"moved/runs/{name}"])
    assert "give --dataset" in refused(["resume", alone], capsys)
    main(["resume", alone, "--dataset=moved/labels.csv"])
    assert outcome(Path(alone)) == whole == outcome(Path("moved/runs", name))


def test_a_changed_picture_is_named_and_not_trained_on(project, monkeypatch, capsys):
    run = stopped("supervised", monkeypatch)
    shutil.copyfile("photos/30.png", "photos/40.png")
    assert "1 images have changed: photos/40.png" in refused(["resume", str(run)], capsys)


def test_the_manifest_lists_each_example(project):
    manifest = json.loads((train("supervised", "runs") / "args/manifest.json").read_text())
    assert sorted(manifest["files"]) == [f"photos/{n:02}.png" for n in range(48)]
    assert len(set(manifest["keys"])) == 48 and len(manifest["test_labels"]) == 9
    assert {manifest["files"][row] for row in manifest["labeled"]} == {
        f"photos/{n:02}.png" for n in range(9, 24)
    }


def test_a_run_is_recognised_under_any_name_whatever_the_times_and_the_cache(
    project, tmp_path, monkeypatch, capsys
):
    train("supervised", "runs", seed=1)
    renamed = train("supervised", "runs").rename("runs/mine")
    for picture in list(Path("photos").iterdir())[::3]:
        picture.touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    assert one_run(Path("runs")) == renamed
    capsys.readouterr()
    assert train("supervised", "runs") == renamed.absolute()
    assert "by an earlier start" in capsys.readouterr().out


def test_a_users_method_resumes_from_the_runs_copy_of_its_modules(project, monkeypatch):
    own_method()
    whole, run = outcome(train("scaled:Scaled", "whole")), stopped("scaled:Scaled", monkeypatch)
    copies = {
        path.relative_to(run / "source").as_posix() for path in (run / "source").rglob("*.py")
    }
    assert copies >= {"scaled.py", "parts/weights.py", "unused.py", "algorithms/mean_teacher.py"}
    Path("parts/weights.py").write_text("WEIGHT = 50.0")
    Path("scaled.py").unlink()
    forget_own_modules()
    main(["resume", str(run)])
    assert outcome(run) == whole


def test_code_in_a_run_that_was_sent_is_not_run_until_it_is_named(
    project, tmp_path, monkeypatch, capsys
):
    own_method()
    run = stopped("scaled:Scaled", monkeypatch)
    (run / "source/unused.py").write_text("open('ran', 'w').close()")
    assert "source/unused.py. Read it" in refused(["resume", str(run)], capsys)
    assert not Path("ran").exists()
    main(["resume", str(run), "--method=scaled:Scaled"])
    assert Path("ran").exists()


def test_resume_can_pause_and_can_move_an_early_end(project, capsys):
    more = {"train_kimg": 4, "report_kimg": 2}
    whole, run = (
        outcome(train("mean_teacher", "whole", **more)),
        train("mean_teacher", "runs", **more, stop_kimg=1),
    )
    main(["resume", str(run)])
    assert "--stop_kimg=0 it goes" in capsys.readouterr().out
    for stop in 2, 0:  # An end between two reports, and then one at a report.
        main(["resume", str(run), f"--stop_kimg={stop}"])
    assert outcome(run) == whole
    (run / "tf/model.ckpt-0000004096.npz").unlink()
    main(["resume", str(run), "--stop_kimg=3"])
    assert "Paused    at 3.0 kimg" in capsys.readouterr().out
    main(["resume", str(run)])
    assert outcome(run) == whole and train("mean_teacher", "runs", **more) == run


@pytest.mark.parametrize("inside", ["", "tf"])
def test_a_train_dir_that_is_a_run_is_refused(inside, tiny):
    (model := Supervised(**tiny)).train()
    with pytest.raises(UserError, match=r"is a run.*fewlabels resume"):
        MeanTeacher(**tiny | {"train_dir": model.folder / inside}).train()


def test_the_published_hashes_are_those_of_the_code():
    """Run `make hashes` only for a change that is to be published.

    While you experiment, let this fail: the difference is what gives your edit runs of its own.
    """
    table = json.loads(Path(released.__file__).with_suffix(".json").read_text())
    now = {name: syntax_hash(file.read_bytes()) for name, file in released._files().items()}
    assert now == {name: hashes[1] for name, hashes in table.items()}


@pytest.mark.slow
def test_an_edit_of_our_own_method_or_loss_gives_a_new_run(project):
    clone = project / "clone"
    for package in "algorithms", "fewlabels", "libml":
        shutil.copytree(released.ROOT / package, clone / package)
    flags = as_flags(TINY | {"dataset": "labels.csv", "threshold": 0, "train_dir": "runs"})

    def command(*arguments):
        environment = os.environ | {"PYTHONPATH": str(clone)}
        line = [sys.executable, "-m", "fewlabels", *arguments]
        return subprocess.run(line, env=environment, capture_output=True, text=True)

    def after_edit(file, old, new):
        text = (clone / file).read_text()
        assert old in text
        (clone / file).write_text(text.replace(old, new))
        before = set(Path("runs").iterdir())
        assert not command("train", "pseudo_label", *flags).returncode
        return set(Path("runs").iterdir()) - before

    first, script = train("pseudo_label", "runs", threshold=0), "algorithms/pseudo_label.py"
    assert not after_edit(script, "Train on the network's own", "Learn from its")
    (edited,) = after_edit(script, "pseudo = weights *", "pseudo = 9 * weights *")
    assert outcome(edited) != outcome(first)
    (clone / script).write_text((clone / script).read_text().replace("= 9 *", "= 5 *"))
    for run in first, edited:  # Each goes on with the code that it began with.
        whole = outcome(run)
        (run / "tf/model.ckpt-0000003072.npz").unlink()
        assert not command("resume", str(run)).returncode and outcome(run) == whole
    shutil.copyfile(released.ROOT / script, clone / script)
    assert after_edit("libml/losses.py", "return -tf.reduce_sum(", "return -2 * tf.reduce_sum(")
    assert "libml.losses is not what this run" in command("resume", str(first)).stderr
