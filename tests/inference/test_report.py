"""The report with many classes, with changed labels, and beside its baseline."""

import importlib
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import write_rows

from algorithms.label_spreading import LabelSpreading
from algorithms.supervised import Supervised
from libml.cli import main
from libml.inference.evaluate import Evaluation
from libml.report.gains import paired, verdict
from libml.report.runs import ReportedRun
from libml.store.estimates import Estimate
from libml.store.records import one_run


@pytest.fixture(autouse=True)
def _no_maps(monkeypatch):
    monkeypatch.setattr(importlib.import_module("libml.report.findings"), "tsne", lambda *_: None)


def trained(method=LabelSpreading, **settings):
    (model := method(**{"preset": "frozen", "dataset": "t.csv"} | settings)).train()
    return model.folder


def report(run):
    main(["report", str(run)])
    return Path("report.html").read_text("utf-8")


def table(pile, labels=30, held_out=""):
    """The last 60 rows have that split."""
    rows = [
        {
            "path": path,
            "label": label * (n < labels or (n >= 180 and bool(held_out))),
            "split": held_out * (n >= 180),
        }
        for n, (path, label) in enumerate(pile.items())
    ]
    write_rows("t.csv", rows)
    return rows


def test_a_matrix_of_many_classes_loses_no_image():
    truth, predicted = np.random.default_rng(0).integers(0, 45, (2, 900))
    found = Evaluation.of(truth, predicted, list(map(str, range(45))), "")
    assert np.shape(cells := [*found.matrix().values()]) == (31, 31) and np.sum(cells) == 900
    assert sum(count for *_, count in found.confusions()) == (truth != predicted).sum()


@pytest.mark.slow
def test_forty_long_names_are_all_there_and_fit_a_phone(pile, page):
    long = {path: f"{'VeryLong' * 9}{n % 40}" for n, path in enumerate(pile)}
    table(long, 120, "valid")
    report(trained())
    page.set_viewport_size({"width": 380, "height": 700})
    page.goto(Path("report.html").absolute().as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    assert page.locator(".pile h4", has_text="VeryLong").count() == 40
    assert page.locator(".matrix tbody th").first.bounding_box()["width"] < 190


def test_a_corrected_label_keeps_the_pictures_and_lost_data_keeps_the_report(pile, capsys):
    rows = table(pile, held_out="test")
    before = report(run := trained())
    rows[0]["label"] = rows[-1]["label"] = "0 comes first"
    write_rows("t.csv", rows)
    after = report(run)
    assert after.count("<img") > before.count("<img") - 20 > 0 and "data has changed" in after
    assert "<td>98.33<td>" in after and "<b>98.3% (95%" in after and "<td>100.00" not in after
    Path("t.csv").unlink()
    assert "<td>100.00" in (after := report(run))  # The run's manifest stands in for the table.
    Path(rows[0]["path"]).unlink()
    with pytest.raises(SystemExit):
        report(run)
    assert Path("report.html").read_text("utf-8") == after and "is kept" in capsys.readouterr().err


def test_only_the_latest_evaluation_of_the_newest_checkpoint_is_shown(pile):
    rows = table(pile)
    run = trained(cross_validate=False)
    for wrong in 4, 2:
        new = [{"path": row["path"], "label": pile[row["path"]]} for row in rows[100:120]]
        write_rows("new.csv", [row | {"label": "x"} for row in new[:wrong]] + new[wrong:])
        main(["evaluate", str(run), "new.csv"])
    assert re.findall(r"The accuracy is <b>([\d.]+)", report(run)) == ["90.0"]
    (checkpoint,) = run.glob("tf/*.npz")
    shutil.copy(checkpoint, checkpoint.with_name("model.ckpt-0000001024.npz"))
    assert "The accuracy is" not in report(run)


def test_an_interrupted_run_has_one_test_accuracy(pile):
    table(pile, held_out="test")
    run = trained()
    for name, change in (
        ("args/run.json", lambda r: r | {"images": 9}),
        ("stats/reports.json", lambda r: [r[0] | {"accuracy": 12.0}]),
    ):
        (run / name).write_text(json.dumps(change(json.loads((run / name).read_text()))))
    assert (
        "12.00" not in (page := report(run)) and "<td>100.00<td>" in page and "unfinished" in page
    )


def test_the_gain_has_an_interval_and_needs_no_held_out_images(pile):
    assert str(paired(7, 3, 150)) == "+2.7 points (95% interval -1.8 to +7.1)"
    table(pile)
    run = trained()
    assert "+0.0 points (95% interval -8.7 to +8.7) by cross-validation" in report(run)
    write_rows("new.csv", [{"path": p, "label": c} for p, c in list(pile.items())[100:150]])
    for one in run, trained(Supervised, cross_validate=False):
        main(["evaluate", str(one), "new.csv"])
    assert "+0.0 points (95% interval -7.1 to +7.1) on new" in report(run)


@pytest.mark.parametrize(
    ("right", "words"),
    [(60, "images helped: "), (42, "too early to tell whether"), (20, "images hurt: ")],
)
def test_one_sentence_goes_by_the_best_evidence(pile, right, words):
    """Cross-validation says the opposite, or nothing."""
    table(pile, held_out="test")
    run = ReportedRun.read(trained())
    Estimate(30, 30 if right < 60 else 10, 0, 10 if right < 60 else 30, 20 * (right < 60)).write(
        run.folder
    )
    own, other = (
        {"right": np.arange(60) < n, "held_out": "test", "independent": 0} for n in (right, 40)
    )
    assert words in verdict(run, own, other) and "on the test images" in verdict(run, own, other)
    trained(Supervised)
    assert report(run.folder).count("unlabelled images h") == 1


@pytest.mark.slow
def test_the_verdict_is_on_a_phones_first_screen(pile, page):
    table(pile, held_out="test")
    trained(Supervised)
    report(trained())
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(Path("report.html").absolute().as_uri())
    box = page.get_by_text("95% interval").first.bounding_box()
    assert box["x"] + box["width"] <= 390 and box["y"] + box["height"] < 700


def test_a_folder_stands_for_its_run_and_not_for_that_runs_later_baseline(pile):
    table(pile)
    run = trained(train_dir="runs", cross_validate=False)
    trained(Supervised, train_dir="runs", cross_validate=False)
    assert one_run(Path("runs")).name == run.name
    table(pile, labels=33)
    other = trained(Supervised, train_dir="runs", cross_validate=False)
    assert one_run(Path("runs")).name == other.name
