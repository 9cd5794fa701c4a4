"""When the rule says "no class"."""

from dataclasses import replace

import numpy as np
import pytest
from piles import blobs, first_of_each, pool_of

from libml.embeddings.outliers import OutlierDetector

SIZES, NOISE = [300, 100, 20], 0.17
(FEATURES, TRUTH), (NEW, _) = blobs(SIZES, NOISE), blobs(SIZES, NOISE, seed=1)
KNOWN = first_of_each(TRUTH, 3)
FOREIGN, _ = blobs([10] * 20, NOISE, seed=2, first=20)


def rule_with(more, marks=0):
    truth, marked = np.append(TRUTH, np.zeros(len(more), int)), len(TRUTH) + np.arange(marks)
    return OutlierDetector.fit(pool_of(np.vstack([FEATURES, more]), truth, KNOWN, marked))


def assert_tells_apart(detector, foreign):
    assert detector.refuses(NEW).mean() <= 0.02 and detector.refuses(foreign).mean() > 0.95


def test_it_refuses_other_kinds_of_image_and_keeps_the_piles_own():
    assert_tells_apart(rule_with(FEATURES[:0]), FOREIGN)


@pytest.mark.parametrize("named", [True, False])
def test_new_groups_are_neither_refused_nor_unusual(named):
    groups = np.arange(1200) // 20
    frames = blobs([len(groups)], NOISE, 3)[0] - blobs([len(groups)], NOISE, 4)[0]
    (videos, truth), (others, _) = (blobs([20] * 3, NOISE, seed) for seed in (5, 6))
    pool = pool_of(videos[groups] + frames * 0.35, truth[groups], range(0, len(groups), 5))
    grouped, single = (
        OutlierDetector.fit(replace(pool, groups=given))
        for given in (groups if named else None, np.arange(len(groups)))
    )
    new = others + frames[:60] * 0.35
    assert single.refuses(new).mean() > 0.3 and grouped.refuses(new).mean() <= 0.05
    assert single.remote_share(new) > 0.9 and grouped.remote_share(new) < 0.4
    assert grouped.refuses(FOREIGN).mean() > 0.95


def test_a_students_limit_is_set_by_groups_also_where_each_class_has_few():
    groups, (centres, truth) = np.arange(1200) // 10, blobs([4] * 30, 0.1)
    frames = blobs([len(groups)], NOISE, 3)[0] - blobs([len(groups)], NOISE, 4)[0]
    pool = pool_of(centres[groups] + frames * 0.05, truth[groups], range(0, len(groups), 5))
    detector = OutlierDetector.fit(pool, small=True)
    assert detector.refuses(blobs([4] * 30, 0.1, seed=1)[0]).mean() <= 0.05
    assert detector.refuses(blobs([60], 0.1, first=35)[0]).mean() > 0.95


def test_copies_in_the_pile_do_not_make_new_images_look_strange():
    copies = np.tile(FEATURES, (3, 1))
    assert_tells_apart(rule_with(copies + blobs([len(copies)], 0.01, 3)[0] / 50), FOREIGN)


@pytest.mark.parametrize("kind", ["a group", "scattered"])
def test_junk_in_the_pile_is_refused_too(kind):
    scattered = np.random.default_rng(9).normal(size=(30, FEATURES.shape[1])).astype("f4")
    junk = scattered if kind == "scattered" else blobs([60], NOISE, 4, first=10)[0]
    assert_tells_apart(rule_with(junk), junk)


def test_marks_teach_it_junk_that_looks_much_like_a_class():
    offset = blobs([1], 0, first=10)[0] / 2
    junk, later = (blobs([40], NOISE, seed)[0] + offset for seed in (5, 6))
    assert rule_with(junk).refuses(later).mean() < 0.2
    assert_tells_apart(detector := rule_with(junk, marks=8), np.vstack([junk, later]))
    assert detector.refuses(junk[:8]).all()


def test_one_odd_mark_takes_few_good_images_with_it():
    assert rule_with(blobs([1], NOISE, 7, first=10)[0], marks=1).refuses(NEW).mean() <= 0.02


def test_a_labelled_image_is_never_refused_however_odd():
    features = np.vstack([FEATURES, FOREIGN[:1]])
    detector = OutlierDetector.fit(pool_of(features, np.append(TRUTH, 0), [*KNOWN, len(TRUTH)]))
    assert not detector.refuses(FOREIGN[:1]).any()


@pytest.mark.parametrize("each", [1, 2, 5, 20])
def test_a_small_pile_refuses_few_of_its_own_kind(each):
    rows = first_of_each(TRUTH, each)
    detector = OutlierDetector.fit(pool_of(FEATURES[rows], TRUTH[rows], range(len(rows))))
    assert detector.refuses(NEW).mean() <= 0.02


def test_a_large_class_beside_many_small_ones_is_no_junk():
    sizes = [450] + [15] * 35
    (features, truth), (new, _) = blobs(sizes, NOISE), blobs(sizes, NOISE, seed=1)
    pool = pool_of(features, truth, first_of_each(truth, 3))
    assert not pool.strays().any() and OutlierDetector.fit(pool).refuses(new[:450]).mean() <= 0.02
