"""What a turn changes counts for less, and a last layer that allows for it reads plain features."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from piles import WIDTH, blobs, first_of_each, pool_of

from libml.embeddings.head import fit_head
from libml.embeddings.layer_groups import BLOCKS
from libml.embeddings.pool import Pool
from libml.embeddings.space import EmbeddingSpace
from libml.embeddings.turn_normalizer import TurnNormalizer


def discount_of(images):
    """The features are the pixels."""
    keys, seen = np.random.default_rng(0).integers(2**63, size=len(images), dtype="u8"), {}

    def embed(keys, given):
        rows = np.array([image.ravel() for image in given(np.arange(len(keys)))])
        for key, row in zip(keys, rows, strict=True):  # As a cache needs it.
            assert np.array_equal(seen.setdefault(key, row), row)
        return rows

    def keyed(rows):
        return keys[rows], lambda places: images[rows[places]]

    return TurnNormalizer.of(keyed, np.arange(len(images)), images.shape[1:], embed, parts=1)


@pytest.mark.parametrize("count", [20, 700, 3000])
@pytest.mark.parametrize(("shape", "quarters"), [((2, 2, 1), 1), ((2, 3, 1), 2)])
def test_a_pattern_that_a_turn_keeps_is_kept_and_any_other_shrinks(shape, quarters, count):
    images = np.random.default_rng(0).normal(size=(count, *shape)).astype("f4")
    turned = [np.rot90(images, k, (1, 2)).reshape(count, -1) for k in range(0, 4, quarters)]
    kept, normalizer = np.mean(turned, axis=0), discount_of(images)
    assert_allclose(normalizer(kept), kept, atol=1e-4)
    rest = turned[0] - kept
    assert np.linalg.norm(normalizer(rest)) < 0.35 * np.linalg.norm(rest)


def test_images_that_no_turn_changes_discount_nothing():
    assert_allclose(discount_of(np.ones((5, 2, 2, 1), "f4")).matrices, [np.eye(4)])


def test_the_last_layer_is_that_of_discounted_features_but_reads_plain_ones():
    features, truth = blobs([80, 60, 40], spread=0.6)
    halves = np.random.default_rng(0).normal(0, 0.2, (5, WIDTH, WIDTH)).astype("f4")
    normalizer = TurnNormalizer(halves @ halves.mT, np.zeros(1))
    shrunk = pool_of(normalizer(features), truth, first_of_each(truth, 3))
    space = EmbeddingSpace(lambda: features, shrunk.index, BLOCKS, normalizer=normalizer)
    plain = Pool(shrunk.index, shrunk.labels, shrunk.marked, 3, space)

    def logits(pool):
        kernel, bias = fit_head(pool.space, pool.labels, pool.guess().probabilities)
        return pool.embeddings @ kernel + bias

    assert_allclose(plain.embeddings, features)
    assert_allclose(logits(plain), logits(shrunk), atol=0.02)
