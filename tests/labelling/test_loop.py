"""From a folder with no labels, through every command, to promised labels."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import CLASSES, PILE, load, read_rows, save_pictures, write_rows
from PIL import Image
from sklearn.preprocessing import normalize

from algorithms.fixmatch import FixMatch
from algorithms.label_spreading import LabelSpreading
from algorithms.supervised import Supervised
from libml.cli import main
from libml.embeddings.active_learning import _herd
from libml.store.estimates import Estimate


def run(line):
    main(line.split())


def answered(path, count, truth):
    rows = read_rows(path)
    for row in rows[:count]:
        assert not row["label"]
        row["label"] = truth[row["path"]]
    write_rows(path, rows)
    return rows


def table(truth, labels, name="t.csv"):
    rows = [
        {"path": p, "label": c * (n < labels), "split": ""}
        for n, (p, c) in enumerate(truth.items())
    ]
    write_rows(name, rows)
    return rows


def trained(dataset, method=LabelSpreading, **settings):
    (model := method(preset="frozen", dataset=dataset, **settings)).train()
    return model.folder


def words(capsys):
    return " ".join("".join(capsys.readouterr()).split())


def test_the_whole_loop(pile, capsys):
    run("suggest pile --count=6 --output=one.csv")
    rows = answered("one.csv", 6, pile)
    assert {row["label"] for row in rows[:6]} == set(CLASSES) and len(rows) == 240
    run("suggest one.csv --count=6 --output=two.csv")
    second = answered("two.csv", 6, pile)
    assert [row["guess"] for row in second[:6]] == [row["label"] for row in second[:6]]
    assert sum(bool(row["label"]) for row in second) == 12
    folder = trained("two.csv")
    assert "100.0% (95% interval 75.7 to 100.0), by cross-validation over 12" in words(capsys)
    assert json.loads((folder / "stats/accuracy.json").read_text()) == {}

    run("suggest two.csv --random --count=100 --output=check.csv")
    checked = answered("check.csv", 100, pile)
    assert (len(load("check.csv").labeled), len(load("check.csv").unlabeled)) == (12, 240)
    run(f"predict {folder} pile --checked=check.csv --min_accuracy=90 --output=out.csv")
    assert "128 of 128 images" in words(capsys)
    assert {row["path"]: row["label"] for row in read_rows("out.csv")} == pile
    run(f"predict {folder} check.csv --checked=check.csv --min_accuracy=99 --output=out.csv")
    assert "--min_accuracy=94 would label 128 images" in words(capsys)
    assert [row["label"] for row in read_rows("out.csv")] == [row["label"] for row in checked]

    for row in checked[:10]:
        row["label"] = "other"
    write_rows("check.csv", checked)
    run(f"evaluate {folder} check.csv")
    assert "90.0% (95% interval 82.6 to 94.5) on 100 images of the random sample" in words(capsys)
    run(f"report {folder} {trained('one.csv')}")
    page = Path("report.html").read_text()
    for part in "90.0% (95%", "Estimated accuracy", "A map of", "12 labels", "6 labels", "Near-dup":
        assert part in page
    assert "<img src=x" not in page


def test_evaluate_leaves_out_what_the_run_has_seen_under_any_name(pile, capsys):
    rows = table(pile, 30)
    folder = trained("t.csv", Supervised, cross_validate=False)
    for number, row in enumerate(rows[:50]):  # Five of the first class are called the second.
        wrong = number in np.flatnonzero(PILE["y_train"][30:] == 0)[:5] + 30
        Path(f"new/{number}").mkdir(parents=True)
        row |= {"path": shutil.copy(row["path"], f"new/{number}/a.png")}
        row["label"] = CLASSES[1 if wrong else PILE["y_train"][number]]
    write_rows("new.csv", rows[:50])
    capsys.readouterr()
    run(f"evaluate {folder} new.csv")
    text, (a, b, c) = words(capsys), np.bincount(PILE["y_train"][30:50])
    assert "75.0% (95% interval 53.1 to 88.8) on 20 images" in text and "Left out: 30" in text
    assert f"2 {b + 5} 100.0 {100 * b / (b + 5):.1f} =SUM" in text
    assert text.endswith(f"1 {a - 5 or '.'} . . 2 5 {b} . 3 . . {c}")
    with pytest.raises(SystemExit):
        run(f"evaluate {folder} t.csv")
    assert "no new label" in words(capsys)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        (LabelSpreading, {"preset": "frozen"}),
        pytest.param(
            FixMatch,
            {"preset": "adapt", "train_kimg": 1, "batch": 256, "cross_validate": True},
            marks=[pytest.mark.slow, pytest.mark.long],
        ),
        pytest.param(
            Supervised,
            {"arch": "mlp", "hidden": 64, "train_kimg": 8, "augment": "x", "cross_validate": True},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_estimate_never_sees_the_label_that_it_judges(pile, method, settings):
    table(dict(zip(pile, np.random.default_rng(0).choice(CLASSES, 240), strict=True)), 60)
    (model := method(dataset="t.csv", **settings)).train()
    estimate = Estimate.read(model.folder)
    assert estimate.images == 60 and estimate.right < 30 and (estimate.baseline or 0) < 30


def test_an_estimate_that_costs_trainings_is_only_offered(pile, capsys):
    table(pile, 30)
    (model := Supervised(dataset="t.csv", arch="mlp", hidden=4, train_kimg=1, batch=256)).train()
    assert Estimate.read(model.folder) is None and "--cross_validate" in words(capsys)


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [
        ((36, 0, 28, 8), "images helped."),
        ((28, 0, 36, 0), "images hurt."),
        ((36, 0, 31, 5), "too few"),
    ],
)
def test_the_verdict_is_a_sign_test(counts, verdict):
    assert verdict in str(Estimate(40, *counts))


def with_junk(pile):
    generator = np.random.default_rng(1)
    junk = generator.integers(0, 60, (24, 14, 14, 3), np.uint8) + np.uint8([190, 0, 90])
    save_pictures(Path("pile"), junk, names := [f"junk{i}.png" for i in range(24)])
    return pile | {f"pile/{name}": "" for name in names}


def test_inspect_finds_wrong_labels_leaks_and_junk(pile):
    rows = table(with_junk(pile), 45)
    for row in rows[:3]:
        row["label"] = CLASSES[CLASSES.index(row["label"]) - 1]
    Image.fromarray(PILE["x_train"][99] + 2).save("pile/copy.png")
    write_rows(
        "t.csv", [*rows, {"path": "pile/copy.png", "label": pile["pile/099.png"], "split": "test"}]
    )
    run("inspect t.csv --output=found.csv")
    found = read_rows("found.csv")
    assert [(one["path"], one["finding"]) for one in sorted(found[:3], key=str)] == [
        (row["path"], "wrong_label") for row in rows[:3]
    ]
    (leak,) = [one for one in found if "both the training and the test set" in one["detail"]]
    assert leak["path"] == "pile/copy.png" and "pile/099.png" in leak["detail"]
    outliers = {one["path"] for one in found if one["finding"] == "outlier"}
    assert sum("junk" in path for path in outliers) == 24 and len(outliers) < 36
    assert [one["score"] for one in found] == sorted((one["score"] for one in found), reverse=True)


def test_junk_gets_no_class_and_once_ignored_is_not_suggested(pile):
    rows = table(with_junk(pile), 12)
    (model := LabelSpreading(preset="frozen", dataset="t.csv", cross_validate=False)).train()
    junk = ["junk" in file for file in load("t.csv").source.files]
    assert (np.ptp(model.guesses.numpy(), axis=1) == 0).tolist() == junk
    rows[-1]["split"] = "ignore"
    write_rows("t.csv", rows)
    run("suggest t.csv --count=5 --output=sub/next.csv")
    written = read_rows("sub/next.csv")
    assert not [row for row in written[:5] if "junk" in row["path"]]
    assert len(load("sub/next.csv").unlabeled) == len(written) - 1 == 263


def test_suggest_keeps_every_part_and_label_of_arrays_and_of_unreadable_files(pile):
    x, y = PILE["x_train"], PILE["y_train"]
    np.savez("a.npz", x=x[:60], y=y[:60], x_test=x[60:70], y_test=y[60:70])
    run("suggest a.npz.1@6-3 --random --count=4 --output=a.csv")
    sizes = [{k: len(p.rows) for k, p in load(n).parts().items()} for n in ("a.csv", "a.npz.1@6-3")]
    assert sizes[0] == sizes[1]
    rows = table(pile, 9)
    Path(rows[0]["path"]).write_text("no")
    run("suggest t.csv --random --count=4 --output=next.csv --skip_unreadable")
    assert any(rows[0].items() <= row.items() for row in read_rows("next.csv"))


def test_lazy_herding_is_the_greedy_rule_and_passes_over_twins():
    generator = np.random.default_rng(0)
    points, weights = normalize(generator.normal(size=(80, 9))).astype("f4"), generator.random(80)
    kernel = np.exp(-((points[:, None] - points) ** 2).sum(axis=-1))
    covered, wanted = kernel[0], []
    for _ in range(8):
        wanted.append((np.maximum(kernel - covered, 0) @ weights).argmax())
        covered = np.maximum(covered, kernel[wanted[-1]])
    assert _herd(points, points[:1], weights, 8) == wanted
    burst = normalize(points[0] + generator.normal(0, 0.02, (500, 9))).astype("f4")
    assert max(_herd(np.vstack([points, burst]), points[:1], np.ones(580), 20)) < 80


@pytest.mark.parametrize(("images", "labels"), [(1, 0), (2, 1), (4, 3), (25, 1)])
def test_a_tiny_pile_is_no_trouble(pile, images, labels):
    table(dict(list(pile.items())[:images]), labels)
    run("suggest t.csv --count=30 --output=next.csv --nounlisted")
    rows = read_rows("next.csv")
    assert [bool(row["label"]) for row in rows] == [False] * (images - labels) + [True] * labels
    run("inspect t.csv --nounlisted")
    assert Path("findings.csv").read_text().startswith("path,finding,score,detail")
