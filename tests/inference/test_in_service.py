"""Distilling, thresholds, comparing two runs, and noticing a change in the images."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import PILE, read_rows, save_pictures, values, write_rows

from algorithms.distill import Distill
from algorithms.label_spreading import LabelSpreading
from algorithms.supervised import Supervised
from libml import Pile, Predictor, UserError
from libml.cli import main
from libml.data.images import conform
from libml.inference.checked import Checked
from libml.inference.saved_run import Predictions
from libml.inference.threshold import for_recall
from libml.networks import weights
from libml.networks.backbone import Backbone
from libml.networks.weights import located
from libml.store.checkpoints import Checkpoint, saved_in
from libml.store.records import one_run
from libml.utils.files import cache_root

JUNK = np.random.default_rng(1).integers(0, 60, (8, 14, 14, 3), np.uint8) + np.uint8([190, 0, 90])


def said(capsys):
    captured = capsys.readouterr()
    return " ".join((captured.out + captured.err).split())


@pytest.fixture
def teacher(pile):
    """12 labels, 168 unlabelled images and 60 to test on."""
    rows = [
        {"path": path, "label": label * (not 12 <= n < 180), "split": "test" * (n >= 180)}
        for n, (path, label) in enumerate(pile.items())
    ]
    write_rows("t.csv", rows)
    write_rows("test.csv", [{"path": row["path"], "label": row["label"]} for row in rows[180:]])
    (model := LabelSpreading(preset="frozen", dataset="t.csv")).train()
    return model.folder


def test_a_predictor_embeds_only_new_pixels_and_leaves_the_cache_alone(teacher, monkeypatch):
    real, seen = Backbone.embedded, []
    monkeypatch.setattr(
        Backbone, "embedded", lambda self, images: real(self, (seen.append(0) or i for i in images))
    )
    cached, predictor = sorted(cache_root("").rglob("*.npz")), Predictor(teacher)
    save_pictures(Path(), [new := JUNK[0] // 3], ["new.png"])  # Other tests' pixels are cached.
    given = ["pile/000.png", "new.png", PILE["x_train"][1]]
    first = predictor.embeddings(given)
    assert len(seen) == 1
    np.testing.assert_array_equal(predictor.embeddings([*given, new]), first[[0, 1, 2, 1]])
    assert len(seen) == 1 and sorted(cache_root("").rglob("*.npz")) == cached

    save_pictures(Path(), PILE["x_train"][1:2], ["new.png"])  # The same name, with other pixels.
    np.testing.assert_array_equal(predictor.embeddings(["new.png"]), first[[2]])
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("empty").absolute()))
    fresh = Predictor(teacher).embeddings([given[0], new, given[2]])
    np.testing.assert_array_equal(fresh, first)
    assert len(seen) == 4


def test_a_student_is_an_ordinary_run_that_needs_its_teacher_no_more(teacher, pile, capsys):
    flags = ["--arch=lean", "--train_kimg=1"]
    main(["distill", "experiments", *flags])
    assert re.search(r"Teacher It gets 100.0% .* agree on \d+", said(capsys))
    student = one_run(Path("experiments"))
    main(["distill", "experiments", *flags])
    assert "Finished by an earlier start" in said(capsys)
    shutil.rmtree(teacher)
    labels = Predictor(student).predict(list(pile)[180:])
    assert np.mean(labels == list(pile.values())[180:]) > 0.9
    assert set(Predictor(student).predict(JUNK)) == {"no class"}
    main(["report", str(student)])
    main(["evaluate", str(student), "t.csv"])
    assert "Left out: 12 that the run was trained on" in said(capsys)


def test_a_stopped_student_ends_with_the_same_bits_without_its_teacher(teacher, pile):
    settings = {
        "arch": "lean",
        "filters": 4,
        "batch": 64,
        "uratio": 1,
        "train_kimg": 2,
        "save_kimg": 1,
    }
    (
        model := Distill(
            preset="small", dataset="t.csv", image_size=14, learn_from=teacher, **settings
        )
    ).train()
    wanted = values(model.state())
    assert (wanted["guesses"].argmax(axis=1) != 0).any() and wanted["hints"].any()
    saved_in(model.folder / "tf")[-1].unlink()
    shutil.rmtree(teacher)
    main(["resume", str(model.folder)])
    np.testing.assert_equal(Checkpoint.find(str(model.folder)).arrays, wanted)


def test_no_other_method_or_data_takes_a_teacher(teacher, stripes_npz):
    with pytest.raises(UserError, match="supervised cannot use --learn_from"):
        Supervised(dataset="t.csv", learn_from=teacher).train()
    with pytest.raises(UserError, match="has other classes than this data"):
        Distill(dataset=stripes_npz, preset="quick", learn_from=teacher).train()


@pytest.mark.slow
@pytest.mark.long
def test_a_piles_small_model_is_a_mobilenet_that_opencv_runs(pile, monkeypatch):
    import cv2

    made_up = weights.located
    monkeypatch.setattr(
        weights, "located", lambda a, *b: (located if "mobile" in a else made_up)(a, *b)
    )
    save_pictures(Path("pile"), JUNK[:4], marked := [f"junk{n}.png" for n in range(4)])
    opened = Pile("pile", image_size=56)
    opened.answer(dict(list(pile.items())[:12]) | {f"pile/{name}": "no class" for name in marked})
    predictor = Predictor(run := opened.train(small=True))
    assert Checkpoint.find(str(run)).settings["arch"].startswith("mobilenet")
    images = np.stack([conform(one, (56, 56, 3)) for one in (*PILE["x_train"][-30:], *JUNK)])
    wanted = predictor.predict(images).tolist()
    assert len(set(wanted)) == 4
    for flags in [], ["--quantize"]:
        main(["export", str(run), "--output=small.onnx", "--fixed_size", *flags])
        network, found = cv2.dnn.readNetFromONNX("small.onnx"), []
        for image in images:
            network.setInput(image[None].astype(np.float32))
            found.append([*predictor.classes, "no class"][network.forward().argmax()])
        assert np.mean(np.equal(found, wanted)) >= (0.9 if flags else 1)
    assert Path("small.onnx").stat().st_size < 5e6


def checked(chances, truth):
    logits = np.log(np.column_stack([1 - np.array(chances), chances]))
    outputs = Predictions(logits, logits[:, :0], np.zeros(len(logits), bool))
    known = {"outputs": outputs, "truth": np.array(truth), "classes": ["well", "ill"], "name": "t"}
    return Checked(
        **dict.fromkeys(Checked.__annotations__) | known | {"groups": np.arange(len(truth))}
    )


def test_the_threshold_is_the_highest_that_catches_the_share():
    ill, well = np.linspace(0.0105, 0.9905, 99), np.linspace(0.001, 0.1, 100)
    first, second = for_recall(checked([*ill, *well], [1] * 99 + [0] * 100), 1, 95)
    assert first.startswith(
        "--threshold=ill:0.0504 catches 96.0% (95% interval 90.1 to 98.4) of the 99"
    )
    assert "falsely flags 50.0% (95% interval 40.4 to 59.6) of the 100 others, so 66%" in first
    # Beta(98, 2) has 95% of its mass above 0.953, and Beta(97, 3) only above 0.938.
    assert "--threshold=ill:0.0204 catches 99.0%" in second
    assert "takes 59 unrelated" in list(for_recall(checked(ill[:58], [1] * 58), 1, 95))[1]


def test_predict_gives_the_recall_that_evaluate_states(teacher, capsys):
    main(["evaluate", str(teacher), "test.csv", "--recall==SUM(A1):50"])
    flag, recall = re.search(r"'(--threshold=.*?)' catches ([\d.]+)%", said(capsys)).groups()
    main(["predict", str(teacher), "test.csv", "--output=out.csv", flag])
    pairs = zip(read_rows("test.csv"), read_rows("out.csv"), strict=True)
    caught = ["SUM" in found["label"] for row, found in pairs if "SUM" in row["label"]]
    assert f"{100 * np.mean(caught):.1f}" == recall and 50 <= float(recall) < 75


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("evaluate {} test.csv --recall=cat:95", "no class 'cat'"),
        ("evaluate {} test.csv --recall==SUM(A1):0.95", "takes a percentage"),
        ("evaluate {} test.csv --recall=95", "takes a class and a number up to 100"),
        ("predict {} pile --threshold==SUM(A1):20", "takes a class and a number up to 1,"),
    ],
)
def test_a_wrong_threshold_is_refused(teacher, command, words, capsys):
    with pytest.raises(SystemExit):
        main(command.format(teacher).split())
    assert words in said(capsys)


def test_two_runs_are_compared_on_the_images_that_neither_has_learnt(teacher, pile, capsys):
    rows = read_rows("t.csv")
    first, second, _ = sorted(set(pile.values()))
    swapped = {first: second, second: first}
    other = [row | {"label": swapped.get(row["label"], row["label"])} for row in rows[:180]]
    write_rows("other.csv", [*other, rows[180] | {"split": ""}])
    (
        model := Supervised(
            preset="frozen", dataset="other.csv", unlisted=False, cross_validate=False
        )
    ).train()
    main(
        ["evaluate", str(teacher), "test.csv", f"--against={model.folder}", "--output=changes.csv"]
    )
    theirs = Predictor(model.folder).predict([row["path"] for row in rows[181:]])
    changed = [r["path"] for r, one in zip(rows[181:], theirs, strict=True) if r["label"] != one]
    assert len(changed) > 25
    assert sorted(row["image"] for row in read_rows("changes.csv")) == changed
    text = said(capsys)
    assert f"on the same 59 images. This run has +{100 * len(changed) / 59:.1f} points" in text
    assert (
        f"so it is better. {len(changed)} labels differ: {len(changed)} are right only here" in text
    )
    main(["evaluate", str(teacher), f"--against={teacher}"])
    assert "+0.0 points" in (text := said(capsys)) and "not clearly different" in text


def test_predict_says_when_a_batch_is_unlike_the_training_images(teacher, capsys):
    names = [f"{n}.png" for n in range(60)]
    save_pictures(Path("same"), PILE["x_train"][180:], names)
    save_pictures(Path("tinted"), (PILE["x_train"][180:] * [1, 0.8, 0.6]).astype(np.uint8), names)
    for folder in "same", "tinted":
        main(["predict", str(teacher), folder, "--output=out.csv"])
        assert ("unlike the run's training images" in said(capsys)) == (folder == "tinted")
    Predictor(teacher).predict("tinted")
    assert "unlike the run's training images" in said(capsys)
