"""`predict` keeps people's labels apart from the model's, and makes no promise that is void."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import CLASSES, PILE, load, read_rows, save_pictures, write_rows

from libml import Predictor
from libml.cli import main

STAMPED = "row_stamp", "pile_folder"


def run(line):
    main(line.split())


def train(table, *flags):
    run(f"train label_spreading --preset=frozen --dataset={table} --nocross_validate")


def words(capsys):
    return " ".join("".join(capsys.readouterr()).split())


def promise(table="check.csv", images="pile", percent=80):
    run(f"predict experiments {images} --checked={table} --min_accuracy={percent} --output=out.csv")
    return read_rows("out.csv")


@pytest.fixture
def rows(pile):
    """Those of check.csv: a sample of 80, and 12 labels, of which the first is wrong."""
    labels = {path: label * (path < "pile/012") for path, label in pile.items()}
    labels["pile/000.png"] = CLASSES[CLASSES.index(pile["pile/000.png"]) - 1]
    write_rows("t.csv", [{"path": path, "label": label} for path, label in labels.items()])
    run("suggest t.csv --random --count=80 --output=check.csv")
    rows = read_rows("check.csv")
    for row in rows[:80]:
        row["label"] = pile[row["path"]]
    write_rows("check.csv", rows)
    train("check.csv")
    return rows


def test_a_persons_label_stands_and_a_models_is_never_taken_for_one(rows, pile, capsys):
    given = {row["path"]: row["label"] for row in rows if row["label"]}
    for flags in "--checked=check.csv --min_accuracy=99.9", "--into=sorted":
        run(f"predict experiments pile --output=out.csv {flags}")
        found = read_rows("out.csv")
        assert {r["path"]: r["label"] for r in found if r["source"] == "person"} == given
    assert {r["path"]: r["label"] for r in found} == pile | given
    run("suggest out.csv --count=3 --output=next.csv")
    assert list(read_rows("next.csv")[0]) == ["path", "label", "split", "guess", *STAMPED]
    for data in "out.csv", "next.csv", "sorted":
        assert (len(load(data).labeled), len(load(data).unlabeled)) == (92, 240)
    assert len(load("out.csv", reviewed=True).labeled) == 240
    guess = next(Path(r["path"]).name for r in found if r["source"] == "model")
    (copy,) = Path("sorted").glob(f"*/{guess}")
    copy.rename(next(f for f in Path("sorted").glob("[!.]*") if f != copy.parent) / guess)
    assert len(load("sorted").labeled) == 93
    with pytest.raises(SystemExit):
        promise("out.csv")
    assert "not drawn at random" in words(capsys)


def test_drawing_a_sample_changes_nothing_in_the_run(rows):
    with_sample = Predictor("experiments").probabilities("pile")
    train("t.csv")
    assert len(list(Path("experiments").iterdir())) == 2
    np.testing.assert_allclose(Predictor("experiments").probabilities("pile"), with_sample, 1e-4)


def test_a_folder_of_runs_stands_for_the_one_last_asked_for(rows, capsys, monkeypatch):
    for table in "t", "check":
        train(f"{table}.csv")
        run("evaluate experiments check.csv")
        assert f"Using experiments/{table}-0_" in words(capsys)
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("elsewhere").absolute()))
    run("evaluate experiments check.csv")
    assert "Using experiments/check-0_" in words(capsys)
    for mark in Path("experiments").glob("*/args/last_asked.json"):  # Earlier releases left none.
        mark.unlink()
    with pytest.raises(SystemExit):
        run("evaluate experiments check.csv")
    assert "Name one run's folder" in words(capsys)


@pytest.mark.parametrize("change", [{"label": ""}, {"label": "", "split": "ignore"}])
def test_skipped_and_ignored_rows_of_a_sample_count_against_the_promise(rows, change):
    assert all(row["label"] for row in promise())
    write_rows(
        "check.csv", [row | change if n % 3 == 1 and n < 80 else row for n, row in enumerate(rows)]
    )
    assert "model" not in {row["source"] for row in promise()}


def test_no_promise_covers_what_the_sample_was_not_drawn_from(rows, capsys):
    others = 255 - PILE["x_train"][:90] // 4
    save_pictures(Path("other"), others, [f"{n}.png" for n in range(90)])
    assert [bool(row["label"]) for row in promise(images="pile other")] == [True] * 240 + [
        False
    ] * 90
    write_rows("plain.csv", [{"path": row["path"], "label": row["label"]} for row in rows[:80]])
    assert all(row["label"] for row in promise("plain.csv"))
    one_class = [
        {"path": r["path"], "label": r["label"]} for r in rows[:80] if r["label"] == CLASSES[0]
    ]
    write_rows("one.csv", one_class)
    for table, images, cause in (
        ("check.csv", "other", "no checked image is among these"),
        ("plain.csv", "other", "otherwise than from the rest"),
        ("one.csv", "pile", "no random sample of these"),
    ):
        with pytest.raises(SystemExit):
            promise(table, images)
        assert cause in words(capsys)
    write_rows("apart.csv", rows[80:])
    train("apart.csv")
    with pytest.raises(SystemExit):  # The sample was not in this run's pool.
        promise()
    assert "otherwise than from the rest" in words(capsys)


def test_mending_only_the_checked_rows_that_the_run_disputes_gains_nothing(rows, capsys):
    slips = [row | {"label": CLASSES[CLASSES.index(row["label"]) - 1]} for row in rows[:8]]
    write_rows("slips.csv", slips + rows[8:])
    run("inspect slips.csv")
    assert [r["path"] for r in read_rows("findings.csv") if "label" in r["finding"]] == [
        "pile/000.png"
    ]
    for line, percent in ("slips.csv", 90), ("check.csv", 90), ("check.csv --reviewed", 100):
        run(f"evaluate experiments {line}")
        assert f"Accuracy {percent}.0%" in words(capsys)


def test_copies_are_renewed_and_nothing_of_the_users_is_touched(rows, pile, capsys):
    Path("more").mkdir()
    shutil.copy("pile/050.png", "more/000.png")
    run("predict experiments pile more --into=sorted")
    assert (
        len(list(Path("sorted").glob("*/*.png"))) == 241
        and len(list(Path("pile").iterdir())) == 240
    )
    write_rows(
        "t.csv", [{"path": p, "label": f"../{CLASSES.index(c)}"} for p, c in [*pile.items()][:12]]
    )
    train("t.csv")
    next(Path("sorted").glob("*/001.png")).write_text("edited")
    Path("pile/002.png").unlink()
    run("predict experiments pile more --into=sorted")
    new = {str(path) for path in Path("sorted").glob("_._[012]/*")}
    old = sorted(path.name for path in Path("sorted").glob("*/*") if str(path) not in new)
    assert len(new) == 240 and old == ["001.png", "002.png"]
    for target, cause in ("pile/in", "would join"), ("more", "not empty"):
        with pytest.raises(SystemExit):
            run(f"predict experiments pile --into={target}")
        assert cause in words(capsys)
