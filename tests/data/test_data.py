"""Names, splits, sampling and the cache."""

import errno
import os

import numpy as np
import pytest
from helpers import load, stripes
from numpy.testing import assert_array_equal

from libml import UserError
from libml.data.feed import Feed
from libml.data.names import DatasetName
from libml.data.packs import PackedImages
from libml.data.sampler import Sampler
from libml.data.splits import labeled_split


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("cifar10.3@250-5000", ("cifar10", 3, 250, 5000)),
        ("svhn_noextra-1", ("svhn_noextra", None, None, 1)),
        ("digits", ("digits", None, None, 0)),
        ("a@b/my-photos v1.2.npz.0@7-0", ("a@b/my-photos v1.2.npz", 0, 7, 0)),
        ("me@work/photos-10", ("me@work/photos", None, None, 10)),
    ],
)
def test_names(text, parts):
    assert DatasetName.parse(text) == DatasetName(*parts)


@pytest.mark.parametrize("text", ["", "digits@40", "digits@40-0", "digits.1@40", "digits.1@x-0"])
def test_malformed_names(text):
    with pytest.raises(UserError, match="--dataset"):
        DatasetName.parse(text)


def test_any_name_survives_the_grammar_and_any_text_is_parsed_or_refused():
    generator = np.random.default_rng(0)
    for _ in range(2000):
        text = "".join(generator.choice(list("ab1.-@/ é猫²"), generator.integers(1, 9)))
        seed, labels, valid = generator.integers(0, 10**6, 3).tolist()
        whole = DatasetName(text, seed, labels, valid)
        assert DatasetName.parse(str(whole)) == whole
        assert DatasetName.parse(text, text.__eq__) == DatasetName(text)
        assert DatasetName.parse(f"{text}-{valid}", text.__eq__) == DatasetName(text, valid=valid)
        try:
            assert text.startswith(DatasetName.parse(text).name)
        except UserError:
            assert "@" in text


def test_balanced_sampling_evens_out_classes_and_within_each_its_images(tmp_path):
    labels = np.repeat([0, 1, 2, -1], [2, 5, 50, 33])
    np.savez(tmp_path / "set.npz", **stripes() | {"y_train": labels})
    feed = Feed(load(tmp_path / "set.npz"), 5, 0, seed=0, balanced=True)
    rows = feed.block(0, 30)["x_index"][:30]
    assert np.bincount(rows.ravel()).tolist() == [25] * 2 + [10] * 5 + [1] * 50
    assert_array_equal(feed.block(7, 4)["x_index"][:4], rows[7:11])


def test_a_name_that_ends_in_a_number_is_not_a_validation_size(tmp_path):
    np.savez(tmp_path / "photos-24.npz", **stripes())
    assert load("photos-24", data_dir=tmp_path).name == DatasetName("photos-24")
    assert len(load("photos-24-9", data_dir=tmp_path).valid) == 9


def test_any_number_of_labels_can_be_drawn_from_uneven_classes():
    generator = np.random.default_rng(0)
    for seed in range(20):
        labels = generator.permutation(np.repeat([-1, 0, 1, 2, 3], generator.integers(1, 12, 5)))
        previous = set()
        for size in range(1, (labels >= 0).sum() + 1):
            chosen = set(labeled_split(labels, seed, size))
            assert len(chosen) == size
            assert chosen > previous
            previous = chosen
        assert previous == set(np.flatnonzero(labels >= 0))


@pytest.mark.parametrize("split", [".0@12-30", ".1@12-30", "-30"])
def test_validation_images_are_never_trained_on(stripes_npz, split):
    data = load(f"{stripes_npz}{split}")
    block = Feed(data, 16, 16, seed=0).block(0, 20)
    assert set(block["x_index"][:20].ravel()) == set(data.labeled)
    assert set(block["u_index"][:20].ravel()) == set(data.unlabeled)
    assert len(data.valid) >= 18
    assert not set(data.valid) & {*data.labeled, *data.unlabeled}
    assert ("leaves out" in data.describe(True)) == (len(data.valid) < 30)


def test_a_block_holds_the_images_and_labels_of_its_indices(stripes_npz):
    block, arrays = Feed(load(f"{stripes_npz}.1@12-0"), 4, 8, seed=0).block(5, 3), stripes()
    assert_array_equal(block["x"][:3], arrays["x_train"][block["x_index"][:3]])
    assert_array_equal(block["labels"][:3], arrays["y_train"][block["x_index"][:3]])
    assert_array_equal(block["u"][:3], arrays["x_train"][block["u_index"][:3]])


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (".1@91-0", "91 labels, but stripes has only 90"),
        (".1@2-0", "1 of 3 classes with no label, such as '2'"),
        (".1@0-0", "3 of 3 classes with no label"),
        ("-91", "91 validation images"),
        ("-89", "fewer validation images"),
        (".1@3-90", "holds out every training image"),
    ],
)
def test_impossible_splits(stripes_npz, split, message):
    with pytest.raises(UserError, match=message):
        load(f"{stripes_npz}{split}")


@pytest.mark.parametrize("batch", [3, 7, 16])
def test_sampling_is_a_function_of_the_step_and_covers_each_epoch(batch):
    def sampler(seed=0, name="labeled"):
        return Sampler(np.arange(10, 17), batch, seed, name)

    whole = sampler().batches(0, 14)
    assert_array_equal(sampler().batches(5, 4), whole[5:9])
    epochs = whole.reshape(-1, 7)
    assert (np.sort(epochs) == np.arange(10, 17)).all()
    assert not np.array_equal(epochs[0], epochs[1])
    assert not np.array_equal(sampler(seed=1).batches(0, 14), whole)
    assert not np.array_equal(sampler(name="unlabeled").batches(0, 14), whole)


def test_digits_is_fixed_and_stratified():
    source = load("digits").source
    assert source.train_images.shape == (1297, 16, 16, 1)
    assert np.bincount(source.test_labels).tolist() == [50, 51, 49, 51, 50, 51, 50, 50, 48, 50]
    # Published figures rest on these very images: a library that changed them must be noticed.
    assert source.digest.startswith("284bfc3db0fd7b07")


def test_the_cache_is_reused_until_the_file_changes(tmp_path, capsys):
    path = tmp_path / "set.npz"
    np.savez(path, **stripes())
    load(path)
    assert isinstance(load(path).source.train_images, PackedImages)  # Not in memory.
    assert capsys.readouterr().out.count("Reading") == 1
    np.savez(path, **stripes(train=60))
    assert len(load(path).labeled) == 60


def test_a_full_disk_leaves_no_cache(stripes_npz, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UserError, match=r"data cache.*No space left"):
        load(stripes_npz, cache_dir=tmp_path)
    assert [path.suffix for path in tmp_path.iterdir()] == [".lock"]
