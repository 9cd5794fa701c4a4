"""What needs no labels is computed once, and the cache can be damaged or out of reach."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from piles import blobs, pool_of

from libml import UserError
from libml.embeddings.cache import FeatureCache
from libml.embeddings.head import fit_head

FEATURES, TRUTH = blobs([50, 30, 20])
BACKBONE = SimpleNamespace(arch="a", identity="1", embedded=iter)


def fitted(features, folder, known=(0, 1, 50, 51, 80, 81)):
    pool = pool_of(features, TRUTH, known, folder=folder)
    return fit_head(pool.space, pool.labels, pool.guess().probabilities).kernel


def test_new_labels_need_no_features_once_the_space_is_cached(tmp_path):
    fitted(FEATURES, tmp_path, known=[2, 52, 82])
    assert_array_equal(fitted(None, tmp_path), fitted(FEATURES, None))


def test_damaged_files_and_a_folder_that_cannot_be_made_change_nothing(tmp_path):
    wanted = fitted(FEATURES, tmp_path)
    for path in (files := sorted(tmp_path.iterdir())):
        damaged = bytearray(path.read_bytes())
        damaged[len(damaged) // 2] ^= 1
        path.write_bytes(damaged)
    assert_array_equal(fitted(FEATURES, tmp_path), wanted)
    assert_array_equal(fitted(FEATURES, files[0] / "under a file"), wanted)


def test_other_images_or_another_order_get_another_folder_and_old_ones_go(tmp_path):
    cache, keys = FeatureCache(BACKBONE, str(tmp_path)), np.arange(12, dtype=np.uint64)
    folders = [cache.space_folder(np.roll(keys, shift)) for shift in range(12)]
    assert len(set(folders)) == 12 and sum(folder.exists() for folder in folders) == 8
    assert folders[-1].exists()


def test_only_an_optional_cache_may_be_out_of_reach(tmp_path):
    (tmp_path / "file").touch()
    asked = np.arange(100, dtype=np.uint64), FEATURES.__getitem__
    found = FeatureCache(BACKBONE, str(tmp_path / "file"), optional=True).features(*asked)
    assert_array_equal(found, FEATURES)
    with pytest.raises(UserError, match="--cache_dir"):
        FeatureCache(BACKBONE, str(tmp_path / "file")).features(*asked)


def test_features_that_come_one_at_a_time_end_up_in_few_files(tmp_path):
    cache, keys = FeatureCache(BACKBONE, str(tmp_path)), np.arange(100, dtype=np.uint64)
    for row in range(100):
        cache.features(keys[row : row + 1], FEATURES[row:].__getitem__)
    assert len(list(cache.folder.glob("*.npz"))) < 64
    assert_array_equal(cache.features(keys, images=None), FEATURES)


def test_a_large_piles_16_bits_change_next_to_nothing(monkeypatch):
    wanted = fitted(FEATURES, None)
    monkeypatch.setattr("libml.embeddings.space._MOST_IN_32_BITS", 10)
    assert 0 < np.linalg.norm(fitted(FEATURES, None) - wanted) < 0.01 * np.linalg.norm(wanted)
