"""The real builders of tensorflow-datasets, downloading from a server on loopback."""

import functools
import gzip
import http.server
import shutil
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from helpers import load
from numpy.testing import assert_array_equal
from PIL import Image

from libml import UserError
from libml.data.cache import cached
from libml.data.images import Sizing
from libml.data.importers.tfds import TfdsImporter, _tfds

FASHION = Path("/usr/share/datasets/fashion-mnist")  # From Debian's dataset-fashion-mnist.


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A folder that stands in for every download address, by file name."""
    folder = tmp_path / "mirror"
    folder.mkdir()
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            _tfds()
            from tensorflow_datasets.core.download import download_manager, downloader

            real = downloader._open_url
            address = f"http://127.0.0.1:{server.server_port}"
            monkeypatch.setattr(
                downloader, "_open_url", lambda url, **kw: real(f"{address}/{Path(url).name}", **kw)
            )
            # Stand-in files, and Debian's recompressed ones, have other checksums.
            manager = download_manager.DownloadManager
            monkeypatch.setattr(manager, "_register_or_validate_checksums", lambda *_, **__: None)
            yield folder
        finally:
            server.shutdown()


def random_set(count, side):
    generator = np.random.default_rng(count)
    return generator.integers(0, 256, (count, side, side, 3), np.uint8), generator.permutation(
        count
    ) % 10


def write_archive(path, files, mode="w:gz"):
    with tarfile.open(path, mode) as archive:
        for name, content in files.items():
            (member := path.with_name("member")).write_bytes(content)
            archive.add(member, name)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cifar1O", "no data set 'cifar1O'.*Did you mean"),
        ("cifar11.1@40-0", "no data set 'cifar11'.*Did you mean .*cifar10"),
        ("./absent", "no data set './absent'"),
        ("huggingface:mnist", "no data set"),
        ("iris", "not a set of 8-bit images"),
    ],
)
def test_unknown_data_sets(mirror, name, message):
    with pytest.raises(UserError, match=message):
        load(name)


@pytest.mark.parametrize("content", [None, b"not an archive"])
def test_a_failed_download_leaves_no_cache(mirror, tmp_path, content):
    if content:
        (mirror / "cifar-10-binary.tar.gz").write_bytes(content)
    with pytest.raises(UserError, match="Cannot download cifar10"):
        load("cifar10")
    assert {path.suffix for path in tmp_path.glob("cache/fewlabels/*")} <= {".lock"}
    assert not list(tmp_path.glob("tfds/cifar10/*/*"))


@pytest.mark.slow
@pytest.mark.long
def test_fashion_mnist_comes_in_its_original_order(mirror):
    def idx(name, header):
        return np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8)[header:]

    shutil.copytree(FASHION, mirror, dirs_exist_ok=True)
    source = load("fashion_mnist.1@40-0").source
    for part, stem in ("train", "train"), ("test", "t10k"):
        images = idx(f"{stem}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28, 1)
        padded = np.pad(images, [(0, 0), (2, 2), (2, 2), (0, 0)])
        assert_array_equal(getattr(source, f"{part}_images"), padded)
        assert_array_equal(
            getattr(source, f"{part}_labels"), idx(f"{stem}-labels-idx1-ubyte.gz", 8)
        )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_cifar_comes_in_its_original_order(mirror, name):
    images, labels = random_set(60, 32)
    records = np.column_stack([labels, images.transpose(0, 3, 1, 2).reshape(60, -1)])
    if name == "cifar10":
        root, archive = "cifar-10-batches-bin", "cifar-10-binary.tar.gz"
        files = {f"data_batch_{i + 1}.bin": records[10 * i :][:10] for i in range(5)}
        files["test_batch.bin"], names = records[50:], {"batches.meta.txt": 10}
    else:
        root, archive = "cifar-100-binary", "cifar-100-binary.tar.gz"
        records = np.column_stack([np.zeros(60), records])
        files = {"train.bin": records[:50], "test.bin": records[50:]}
        names = {"coarse_label_names.txt": 20, "fine_label_names.txt": 100}
    files = {file: rows.astype(np.uint8).tobytes() for file, rows in files.items()}
    files |= {file: "\n".join(map(str, range(count))).encode() for file, count in names.items()}
    write_archive(mirror / archive, {f"{root}/{file}": data for file, data in files.items()})
    source = cached(TfdsImporter(name, None), Sizing(), "")
    assert_array_equal(np.concatenate([source.train_images, source.test_images]), images)
    assert_array_equal(np.concatenate([source.train_labels, source.test_labels]), labels)


@pytest.mark.slow
def test_svhn_has_the_originals_order_and_class_numbers(mirror):
    parts = {"train": random_set(30, 32), "extra": random_set(20, 32), "test": random_set(10, 32)}
    for part, (images, labels) in parts.items():
        stored = {"X": images.transpose(1, 2, 3, 0), "y": (labels + 1)[:, None].astype(np.uint8)}
        scipy.io.savemat(mirror / f"{part}_32x32.mat", stored)
    source = load("svhn").source
    assert_array_equal(source.train_images, np.concatenate([parts["train"][0], parts["extra"][0]]))
    assert_array_equal(source.train_labels, np.concatenate([parts["train"][1], parts["extra"][1]]))
    assert source.classes == list("1234567890")
    assert_array_equal(load("svhn_noextra").source.train_labels, parts["train"][1])


@pytest.mark.slow
def test_stl10_has_its_unlabelled_images_and_its_folds(mirror):
    parts = {
        "train": random_set(1010, 96),
        "unlabeled": random_set(7, 96),
        "test": random_set(10, 96),
    }
    folds = "\n".join(" ".join(map(str, range(start, start + 1000))) for start in (0, 5))
    files = {
        "class_names.txt": "\n".join("abcdefghij").encode(),
        "fold_indices.txt": folds.encode(),
    }
    for part, (images, labels) in parts.items():
        files[f"{part}_X.bin"] = images.transpose(0, 3, 2, 1).tobytes()
        files[f"{part}_y.bin"] = (labels + 1).astype(np.uint8).tobytes()
    write_archive(
        mirror / "stl10_binary.tar.gz", {f"stl10_binary/{k}": v for k, v in files.items()}
    )
    data = load("stl10.1@1000-0")
    assert_array_equal(data.source.train_images[1010:], parts["unlabeled"][0])
    assert_array_equal(data.source.train_labels, [*parts["train"][1], *[-1] * 7])
    assert_array_equal(data.labeled, range(5, 1005))


@pytest.mark.slow
def test_a_set_with_mixed_sizes_and_no_test_split(mirror):
    files = {}
    for label, flower in enumerate(["dandelion", "daisy", "tulips", "sunflowers", "roses"]):
        for i in range(10):
            Image.new("RGB", (20 + i, 30), (50 * label,) * 3).save(mirror / "one.jpg")
            files[f"flower_photos/{flower}/{i}.jpg"] = (mirror / "one.jpg").read_bytes()
    write_archive(mirror / "flower_photos.tgz", files)
    data = load("tf_flowers")
    source = data.source
    assert (source.train_images.shape, len(source.test_labels)) == ((40, 64, 64, 3), 10)
    assert_array_equal(np.rint(source.train_images[:, 0, 0, 0] / 50), source.train_labels)
    assert_array_equal(np.rint(source.test_images[:, 0, 0, 0] / 50), source.test_labels)
    assert "no test set" in data.describe(True)


@pytest.mark.slow
def test_imagenet_is_streamed_from_its_records_and_a_list_names_its_images(mirror, tmp_path):
    builder = _tfds().builder("imagenet2012")  # Its folder is fixed when it is first imported.
    (manual := Path(builder.data_dir_root, "downloads/manual")).mkdir(parents=True, exist_ok=True)

    def plain(level):
        Image.new("RGB", (30, 20), (level,) * 3).save(mirror / "one.jpg")
        return (mirror / "one.jpg").read_bytes()

    names, classes = builder.info.features["label"].names, {}
    for label, name in enumerate(names):
        own = {f"{name}_{i}.JPEG": plain(label % 100 + 100 * i) for i in range(2)}
        write_archive(mirror / "class.tar", own, "w")
        classes[f"{name}.tar"] = (mirror / "class.tar").read_bytes()
    write_archive(manual / "ILSVRC2012_img_train.tar", classes, "w")
    write_archive(manual / "ILSVRC2012_img_val.tar", {"ILSVRC2012_val_1.JPEG": plain(255)}, "w")
    (listed := tmp_path / "list.txt").write_text("".join(f"{name}_1.JPEG,0,0\n" for name in names))
    for _ in "indexed", "from the cache":
        data = load("imagenet2012.1@1000-0", stream=True, image_size=8, label_list=str(listed))
        images, labels = data.source.train_images, data.source.train_labels[data.labeled]
        assert (data.source.classes, len(data.unlabeled), len(data.valid)) == (names, 2000, 1)
        crops = images.crops(data.labeled, np.full((1000, 22), 0.5))
        assert_array_equal(crops.mean(axis=(1, 2, 3)), labels % 100 + 100)
        assert images[data.valid].min() == 255
