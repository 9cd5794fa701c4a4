"""Tables with tags, and the commands on a run that has them."""

import json
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from helpers import TAGS, load, only_run, read_rows, tagged, write_rows
from numpy.testing import assert_allclose
from onnxruntime import InferenceSession

from fewlabels import Predictor, UserError
from libml import tf
from libml.cli import main
from libml.embeddings.head import fit_tag_head
from libml.embeddings.layer_groups import WHOLE
from libml.embeddings.space import EmbeddingSpace
from libml.embeddings.tag_baseline import gain_in_precision, labels_alone
from libml.embeddings.tag_scores import in_words, scored

TRAIN = ["train", "label_spreading", "--preset=frozen", "--tags", "--train_dir=runs"]


def table(name, tags, split=lambda _: ""):
    rows = (
        {"path": k, "split": split(n)} | {t: int(t in v) for t in TAGS}
        for n, (k, v) in enumerate(tags.items())
    )
    write_rows(name, list(rows))


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("path,a,b|0,1,0|1,1,1|2,0,0|3,?,1", "10 11 00 ?1"),
        ("path,a,b|0,yes,no|1,TRUE,True|2,0.000e+00,no|3,,1", "10 11 00 ?1"),
        ("path,a,b|0,x,|1,x,x|2,,|3,,x", "10 11 ?? 01"),
        ("path,a,b|0,1,-1|1,1,1|2,-1,-1|3,,1", "10 11 00 ?1"),
        ("path,a,b|0,1,0|1,1,1|2,0,0|3,-1,1", "10 11 00 ?1"),
        ("path,tags|0,a|1,a; b|2,none|3,a?; b", "10 11 00 ?1"),
        ('path,tags|0,a|1,"b, a"|2,|3,b', "10 11 ?? 01"),
        ("path,tags|0,a|1,a b|2,|3,b", "10 11 ?? 01"),
        ("""path,labels|0,['a']|1,"['a', 'b']"|2,[]|3,['b']""", "10 11 00 01"),
        ("path,tag|0,a|1,a|1,b|2,none|3,b", "10 11 00 01"),
    ],
)
def test_a_table_gives_each_tag_as_present_absent_or_unknown(pile, text, wanted):
    header, *rows = text.split("|")
    Path("t.csv").write_text(
        "\n".join([header, *(f"pile/00{row[0]}.png{row[1:]}" for row in rows)])
    )
    source = load("t.csv", tags=True, unlisted=False).source
    found = dict(sorted(zip(source.files, source.tags.tolist(), strict=True))).values()
    assert source.classes == ["a", "b"]
    assert " ".join("".join("01?"[mark] for mark in row) for row in found) == wanted


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,a,b|0,1,0|1,0,1|2,1,2", "Line 4.*b is '2'"),
        ("path,a,b|0,1,1|1,0,", "b is empty"),
        ("path,a,b|0,1,0|0,0,1", "other tags"),
        ("path,a,b|0,0,0|1,0,0", "No training image has a tag"),
    ],
)
def test_an_unclear_table_is_refused(pile, text, cause):
    header, *rows = text.split("|")
    Path("t.csv").write_text(
        "\n".join([header, *(f"pile/00{row[0]}.png{row[1:]}" for row in rows)])
    )
    with pytest.raises(UserError, match=cause):
        load("t.csv", tags=True)


def test_scores_leave_out_what_is_not_known():
    marks = np.array([[1, 1], [0, 1], [1, -1], [-1, 1], [0, 1]])
    first, second = scores = scored(
        "ab", marks, np.array([[3, 1], [2, 1], [-1, 1], [9, -1], [-2, 1]])
    )
    assert first.cells() == ["2", "83.3", "50.0", "50.0"] and second.cells() == [
        "4",
        "",
        "100.0",
        "75.0",
    ]
    assert in_words(scores) == "83.3% mean average precision over 1 of 2 tags"


def test_the_last_layer_finds_a_rare_tag_in_new_images():
    generator = np.random.default_rng(0)
    marks = np.column_stack([np.arange(600) % 20 == 0, np.arange(600) % 3 == 0]).astype(np.int8)
    features = (
        generator.normal(size=(600, 200)) + marks @ generator.normal(0, 0.5, (2, 200))
    ).astype("f4")
    head = fit_tag_head(
        EmbeddingSpace(lambda: features, np.arange(120), WHOLE), marks[:120], marks[:120] * 1.0
    )
    given = features[120:] @ head.kernel + head.bias > 0
    assert given[marks[120:, 0] == 1, 0].mean() > 0.7 and (given == marks[120:]).mean() > 0.97


def test_every_command_takes_a_run_with_tags(tags, capsys):
    paths, wrong = list(tags), dict(tags)
    wrong[paths[0]] = sorted(set(tags[paths[0]]) ^ {"red"})
    table("t.csv", {path: wrong[path] for path in paths[:70]}, lambda n: "test" * (n >= 40))
    main([*TRAIN, "--dataset=t.csv", "--unlisted"])
    said = capsys.readouterr().out
    assert "100.0% mean average precision on 30 test images" in said and "recall  tag" in said
    stored = json.loads((only_run(Path("runs")) / "stats/accuracy.json").read_text())
    assert stored["last01"] == pytest.approx(100)
    main(["predict", "runs", *paths, "--output=all.csv", "--probabilities", "--into=copies"])
    rows = read_rows("all.csv")
    assert [row["label"] for row in rows] == [
        "; ".join(own) or "no class" for own in wrong.values()
    ]
    assert [row["source"] for row in rows] == ["person"] * 40 + ["model"] * 120
    chances = [[float(row[f"p({tag})"]) for tag in TAGS] for row in rows]
    assert_allclose(chances, Predictor("runs").probabilities(paths), atol=1e-5)
    assert len(list(Path("copies/red").iterdir())) == sum("red" in own for own in wrong.values())
    assert len(load("all.csv", tags=True).labeled) == 40
    copies = load("copies", tags=True, reviewed=True)
    counts = copies.source.tags[copies.labeled].sum(axis=1)
    assert sorted(filter(None, counts)) == sorted(filter(None, map(len, wrong.values())))
    write_rows("more.csv", [{"path": k, "tags": "; ".join([*v, "new"])} for k, v in tags.items()])
    for command in "evaluate runs", "evaluate runs more.csv", "table runs", "report runs":
        main(command.split())
    said, warned = (" ".join(text.split()) for text in capsys.readouterr())
    assert "over 3 of 4 tags on 120 images of more" in said and "no tag 'new'" in warned
    assert said.count("mean average precision") == 4 and "baseline" not in said
    page = Path("report.html").read_text()
    assert page.count('class="tags"') == 2 and "by predicted tag" in page and "<b>猫" not in page
    assert "of mean average precision on the test images" in page
    with pytest.raises(SystemExit):
        main(["predict", "runs", "tagged", "--checked=more.csv", "--min_accuracy=90"])
    assert "one class an image" in capsys.readouterr().err


def test_without_held_out_images_the_estimate_is_by_cross_validation(tags, capsys):
    shuffled = np.random.default_rng(0).permutation(len(tags))[:60]
    table("t.csv", {path: [*tags.values()][n] for path, n in zip(tags, shuffled, strict=False)})
    main([*TRAIN, "--dataset=t.csv"])
    line = " ".join(capsys.readouterr().out.partition("\nTags")[2].split())
    assert "60 labelled images, by cross-validation" in line
    assert 25 < float(line.split()[0].rstrip("%")) < 60  # The tags are random, and 40% present.


@pytest.mark.slow
def test_every_export_gives_predicts_chances(tags):
    table("t.csv", dict(list(tags.items())[:40]))
    main([*TRAIN, "--dataset=t.csv", "--nocross_validate"])
    wanted = Predictor("runs").probabilities(images := tagged()[0][-8:])
    for output in "model.keras", "model.tflite", "model.onnx", "saved":
        main(["export", "runs", f"--output={output}"])
    (lite,) = Interpreter("model.tflite").get_signature_runner()(images=images).values()
    (onnx,) = InferenceSession("model.onnx").run(None, {"images": images})
    saved, keras = tf.saved_model.load("saved"), tf.keras.models.load_model("model.keras")
    for found in keras(images), lite, onnx, saved.serve(images):
        assert_allclose(found, wanted, atol=1e-4)
    assert json.loads(Path("saved/model.json").read_text())["tags"] and np.ptp(wanted.sum(1)) > 0.5


def test_the_gain_over_the_labels_alone_is_paired_and_has_an_honest_interval():
    generator, covered = np.random.default_rng(0), []
    marks = generator.integers(0, 2, (200, 3))
    features = marks + generator.normal(0, 0.3, marks.shape)
    alone = labels_alone(features[:100], marks[:100], features[100:])
    assert gain_in_precision(marks[100:], alone, generator.random((100, 3))).low > 30
    for _ in range(20):  # Two equally good scores.
        gain = gain_in_precision(marks, *(marks + generator.normal(size=(2, *marks.shape))))
        covered.append(gain.low < 0 < gain.high and gain.high - gain.low < 20)
    assert sum(covered) >= 17
