"""Arrays, folders and the original's TFRecords. tensorflow-datasets has its own file."""

import io
import json

import numpy as np
import pytest
from helpers import load, stripes
from numpy.testing import assert_array_equal
from PIL import Image

from libml import UserError, tf
from libml.data.splits import labeled_split, unlabeled_order
from libml.files import read_npz


def assert_holds(source, arrays):
    for part in "train", "test":
        assert_array_equal(getattr(source, f"{part}_images"), arrays[f"x_{part}"])
        assert_array_equal(getattr(source, f"{part}_labels"), arrays[f"y_{part}"])


def npz_with(tmp_path, prefix, change):
    arrays = {k: change(v) if k.startswith(prefix) else v for k, v in stripes().items()}
    np.savez(tmp_path / "set.npz", **arrays)
    return tmp_path / "set.npz"


@pytest.mark.parametrize(
    ("prefix", "change"),
    [
        ("x", lambda x: x / 255),
        ("x", lambda x: (x / 255).astype(np.float16)),
        ("x", lambda x: x.astype(np.float32)),
        ("x", lambda x: np.asfortranarray(x.astype(np.int64))),
        ("x", lambda x: np.concatenate([x, np.full_like(x[..., :1], 255)], axis=-1)),
        ("y", lambda y: y[:, None].astype(np.uint8)),
        ("y", lambda y: y + 1.0),
        ("y", lambda y: np.array(["ant", "bee", "cat"])[y]),
    ],
)
def test_arrays_as_people_save_them(tmp_path, prefix, change):
    assert_holds(load(npz_with(tmp_path, prefix, change)).source, stripes())


@pytest.mark.parametrize(
    ("prefix", "change", "message"),
    [
        ("x", lambda x: x.transpose(0, 3, 1, 2), "x_train has shape"),
        ("x", lambda x: x / 127.5 - 1, "x_train has values from -1"),
        ("x", lambda x: x / 100, "x_train has values from 0.0 to 2.49"),
        ("x", lambda x: x * np.nan, "x_train has values from nan"),
        ("x_test", lambda x: x / 255, "runs from 0 to 1 and the other"),
        ("x_test", lambda x: x[:, :4], "but x_test is"),
        ("y", lambda y: np.eye(3)[y], "y_train has shape"),
        ("y", lambda y: y / 2, "whole numbers or names"),
        ("y", lambda y: y.astype(object), "allow_pickle"),
        ("y", lambda y: y * 0, "at least two classes"),
        ("y_test", lambda y: y + 1, "no training image has: 3"),
    ],
)
def test_bad_arrays(tmp_path, prefix, change, message):
    with pytest.raises(UserError, match=message):
        load(npz_with(tmp_path, prefix, change), cache_dir=tmp_path / "cache")
    assert not list((tmp_path / "cache").iterdir())


def test_a_damaged_or_incomplete_npz(tmp_path):
    path = tmp_path / "set.npz"
    np.savez(path, images=np.zeros(3))
    with pytest.raises(UserError, match="lacks x_train, y_train, x_test, y_test and has images"):
        load(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UserError, match=r"Cannot read .*set\.npz"):
        load(path)


def test_a_changed_byte_in_an_npz_is_harmless_or_named(tmp_path):
    np.savez(tmp_path / "set.npz", **stripes())
    good, generator = (tmp_path / "set.npz").read_bytes(), np.random.default_rng(0)
    named = 0
    for position in [*range(200), *range(-300, 0)]:  # The first array's header, and the directory.
        changed = bytearray(good)
        changed[position] = generator.integers(256)
        (tmp_path / "set.npz").write_bytes(changed)
        try:
            np.testing.assert_equal(read_npz(tmp_path / "set.npz", list(stripes())), stripes())
        except UserError as error:
            assert "set.npz" in str(error)
            named += 1
    assert named > 100


def test_minus_one_is_unlabelled(tmp_path):
    data = load(npz_with(tmp_path, "y_train", lambda y: np.where(np.arange(90) < 20, y, -1)))
    assert data.labeled.tolist() == list(range(20))
    assert (len(data.unlabeled), data.source.classes) == (90, ["0", "1", "2"])


@pytest.fixture
def photos(tmp_path):
    arrays = stripes(9, 3, shape=(6, 10, 3))
    for part in "train", "test":
        order = np.argsort(arrays[f"y_{part}"], kind="stable")
        arrays |= {key: arrays[key][order] for key in (f"x_{part}", f"y_{part}")}
        for i, label in enumerate(arrays[f"y_{part}"]):
            folder = tmp_path / "my photos" / part / ["ant", "bée", "cat"][label]
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(arrays[f"x_{part}"][i]).save(folder / f"{i}.png")
    return tmp_path / "my photos", arrays


def test_a_folder_with_the_usual_litter(photos, monkeypatch):
    folder, arrays = photos
    for name in ".DS_Store", "train/.DS_Store", "train/ant/._0.png", "test/ant/Thumbs.db":
        (folder / name).write_text("litter")
    (folder / "train/ant/0.png").rename(folder / "train/ant/0.PNG")
    (folder / "test/bée").rename(folder / "test/be\u0301e")
    (folder / "test").rename(folder / "Test")
    monkeypatch.setenv("ML_DATA", str(folder.parent))
    source = load("my photos").source
    assert source.classes == ["ant", "bée", "cat"]
    assert_holds(source, arrays)
    assert source.remark == ""


def test_what_a_folder_holds_in_vain_is_named(photos):
    folder, _ = photos
    load(folder)
    (folder / "valid").mkdir()
    (folder / "train/ant/9.heic").touch()
    assert "Not read: valid, train/ant/9.heic." in load(folder).describe(True)


def test_pictures_of_mixed_size_and_mode(photos):
    folder, _ = photos
    Image.new("L", (40, 30), 9).save(folder / "train/ant/0.png")
    Image.new("I;16", (5, 5), 257 * 100).save(folder / "train/ant/1.png")
    Image.new("RGBA", (5, 9)).save(folder / "train/ant/2.png")
    assert "64x64 colour, 3 classes. 12 images were resized" in load(folder).describe(True)
    images = load(folder, image_size=12).source.train_images
    assert_array_equal(
        images[:3], np.broadcast_to(np.reshape([9, 100, 255], (3, 1, 1, 1)), (3, 12, 12, 3))
    )


def test_grey_pictures_turned_by_their_exif_tag(photos):
    folder, arrays = photos
    exif = Image.Exif()
    exif[0x0112] = 6  # To be turned clockwise when shown.
    for path in folder.rglob("*.png"):
        Image.open(path).getchannel(0).transpose(Image.ROTATE_90).save(path, exif=exif)
    assert_array_equal(load(folder).source.train_images, arrays["x_train"][..., :1])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: (f / "train/cat/8.png").write_text("no"), r"picture .*8\.png"),
        (lambda f: (p := f / "test/cat/2.png").write_bytes(p.read_bytes()[:99]), r"2\.png"),
        (lambda f: (f / "test").rename(f / "val"), "must have one folder test/"),
        (lambda f: (f / "train/dog").mkdir(), "dog has no pictures"),
        (lambda f: (f / "train/cat/8.png").rename(f / "train/8.png"), "has no class"),
        (lambda f: (f / "test/cat").rename(f / "test/cats"), "no training image has: cats"),
    ],
)
def test_bad_folders(photos, tmp_path, spoil, message):
    spoil(photos[0])
    with pytest.raises(UserError, match=message):
        load(photos[0], cache_dir=tmp_path / "cache")
    assert not list(tmp_path.glob("cache/*"))


def write_records(path, images, labels):
    path.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for image, label in zip(images, labels, strict=True):
            Image.fromarray(image).save(png := io.BytesIO(), "PNG")
            example = tf.train.Example()
            example.features.feature["image"].bytes_list.value.append(png.getvalue())
            example.features.feature["label"].int64_list.value.append(label)
            writer.write(example.SerializeToString())


def ml_data(folder, name, arrays):
    for part in "train", "test":
        write_records(folder / f"{name}-{part}.tfrecord", arrays[f"x_{part}"], arrays[f"y_{part}"])
    (folder / "SSL2").mkdir()


def test_tfrecords_and_a_split_stored_with_them(tmp_path):
    arrays = stripes()
    ml_data(tmp_path, "cifar10", arrays)
    (tmp_path / "SSL2/cifar10.2@9-label.json").write_text(json.dumps({"label": list(range(9))}))
    computed = load("cifar10.1@9-1", data_dir=tmp_path)
    assert_holds(computed.source, arrays)
    assert_array_equal(computed.labeled, labeled_split(arrays["y_train"], 1, 9))
    assert_array_equal(load("cifar10.2@9-1", data_dir=tmp_path).labeled, range(9))
    (tmp_path / "SSL2/cifar10.2@9-label.json").write_text(json.dumps({"label": [1, 900]}))
    with pytest.raises(UserError, match="stored split 2"):
        load("cifar10.2@9-1", data_dir=tmp_path)


def test_a_tree_that_kept_only_its_unlabelled_file(tmp_path):
    arrays = stripes()
    ml_data(tmp_path, "cifar10", arrays)
    (tmp_path / "cifar10-train.tfrecord").unlink()
    order = list(map(int, unlabeled_order(arrays["y_train"])))
    path = tmp_path / "SSL2/cifar10-unlabel.tfrecord"
    write_records(path, arrays["x_train"][order], arrays["y_train"][order])
    path.with_suffix(".json").write_text(json.dumps({"indexes": order}))
    assert_holds(load("cifar10", data_dir=tmp_path).source, arrays)


def test_svhn_with_and_without_extra(tmp_path):
    arrays = stripes()
    ml_data(tmp_path, "svhn", arrays)
    assert_holds(load("svhn_noextra", data_dir=tmp_path).source, arrays)
    with pytest.raises(UserError, match=r"lacks .*svhn-extra"):
        load("svhn", data_dir=tmp_path)
    write_records(tmp_path / "svhn-extra.tfrecord", arrays["x_test"], arrays["y_test"])
    assert_array_equal(load("svhn", data_dir=tmp_path).source.train_images[90:], arrays["x_test"])


def test_stl10_uses_its_folds_and_never_labels_an_unlabelled_image(tmp_path):
    arrays = stripes(train=1002)
    ml_data(tmp_path, "stl10", arrays)
    write_records(tmp_path / "stl10-unlabeled.tfrecord", arrays["x_test"], [0] * 30)
    with pytest.raises(UserError, match=r"stl10_fold_indices\.txt"):
        load("stl10.1@1000-1", data_dir=tmp_path)
    np.savetxt(tmp_path / "stl10_fold_indices.txt", [range(1000), range(1001, 1, -1)], "%d")
    assert_array_equal(load("stl10.1@1000-1", data_dir=tmp_path).labeled, range(2, 1002))
    with pytest.raises(UserError, match="splits 0 to 1"):
        load("stl10.2@1000-1", data_dir=tmp_path)

    corrupt = json.dumps({"label": list(range(30, 1032))})
    (tmp_path / "SSL2/stl10.1@1002-label.json").write_text(corrupt)
    data = load("stl10.1@1002-0", data_dir=tmp_path)
    assert_array_equal(data.labeled, range(1002))
    assert len(data.unlabeled) == 1032


def test_truncated_tfrecords(tmp_path):
    ml_data(tmp_path, "cifar10", stripes())
    path = tmp_path / "cifar10-test.tfrecord"
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(UserError, match=r"cifar10-test\.tfrecord: .*truncated"):
        load("cifar10", data_dir=tmp_path)
