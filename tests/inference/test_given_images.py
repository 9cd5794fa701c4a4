"""Pictures of other proportions, and the forms in which Python may hand them over."""

import json
from pathlib import Path

import numpy as np
import PIL
import pytest
from helpers import load, save_pictures, stripes
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from algorithms.supervised import Supervised
from libml import Predictor, UserError
from libml.cli import main
from libml.data.images import Sizing, conform

DATA = stripes(shape=(8, 16, 3))
TINY = {"arch": "mlp", "hidden": 8, "train_kimg": 1, "batch": 256, "image_size": 8}
NAMES = [f"{label}/{number:02}.png" for number, label in enumerate(DATA["y_train"])]


@pytest.fixture(autouse=True)
def _photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_pictures(tmp_path / "photos", DATA["x_train"], NAMES)


def test_each_fit_keeps_what_it_says():
    image = np.full((4, 12, 1), 100, np.uint8)
    image[:, :3] = 200  # Only at the edge.
    crop, pad, stretch = (conform(image, (4, 4, 1), f)[..., 0] for f in ("crop", "pad", "stretch"))
    assert (crop == 100).all()
    assert sorted(pad[:, 0] > 150) == [0, 0, 0, 1] and (pad == 0).sum() == 12
    assert (stretch[:, 0] > 150).all() and (stretch[:, 3] == 100).all()
    assert conform(np.full((1, 500, 1), 9, np.uint8), (4, 4, 1), "pad").max() == 9


@pytest.mark.parametrize(("short", "side"), [(28, 112), (150, 168), (192, 168), (3000, 224)])
def test_a_backbone_gets_the_side_nearest_to_the_usual_short_one(short, side):
    sizes = [(short, 2 * short), (3 * short, short), (9, 9)]
    assert Sizing(choices=(112, 168, 224)).shape_for(sizes, grey=False) == (side, side, 3)


@pytest.mark.parametrize("fit", ["crop", "pad", "stretch"])
def test_training_predict_and_an_exports_instructions_fit_alike(fit):
    (model := Supervised(**TINY, dataset="photos", fit=fit)).train()
    stored = load("photos", image_size=8, fit=fit).source.train_images
    predictor = Predictor(model.folder)
    assert_array_equal(predictor.probabilities("photos"), predictor.probabilities(stored))
    main(["export", str(model.folder), "--output=model.keras"])
    about = json.loads(Path("model.keras.json").read_text())
    picture = Image.open(predictor.paths("photos")[0])
    names = {"PIL": PIL, "picture": picture, "width": 8, "height": 8}
    assert_array_equal(eval(about["resize"].rpartition(": ")[2].rstrip("."), names), stored[0])
    assert about["fit"] == fit


def test_every_form_of_the_same_pictures_gives_the_same_rows(tmp_path):
    (model := Supervised(**TINY, dataset="photos", fit="crop")).train()
    predictor, paths = Predictor(model.folder), [f"photos/{name}" for name in NAMES[:4]]
    images, wanted = DATA["x_train"][:4], predictor.embeddings(DATA["x_train"][:4])
    assert wanted.shape == (4, 8) and np.ptp(wanted, axis=0).any()
    (tmp_path / "list.csv").write_text("\n".join(["path", *paths]))
    padded = np.pad(images[3], ((0, 0), (5, 5), (0, 0)))  # Wider, with the same centre.
    mixed = [tmp_path / paths[0], Image.open(paths[1]), images[2] / 255, padded]
    for given in paths, np.array(paths, object), "list.csv", map(Image.open, paths), mixed:
        assert_allclose(predictor.embeddings(given), wanted, atol=1e-6)
    for single in paths[0], Image.open(paths[0]):
        assert_allclose(predictor.embeddings(single), wanted[:1], atol=1e-6)
    (tmp_path / "bad.png").write_text("no")
    mistakes = [
        (np.zeros((240, 320, 3), np.uint8), r"one image.*Pass \[image\]"),
        ([*paths, "bad.png"], r"bad\.png: it does not begin like"),
        ("missing.png", r"Cannot read missing\.png"),
        ([], "Cannot predict"),
    ]
    for given, words in mistakes:
        with pytest.raises(UserError, match=words):
            predictor.probabilities(given)


def test_training_on_a_list_of_mixed_pictures_is_training_on_their_folder():
    (first := Supervised(**TINY, dataset="photos", fit="crop")).train()
    forms = str, Image.open, lambda path: np.pad(Image.open(path), ((0, 0), (2, 2), (0, 0)))
    given = [forms[number % 3](f"photos/{name}") for number, name in enumerate(NAMES)]
    (second := Supervised(**TINY, fit="crop")).train(x_train=given, y_train=DATA["y_train"])
    found, wanted = (Predictor(model.folder).probabilities("photos") for model in (second, first))
    assert_array_equal(found, wanted)


def test_new_labels_cost_no_decoding_but_a_changed_picture_does(tmp_path, monkeypatch):
    first = load("photos", image_size=8).source
    rows = [f"photos/{path},{number % 2}" for number, path in enumerate(first.files)]
    (tmp_path / "new.csv").write_text("\n".join(["path,label", *rows]))
    Image.new("RGB", (16, 8), "white").save(f"photos/{first.files[5]}")
    decoded = []
    monkeypatch.setattr("libml.data.pictures.conform", lambda *a: decoded.append(1) or conform(*a))
    second = load("new.csv", image_size=8).source
    rows = [second.files.index(f"photos/{path}") for path in first.files]
    changed = (second.train_images[rows] != first.train_images).any(axis=(1, 2, 3))
    assert (len(decoded), np.flatnonzero(changed).tolist()) == (1, [5])


def test_by_default_the_edges_of_a_wide_picture_are_kept():
    frames = np.zeros((60, 9, 32, 3), np.uint8)
    frames[::2, :, :4] = frames[1::2, :, -4:] = 255
    (model := Supervised(**TINY | {"batch": 32})).train(x_train=frames, y_train=np.arange(60) % 2)
    assert model.predict(frames[:4]).tolist() == [0, 1, 0, 1]
