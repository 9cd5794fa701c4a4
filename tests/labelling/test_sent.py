"""What is made to be sent holds only what it needs, and no output takes labels with it."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import CLASSES, load, read_rows, write_rows

from algorithms.label_spreading import LabelSpreading
from libml import Predictor, UserError
from libml.cli import main


@pytest.fixture
def table(pile):
    """With whole paths, and 12 labels."""
    rows = [{"path": Path(p).absolute(), "label": c * (p < "pile/012")} for p, c in pile.items()]
    Path("tables").mkdir()
    write_rows("tables/t.csv", rows)
    return "tables/t.csv"


def suggest(data, output, *flags):
    main(["suggest", data, "--random", "--count=5", f"--output={output}", *flags])


def answered(page):
    """What the page holds, and the rows that it saves if every answer is the first class."""
    work = json.loads(re.search(r'id="work">(.*)</script>', Path(page).read_text("utf-8"))[1])
    rows = [(c["name"], CLASSES[0], c["split"], c["row"], work["table"], "") for c in work["cards"]]
    return [dict(zip(work["header"], row, strict=True)) for row in rows]


def test_a_page_names_only_its_own_images_and_its_answers_join_their_table(table, tmp_path):
    suggest(table, "next.csv", "--page=next.html")
    text = Path("next.html").read_text("utf-8")
    assert len(re.findall(r"[0-9]{3}\.png", text)) == 5 and tmp_path.name not in text
    Path("downloads").mkdir()
    write_rows("downloads/answers.csv", answered("next.html")[::-1])
    first = [Path(row["path"]).name for row in read_rows("next.csv")[:5]]
    for _ in "with the table", "without it":
        data = load("downloads/answers.csv")
        assert (len(data.labeled), len(data.unlabeled)) == (12, 240)
        assert sorted(Path(data.source.files[row]).name for row in data.valid) == sorted(first)
        Path("next.csv").unlink(missing_ok=True)


def test_on_another_machine_answers_need_their_table(table, tmp_path, monkeypatch):
    suggest(table, "tables/next.csv", "--page=next.html")
    write_rows("answers.csv", rows := answered("next.html"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "other"))
    with pytest.raises(UserError, match=r"some rows of next\.csv\. Put it beside"):
        load("answers.csv")
    assert len(load(shutil.move("answers.csv", "tables")).valid) == 5
    write_rows("tables/answers.csv", [rows[0] | {"row": 2}])
    with pytest.raises(UserError, match="not in row 2 of its table"):
        load("tables/answers.csv")


def test_suggest_replaces_no_copy_of_its_output_and_no_labels(table, capsys):
    suggest(table, "next.csv")
    suggest(table, "next.csv", "--seed=1")
    kept = Path(shutil.copy("next.csv", "backup.csv")).read_bytes()
    for data, output, words in (
        (table, "backup.csv", "wrote it there"),
        ("pile", "next.csv", "12 labels"),
    ):
        with pytest.raises(SystemExit, match="1"):
            suggest(data, output)
        assert words in capsys.readouterr().err and Path(output).read_bytes() == kept


def test_reports_and_checkpoints_hold_no_whole_path(table, tmp_path):
    places = {"dataset": table, "train_dir": "runs", "cache_dir": "cache", "weights": "first"}
    whole = {name: tmp_path / place for name, place in places.items()}
    (model := LabelSpreading(preset="frozen", cross_validate=False, **whole)).train()
    main(["report", str(model.folder)])
    (checkpoint,) = model.folder.glob("tf/*.npz")
    page = Path("report.html").read_text("utf-8")
    assert "train supervised" in page and ".png" in page
    for text in page, np.load(checkpoint)["meta.json"].item():
        assert tmp_path.name not in text
    alone = shutil.copy(checkpoint, "alone.npz")
    assert (Predictor(alone).predict("pile") == model.predict("pile")).all()
