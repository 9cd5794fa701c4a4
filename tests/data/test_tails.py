"""Long-tailed splits."""

import numpy as np
import pytest
from helpers import load

from libml import UserError
from libml.data.tails import tail


@pytest.fixture(scope="module")
def even(tmp_path_factory):
    path = tmp_path_factory.mktemp("tails") / "even.npz"
    images = np.random.default_rng(0).integers(0, 256, (300, 4, 4, 1), np.uint8)
    np.savez(path, x=images, y=np.arange(300) % 3)
    return path


def counts(data, rows):
    return np.bincount(data.source.train_labels[rows]).tolist()


def test_the_sizes_are_those_of_long_tailed_cifar():
    assert tail(500, 100, 10).tolist() == [500, 299, 179, 107, 64, 38, 23, 13, 8, 5]
    assert tail(5000, 100, 10).sum() == 12_406  # CIFAR-10-LT's published size.


@pytest.mark.parametrize(
    ("shape", "pool"), [("same", [72, 24, 8]), ("flat", [72] * 3), ("reversed", [8, 24, 72])]
)
def test_the_pool_has_its_own_tail_and_no_labelled_image(even, shape, pool):
    data = load(f"{even}.1@54-9", long_tail=9, pool_tail=shape, pool_most=72)
    assert counts(data, data.labeled) == [18, 6, 2]
    assert counts(data, data.unlabeled) == pool
    assert not np.isin(data.unlabeled, [*data.labeled, *data.valid]).any()


def test_the_labels_depend_on_the_split_and_not_on_the_pool(even):
    def labeled(split, shape):
        return load(f"{even}.{split}@54-0", long_tail=9, pool_tail=shape).labeled.tolist()

    assert labeled(1, "same") == labeled(1, "reversed") != labeled(2, "same")


@pytest.mark.parametrize(
    ("split", "settings", "message"),
    [
        (".1@54-0", {"long_tail": 0.1}, "at least 1"),
        (".1@54-0", {"long_tail": 19}, "would leave '2' no label"),
        (".1@54-0", {"long_tail": 9, "pool_most": 83}, "needs 83 unlabelled images of '0'.* 82"),
        ("-0", {"long_tail": 9}, "leaves no unlabelled images"),
    ],
)
def test_a_tail_that_the_data_cannot_give_is_refused(even, split, settings, message):
    with pytest.raises(UserError, match=message):
        load(f"{even}{split}", **settings)
