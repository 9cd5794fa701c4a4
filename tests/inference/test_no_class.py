"""Images of no class, from their marks in the data to `predict`, `evaluate` and `export`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import PILE, evaluated, load, read_rows, save_pictures, write_rows

from algorithms.fixmatch import FixMatch
from algorithms.label_spreading import LabelSpreading
from algorithms.supervised import Supervised
from libml import Predictor
from libml.cli import main
from libml.store.checkpoints import Checkpoint, saved_in

JUNK = np.random.default_rng(1).integers(0, 60, (24, 14, 14, 3), np.uint8) + np.uint8([190, 0, 90])


@pytest.fixture
def rows(pile):
    """A table with 12 labels, and junk beside the pile."""
    save_pictures(Path("junk"), JUNK, [f"{number:02}.png" for number in range(len(JUNK))])
    return [
        {"path": path, "label": label * (number < 12), "split": ""}
        for number, (path, label) in enumerate(pile.items())
    ]


def junk_rows(numbers, label="no class", split=""):
    return [{"path": f"junk/{number:02}.png", "label": label, "split": split} for number in numbers]


def trained(rows, method=LabelSpreading, **settings):
    write_rows("t.csv", rows)
    (
        model := method(**{"preset": "frozen", "cross_validate": False} | settings, dataset="t.csv")
    ).train()
    return model


def labels_by(model, *given):
    main(["predict", str(model.folder), *given, "--output=out.csv"])
    return read_rows("out.csv")


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        (LabelSpreading, {}),
        (Supervised, {}),
        (FixMatch, {"train_kimg": 1, "batch": 256}),
        (Supervised, {"preset": "adapt", "train_kimg": 1, "batch": 256}),
    ],
)
def test_a_frozen_or_adapted_run_gives_junk_no_class_by_default(rows, pile, method, settings):
    model = trained(rows, method, **settings)
    assert {row["label"] for row in labels_by(model, "pile")} == set(pile.values())
    assert {(r["label"], r["confidence"]) for r in labels_by(model, "junk")} == {
        ("no class", "0.000000")
    }
    alone = shutil.copy(saved_in(model.folder / "tf")[-1], "alone.npz")
    assert set(Predictor(alone).predict(JUNK)) == {"no class"}


def test_it_can_be_turned_off_and_numbered_classes_get_minus_one(pile):
    x, y = PILE["x_train"], np.where(np.arange(240) < 12, PILE["y_train"], -1)
    for abstain in True, False:
        model = LabelSpreading(preset="frozen", abstain=abstain, cross_validate=False)
        model.train(x_train=x, y_train=y)
        assert (model.predict(JUNK) == -1).tolist() == [abstain] * len(JUNK)


def test_a_resumed_run_keeps_its_rule(rows):
    model = trained(rows, FixMatch, train_kimg=2, save_kimg=1, batch=256)
    wanted = Checkpoint.find(str(model.folder)).detector
    saved_in(model.folder / "tf")[-1].unlink()
    again = trained(rows, FixMatch, train_kimg=2, save_kimg=1, batch=256)
    np.testing.assert_equal(Checkpoint.find(str(again.folder)).detector.arrays(), wanted.arrays())


def test_every_spelling_is_one_mark(rows):
    found = set()
    for label, split, flags in [
        ("", "ignore", {}),
        ("no class", "", {}),
        ("No_Class", "train", {}),
        ("no class", "Ignore", {}),
        ("No-class.", "", {}),
        ("blurred", "", {"no_class": "Blurred"}),
    ]:
        write_rows("t.csv", rows + junk_rows(range(3), label, split))
        data = load("t.csv", **flags)
        assert [data.source.files[row] for row in data.marked] == [
            r["path"] for r in junk_rows(range(3))
        ]
        assert (len(data.labeled), len(data.unlabeled), len(data.source.classes)) == (12, 240, 3)
        found.add((data.source.digest, data.split_hash()))
    assert len(found) == 1
    assert "blurred" in load("t.csv").source.classes


def test_a_folder_or_an_array_can_hold_the_mark_too(tmp_path):
    x, names = PILE["x_train"][:6], ["a", "a", "b", "b", "no_class", "no_class"]
    save_pictures(tmp_path / "set", x, [f"{name}/{n}.png" for n, name in enumerate(names)])
    np.savez(tmp_path / "set.npz", x=x, y=names)
    for path in tmp_path / "set", tmp_path / "set.npz":
        data = load(path)
        assert (data.source.classes, data.marked.tolist()) == (["a", "b"], [4, 5])
        assert data.unlabeled.tolist() == [0, 1, 2, 3]
        assert load(path, no_class="").source.classes == ["a", "b", "no_class"]


def test_a_mark_makes_a_new_run_which_keeps_the_images_like_it_as_junk(rows):
    before = trained(rows + junk_rows(range(24), label=""))
    after = trained(rows + junk_rows(range(3)) + junk_rows(range(3, 24), label=""))
    assert [len(Checkpoint.find(str(m.folder)).detector.junk[0]) for m in (before, after)] == [
        0,
        24,
    ]
    assert {row["label"] for row in labels_by(after, "junk")} == {"no class"}


def test_held_out_junk_is_right_if_it_gets_no_class_and_is_no_class_of_its_own(rows, pile, capsys):
    for row in rows[-30:]:
        row |= {"label": pile[row["path"]], "split": "test"}
    rows += junk_rows(range(10), split="test")
    for abstain, accuracy in (False, 75), (True, 100):
        model = trained(rows, abstain=abstain)
        assert ("count as mistakes" in capsys.readouterr().err) != abstain
        (report,) = json.loads((model.folder / "stats/reports.json").read_text())
        assert (report["accuracy"], report["accuracy/balanced"]) == (accuracy, 100)
        assert evaluated(model.folder)["test"] == round(accuracy, 2)
        main(["evaluate", str(model.folder), "t.csv"])
        assert f"{accuracy:.1f}% (95%" in capsys.readouterr().out
    main(["report", str(model.folder)])
    assert "100.0% (95%" in Path("report.html").read_text()


@pytest.mark.parametrize("split", ["", "check"])
def test_marks_help_inspect_to_find_the_other_junk_and_suggest_keeps_them(rows, split):
    write_rows("t.csv", rows + junk_rows(range(4), split=split) + junk_rows(range(4, 24), label=""))
    main(["inspect", "t.csv"])
    outliers = {row["path"] for row in read_rows("findings.csv") if row["finding"] == "outlier"}
    assert {path for path in outliers if "junk" in path} == {
        r["path"] for r in junk_rows(range(4, 24))
    }
    main(["suggest", "t.csv", "--count=5", "--output=next.csv"])
    kept = [row for row in read_rows("next.csv") if row["label"] == "no class"]
    wanted = junk_rows(range(4), split=split)
    assert [{column: row[column] for column in wanted[0]} for row in kept] == wanted


def test_with_cached_features_no_command_loads_tensorflow_or_decodes_again(rows):
    flags = {"weights": "first", "image_size": 14}
    wanted = labels_by(model := trained(rows, **flags), "pile", "junk")
    on_the_pile = ["t.csv", "--weights=first", "--image_size=14", "--noquantize"]
    commands = [
        ["suggest", *on_the_pile, "--count=3", "--output=next.csv"],
        ["inspect", *on_the_pile],
        ["predict", str(model.folder), "pile", "junk", "--output=again.csv"],
    ]
    program = (
        "import sys, libml.cli, libml.data.pictures\n"
        "libml.data.pictures.conform = None\n"
        f"for line in {commands}: libml.cli.main(line)\n"
        "assert not {'tensorflow', 'keras'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert read_rows("again.csv") == wanted


def test_predict_sees_that_a_file_has_changed(rows):
    assert labels_by(model := trained(rows), "pile/000.png")[0]["label"] != "no class"
    shutil.copy("junk/00.png", "pile/000.png")
    assert labels_by(model, "pile/000.png")[0]["label"] == "no class"
