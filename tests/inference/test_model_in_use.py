"""predict, export and report, and the same from Python."""

import csv
import html.parser
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import built, load, save_pictures, stripes
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from algorithms.fixmatch import FixMatch
from algorithms.supervised import Supervised
from libml import Predictor, UserError
from libml.backend.variables import variables_in
from libml.cli import main
from libml.data.forms import to_unit_range
from libml.networks.plain_keras import foreign_layers, rebuilt, without_head

CLASSES = ["<img src=x onerror=alert(1)>", "=SUM(A1)", "猫, $x$"]
SETTINGS = {"filters": 4, "repeat": 1, "scales": 1, "train_kimg": 2, "report_kimg": 1}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Photos of mixed sizes, three of them mislabelled in test, and two runs on them."""
    home, arrays = tmp_path_factory.mktemp("home"), stripes()
    arrays["y_test"][:3] = (arrays["y_test"][:3] + 1) % 3
    for part in "train", "test":
        names = [
            f"{'unlabeled' if i >= 30 else f'{part}/{CLASSES[y]}'}/{i}.png"
            for i, y in enumerate(arrays[f"y_{part}"])
        ]
        images = [
            np.kron(x, np.ones((1 + i % 2,) * 2 + (1,), np.uint8))
            for i, x in enumerate(arrays[f"x_{part}"])
        ]
        save_pictures(home / "photos", images, names)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        common = SETTINGS | {"dataset": "photos", "image_size": 8, "whiten": True}
        FixMatch(**common, uratio=1, adepth=1).train()
        Supervised(**common).train()
    return home


@pytest.fixture
def run(home):
    return next(home.glob("experiments/*fixmatch*"))


def command(*arguments):
    main(list(map(str, arguments)))


def predicted(run, tmp_path, *arguments):
    command("predict", run, *arguments, f"--output={tmp_path}/out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_predict_gives_the_logged_accuracy_from_a_checkpoint_alone(
    home, run, tmp_path, monkeypatch
):
    checkpoint = shutil.copy(max(run.glob("tf/*.npz")), tmp_path)
    monkeypatch.setattr("libml.data.loading.find_importer", pytest.fail)
    rows = predicted(checkpoint, tmp_path, home / "photos/test", "--least_certain_first")
    assert {row["label"] for row in rows} == {CLASSES[0], "'=SUM(A1)", CLASSES[2]}
    right = [row["label"].removeprefix("'") == row["path"].split("/")[-2] for row in rows]
    logged = json.loads((run / "stats/accuracy.json").read_text())["last01"]
    assert 60 < 100 * sum(right) / len(right) == logged < 100
    confidences = [float(row["confidence"]) for row in rows]
    assert confidences == sorted(confidences) != sorted(confidences, reverse=True)


def test_predictions_can_be_corrected_and_trained_on(home, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(home / "photos/test", "@new")
    assert predicted(run, tmp_path, "@new")[0]["path"].startswith("'@new/")
    with pytest.raises(UserError, match=r"30 labels in out\.csv are a model's.*--reviewed"):
        load(tmp_path / "out.csv")
    source = load(tmp_path / "out.csv", reviewed=True).source
    assert (source.classes, len(source.train_labels)) == (CLASSES, 30)


def test_predict_writes_what_it_can_and_names_the_rest(home, run, tmp_path, capsys):
    (tmp_path / "bad.jpg").write_text("no")
    with pytest.raises(SystemExit, match="1"):
        command("predict", run, tmp_path / "bad.jpg", home / "photos/test")
    out, err = capsys.readouterr()
    assert (len(out.splitlines()), err.count("bad.jpg")) == (31, 1)
    assert len(predicted(run, tmp_path, tmp_path, home / "photos/test", "--skip_unreadable")) == 30


@pytest.mark.parametrize(
    "arguments",
    [
        "predict {run} {photos} --output={mine}",
        "export {run} --output={folder}",
        "report {run} --output={mine}",
    ],
)
def test_no_command_replaces_the_users_own_files(home, run, tmp_path, arguments):
    (mine := tmp_path / "labels.csv").write_text("Path;Label\na.png;cat")
    with pytest.raises(SystemExit, match="1"):
        command(*arguments.format(run=run, photos=home, mine=mine, folder=tmp_path).split())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["Path;Label\na.png;cat"]


WITHOUT_FEWLABELS = """
import json, sys
sys.modules["libml"] = sys.modules["algorithms"] = None
import keras, numpy as np, onnxruntime, tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from PIL import Image, ImageOps

def pixels(path):
    about = json.load(open(path))
    pictures = (Image.open(name).convert(about["mode"]) for name in sys.argv[1:])
    size = about["width"], about["height"]
    return np.stack([picture.resize(size, Image.Resampling.BICUBIC) for picture in pictures])

saved, lite = tf.saved_model.load("model"), Interpreter("model.tflite").get_signature_runner()
found = [
    saved.serve(pixels("model/model.json")),
    keras.saving.load_model("model.keras")(pixels("model.keras.json")),
    *lite(images=pixels("model.tflite.json")).values(),
    *onnxruntime.InferenceSession("model.onnx").run(None, {"images": pixels("model.onnx.json")}),
]
np.save("found.npy", np.stack(found))
"""


def test_every_export_loads_without_this_package_and_gives_predicts_labels(home, run, tmp_path):
    command("export", run, f"--output={tmp_path}/model", "--format=saved_model")
    command("export", run, f"--output={tmp_path}/model.keras", "--format=keras")
    command("export", run, f"--output={tmp_path}/model.tflite")
    command("export", run, f"--output={tmp_path}/model.onnx")
    rows = predicted(run, tmp_path, home / "photos/test")
    script = [sys.executable, "-c", WITHOUT_FEWLABELS, *(row["path"] for row in rows)]
    subprocess.run(script, cwd=tmp_path, check=True)
    classes = json.loads((tmp_path / "model.keras.json").read_text())["classes"]
    found = np.load(tmp_path / "found.npy")
    assert found.shape == (4, 30, 3)
    for probabilities in found:
        labels = [classes[i] for i in probabilities.argmax(axis=1)]
        assert labels == [row["label"].removeprefix("'") for row in rows]
        assert_allclose(
            probabilities.max(axis=1), [float(r["confidence"]) for r in rows], atol=1e-4
        )


@pytest.mark.parametrize(
    "settings",
    [
        {"arch": "shake", "scales": 2, "standardize": True},
        {"arch": "convlarge", "zca": True, "dropout": 0.5, "input_noise": 0.1},
        {"arch": "cnn13"},
        {"arch": "lean"},
        {"arch": "mlp", "hidden": 4, "whiten": True},
        {"arch": "own_networks:nested"},
        pytest.param({"arch": "resnet18"}, marks=pytest.mark.slow),
    ],
    ids=lambda settings: settings["arch"],
)
def test_every_network_and_input_has_a_stock_twin(settings, tmp_path):
    import keras

    classifier = built(Supervised, (12, 12, 1), **SETTINGS | settings).classifier
    generator = np.random.default_rng(0)
    for variable in variables_in(classifier).values():  # So that the average is not the weights.
        variable.assign(variable * 0.8 + generator.uniform(-0.02, 0.02, variable.shape))
    pixels = stripes(shape=(12, 12, 1))["x_test"]
    logits = classifier(to_unit_range(pixels), ema=True).logits
    twin = keras.Model(*rebuilt(classifier))
    assert not foreign_layers(twin)
    twin.save(tmp_path / "twin.keras")
    loaded = keras.saving.load_model(tmp_path / "twin.keras")
    assert_allclose(keras.ops.softmax(loaded(pixels)[0]), keras.ops.softmax(logits), atol=1e-5)
    assert {getattr(layer, "momentum", 0.99) for layer in loaded._flatten_layers()} == {0.99}


def test_a_network_that_needs_the_users_code_is_no_keras_file():
    classifier = built(Supervised, arch="own_networks:Subclassed").classifier
    assert foreign_layers(without_head(classifier)) == ["Subclassed"]


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.links = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.links += [value for name, value in attributes if name in ("src", "href", "onerror")]

    def handle_data(self, data):
        self.text += [data.strip()] * bool(data.strip())


def test_the_report_finds_the_baseline_and_the_data_and_keeps_names_as_text(home, run, tmp_path):
    command("report", run, f"--output={tmp_path}/report.html")
    page = Page(tmp_path / "report.html")
    assert all(link.startswith(("data:image/png;", "#")) for link in page.links)
    assert {*CLASSES, "Weak: d", "Strong: ctac", "t-SNE of the outputs"} <= set(page.text)
    own, baseline = (
        json.loads(path.read_text())["last01"]
        for path in sorted(home.glob("*/*/stats/accuracy.json"))
    )
    assert f"{own:.2f}" in page.text
    assert any(f"{own - baseline:+.1f} points (95% interval" in text for text in page.text)
    assert any(text.startswith(f"{own:.1f}% (95% interval") for text in page.text)
    for mislabelled in range(3):
        assert any(text.endswith(f"/{mislabelled}.png") for text in page.text)


def test_a_report_without_the_data_or_a_baseline_says_so(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    record = json.loads((copy / "args/run.json").read_text())
    record["starts"][-1]["data"]["dataset"] = record["settings"]["dataset"] = "moved"
    manifest = json.loads((copy / "args/manifest.json").read_text())
    (copy / "args/manifest.json").write_text(json.dumps(manifest | {"folder": str(tmp_path)}))
    (copy / "args/run.json").write_text(json.dumps(record))
    command("report", copy, f"--output={tmp_path}/report.html")
    text = " ".join(Page(tmp_path / "report.html").text)
    for part in "Its images cannot be shown", "fewlabels train supervised", "Test accuracy, %":
        assert part in text
    (line,) = [one for one in Page(tmp_path / "report.html").text if "train supervised" in one]
    assert "--train_kimg=2" in line and "--uratio" not in line


def test_arrays_in_and_labels_out(tmp_path):
    x, y, x_test, y_test = stripes().values()
    model = Supervised(**SETTINGS, train_dir=tmp_path)
    with pytest.raises(UserError, match=r"train\(\) first"):
        model.predict(x_test)
    model.train(x_train=x / 255, y_train=np.where(np.arange(90) < 30, 10 * y, -1))
    assert_array_equal(model.predict(x_test), 10 * y_test)
    later = Predictor(model.folder)
    large = [Image.fromarray(image).resize((16, 16), Image.Resampling.NEAREST) for image in x_test]
    assert_array_equal(later.probabilities(large).argmax(axis=1), y_test)
    assert later.classes == ["0", "10", "20"]
    for wrong in x_test[0], x_test[:, 0, 0]:
        with pytest.raises(UserError, match="Cannot predict"):
            later.predict(wrong)
    with pytest.raises(UserError, match="not both"):
        Supervised(dataset="digits").train(x_train=x, y_train=y)
