"""Each format in its own runtime, from picture files, beside `predict`."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import PILE, pictures, read_rows, save_pictures, write_rows
from numpy.testing import assert_allclose
from PIL import Image

from algorithms.label_spreading import LabelSpreading
from algorithms.supervised import Supervised
from libml import tf
from libml.cli import main
from libml.data.images import conform
from libml.inference.export.resizing import resized

OUTPUTS = "model.onnx", "model.tflite", "model.keras", "model"
JUNK = np.random.default_rng(1).integers(0, 60, (12, 14, 14, 3), np.uint8) + np.uint8([190, 0, 90])
NOISE = np.random.default_rng(2).integers(0, 256, (6, 14, 14, 3), np.uint8)


@pytest.fixture
def run(pile):
    """A frozen run with some marked junk. `new` has pictures of many sizes, and more junk."""
    save_pictures(Path("marked"), JUNK[:4], [f"{n}.png" for n in range(4)])
    rows = [{"path": p, "label": c * (n < 12)} for n, (p, c) in enumerate(pile.items())]
    write_rows(
        "t.csv", rows[:200] + [{"path": f"marked/{n}.png", "label": "no class"} for n in range(4)]
    )
    Path("new").mkdir()
    for n, image in enumerate([*PILE["x_train"][200:], *JUNK[2:], *NOISE, PILE["x_train"][0]]):
        picture = Image.fromarray(image).resize((14 * (1 + n % 3), 14 + 7 * (n % 4)), 0)
        (exif := Image.Exif())[0x0112] = 3 if n % 5 == 0 else 1
        picture.convert("RGBA" if n % 2 else "RGB").save(f"new/{n:02}.png", exif=exif)
    model = LabelSpreading(preset="frozen", dataset="t.csv", unlisted=False, cross_validate=False)
    model.train()
    return str(model.folder)


def predicted(run, *flags):
    main(["predict", run, "new", "--output=out.csv", *flags])
    return [row | {"label": row["label"].removeprefix("'")} for row in read_rows("out.csv")]


def by_its_example(output, rows):
    """The labels and the probabilities that the program beside an export gives."""
    program = runpy.run_path("model/model.py" if output == "model" else f"{output}.py")
    found = np.vstack([program["probabilities"](program["pixels"](r["path"])[None]) for r in rows])
    return [program["ABOUT"]["classes"][k] for k in found.argmax(axis=1)], found


def test_every_format_gives_predicts_answers_junk_included(run):
    rows = predicted(run)
    wanted = [row["label"] for row in rows]
    assert len(set(wanted)) == 4 and wanted.count("no class") >= 10
    for output in OUTPUTS:
        main(["export", run, f"--output={output}"])
        labels, found = by_its_example(output, rows)
        assert labels == wanted, output
        assert_allclose(
            found[:, :-1].max(axis=1), [float(r["confidence"]) for r in rows], atol=2e-3
        )
        assert_allclose(found.sum(axis=1), 1, atol=1e-5)


ALONE = """
import runpy, sys
for name in "libml", "fewlabels", "tensorflow", "keras", "onnx", "scipy":
    sys.modules[name] = None
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def test_the_example_needs_only_onnx_runtime_and_pillow_and_any_name_is_only_text(run):
    rows, name = predicted(run), 'it\'s "a" {{ model }}.onnx'
    main(["export", run, f"--output=far/{name}"])
    command = [sys.executable, "-c", ALONE, f"far/{name}.py", *(row["path"] for row in rows)]
    printed = subprocess.check_output(command, text=True).splitlines()
    assert printed == [f"{row['path']}\t{row['label']}" for row in rows]


@pytest.mark.parametrize("share", [0.3, 0.9])
def test_a_threshold_gives_predict_and_an_export_the_same_answers(run, share):
    rows = predicted(run, "--probabilities")
    usual, chances = [row["label"] for row in rows], sorted(float(r["p(=SUM(A1))"]) for r in rows)
    least = np.mean(chances[int(share * len(rows)) :][:2])
    rows = predicted(run, flag := f"--threshold=={'SUM(A1)'}:{least}", "--probabilities")
    wanted = [row["label"] for row in rows]
    caught = [float(row["p(=SUM(A1))"]) >= least for row in rows]
    assert [label == "=SUM(A1)" for label in wanted] == caught and wanted != usual
    main(["export", run, "--output=model.onnx", flag])
    assert by_its_example("model.onnx", rows)[0] == wanted


@pytest.mark.parametrize("output", OUTPUTS[:2])
def test_8_bits_are_smaller_and_the_command_measures_them(run, output, capsys):
    main(["export", run, f"--output={output}"])
    whole = Path(output).stat().st_size
    main(["export", run, f"--output={output}", "--quantize"])
    assert Path(output).stat().st_size < 0.6 * whole
    said = " ".join(capsys.readouterr().out.split())
    assert "ms an image here. It gives the run's answer for" in said
    rows = predicted(run)
    assert np.mean(np.equal(by_its_example(output, rows)[0], [r["label"] for r in rows])) > 0.9


@pytest.mark.slow
def test_mediapipe_reads_the_classes_from_a_tflite_file(run):
    rows = predicted(run)[1:2]
    main(["export", run, "--output=model.tflite"])
    script = """
import json, sys, mediapipe, numpy
from PIL import Image
found = mediapipe.tasks.vision.ImageClassifier.create_from_model_path("model.tflite").classify(
    mediapipe.Image(mediapipe.ImageFormat.SRGB, numpy.load("image.npy"))
)
json.dump({c.category_name: c.score for c in found.classifications[0].categories}, open("out", "w"))
"""
    np.save("image.npy", runpy.run_path("model.tflite.py")["pixels"](rows[0]["path"]))
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    found = json.loads(Path("out").read_text())
    assert max(found, key=found.get) == rows[0]["label"] and "no class" in found
    assert max(found.values()) == pytest.approx(float(rows[0]["confidence"]), abs=1e-3)


@pytest.mark.parametrize("fit", ["crop", "inset", "pad", "stretch"])
def test_the_graph_resizes_as_pillow_does(fit):
    for size in (24, 20), (7, 9), (100, 37), (31, 240), (24, 21):
        images = pictures(3, (*size, 3))
        wanted = np.stack([conform(image, (24, 20, 3), fit) for image in images])
        gaps = np.abs(resized(tf.constant(images), (24, 20, 3), fit).numpy() - wanted.astype(int))
        assert gaps.max() <= (size != (24, 20)) and gaps.mean() < 0.02, size


def test_a_run_without_the_rule_has_no_further_column(tiny, tmp_path, capsys):
    (model := Supervised(**tiny)).train()
    main(["export", str(model.folder), f"--output={tmp_path}/a.onnx", "--fixed_size"])
    about = json.loads((tmp_path / "a.onnx.json").read_text())
    assert (about["classes"], about["says_no_class"], about["any_size"]) == (
        ["0", "1", "2"],
        False,
        False,
    )
    with pytest.raises(SystemExit):
        main(["export", str(model.folder), f"--output={tmp_path}/a.keras", "--quantize"])
    assert "--quantize is for ONNX and LiteRT" in capsys.readouterr().err
