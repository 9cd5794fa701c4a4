"""Arrays, and the original's TFRecords."""

import io
import json

import numpy as np
import pytest
from helpers import assert_holds, load, stripes
from numpy.testing import assert_array_equal
from PIL import Image

from libml import UserError, tf
from libml.data.splits import labeled_split, unlabeled_order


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
        ("x", lambda x: x.astype(np.uint16) * 257),
        ("x", lambda x: x.transpose(0, 3, 1, 2)),
        ("x", lambda x: x / 127.5 - 1),
        ("y", lambda y: np.eye(3)[y]),
        ("y", lambda y: y + 9.0),
        ("y", lambda y: np.array([b"9", b"10", b"11"])[y]),
        ("y", lambda y: np.array(["ant", "bee", "cat"])[y]),
    ],
)
def test_arrays_as_people_save_them(tmp_path, prefix, change):
    assert_holds(load(npz_with(tmp_path, prefix, change)).source, stripes())


@pytest.mark.parametrize(
    ("prefix", "change", "message"),
    [
        ("x", lambda x: x.reshape(len(x), -1), "x_train has shape"),
        ("x", lambda x: np.stack([x[..., 0]] * 8, -1), "no axis looks like channels"),
        ("x_test", lambda x: x / 255, "x_train from 0 to 255 and x_test from 0 to 1"),
        ("x_test", lambda x: x[:, :4], "but x_test is"),
        ("y", lambda y: np.eye(3)[y] / 2, "is not one-hot"),
        ("y", lambda y: np.tri(3)[y], "several labels"),
        ("y", lambda y: y / 2, "whole numbers or names"),
        ("y", lambda y: y.astype(object), "Python objects"),
        ("y", lambda y: y * 0, "at least two classes"),
        ("y_test", lambda y: np.array(["a", "b", "c"])[y], "numbers and the other text"),
        ("y_test", lambda y: y - 1, "test image needs a label"),
        ("y_train", lambda y: (y - 1).astype(np.uint8), "-1 stored as uint8"),
    ],
)
def test_bad_arrays(tmp_path, prefix, change, message):
    with pytest.raises(UserError, match=message):
        load(npz_with(tmp_path, prefix, change), cache_dir=tmp_path / "cache")
    assert {path.suffix for path in tmp_path.glob("cache/*")} <= {".lock"}


def test_a_damaged_or_incomplete_npz(tmp_path):
    path = tmp_path / "set.npz"
    np.savez(path, photos=np.zeros(3))
    with pytest.raises(UserError, match="lacks x_train, y_train and has photos"):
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
            assert_holds(
                load(tmp_path / "set.npz", cache_dir=tmp_path / str(position)).source, stripes()
            )
        except UserError as error:
            assert "set.npz" in str(error)
            named += 1
    assert named > 100


def test_minus_one_is_unlabelled(tmp_path):
    data = load(npz_with(tmp_path, "y_train", lambda y: np.where(np.arange(90) < 20, y, -1)))
    assert data.labeled.tolist() == list(range(20))
    assert (len(data.unlabeled), data.source.classes) == (90, ["0", "1", "2"])


def test_the_other_arrays_of_an_npz(tmp_path):
    x, y, x_test, y_test = stripes().values()
    np.savez(tmp_path / "a.npz", X=x, labels=y, x_unlabelled=x[:7], x_val=x_test, y_val=y_test, z=y)
    data = load(tmp_path / "a.npz")
    assert (len(data.labeled), len(data.unlabeled), data.source.remark) == (90, 97, "Not read: z.")
    assert_array_equal(data.source.train_images[data.valid], x_test)
    assert list(data.parts()) == ["labelled", "validation"]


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


def test_medmnists_names_twelve_bits_and_nan_labels(tmp_path):
    x, y, x_test, y_test = stripes().values()
    x[:, 0] = 255
    some = np.where(np.arange(90) < 40, y, np.nan)[:, None]
    deep = {"train_images": x.astype("u2") * 16, "test_images": x_test.astype("u2") * 16}
    np.savez(tmp_path / "set.npz", **deep, train_labels=some, test_labels=y_test[:, None])
    data = load(tmp_path / "set.npz")
    assert "40 labelled, 50 unlabelled, 30 test" in data.describe(True)
    assert_array_equal(data.source.train_images, x)
    assert_array_equal(data.source.test_images, x_test)
