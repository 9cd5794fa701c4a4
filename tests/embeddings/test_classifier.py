"""The default model: its linear algebra against plain solutions, its class sizes and confidence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from piles import blobs, first_of_each, pool_of
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn import linear_model

from libml.embeddings import class_prior, ensemble
from libml.embeddings.head import fit_head
from libml.embeddings.probabilities import softmax
from libml.embeddings.ridge import Ridge
from libml.embeddings.spreading import spread


def predicted(pool, features):
    head = fit_head(pool.space, pool.labels, pool.guess().probabilities)
    return softmax(features @ head.kernel + head.bias)


@pytest.mark.parametrize("alpha", [0.01, 0.5, 0.95, 0.999])
def test_spreading_reaches_the_closed_form(alpha):
    features, truth = blobs([60, 40])
    graph = pool_of(features, truth, [0]).graphs(5)["all blocks"]
    weights = graph.toarray()
    normalized = weights / np.sqrt(np.outer(weights.sum(0), weights.sum(0)))
    wanted = np.linalg.solve(np.eye(100) - alpha * normalized, features)
    assert np.linalg.norm(spread(graph, features, alpha) - wanted) < 0.02 * np.linalg.norm(wanted)


def test_a_left_out_score_is_that_of_a_fit_without_the_image():
    features, labels = blobs([9, 5, 2])
    targets, weights = np.eye(3)[labels], (len(labels) / 3 / np.bincount(labels))[labels]
    found = Ridge(features, weights, 0.1).left_out(targets, np.arange(len(labels)))
    for row in range(len(labels)):
        others = (np.delete(one, row, 0) for one in (features.astype(float), targets, weights))
        wanted = linear_model.Ridge(0.1, fit_intercept=False).fit(*others).predict(features[[row]])
        assert_allclose(found[row], wanted[0], atol=2e-3)


def test_the_views_weights_are_the_likeliest_that_are_not_negative():
    generator = np.random.default_rng(0)
    labels = generator.integers(4, size=80)
    scores = generator.normal(0, 0.3, (80, 4, 3)) + np.eye(4)[labels, :, None] * [0.5, 0.2, -0.3]
    usual = np.full(3, ensemble._USUAL_SUM / 3)
    variance = usual[0] ** 2 * (
        np.eye(3) * ensemble._SPREAD_OF_EACH**2 + ensemble._SPREAD_OF_SUM**2
    )

    def loss(w):
        prior = (w - usual) @ np.linalg.solve(variance, w - usual) / 2
        return prior - log_softmax(scores @ w, axis=1)[np.arange(80), labels].sum()

    wanted = minimize(loss, usual, bounds=[(0, None)] * 3).x
    assert wanted[2] == 0
    assert_allclose(ensemble.ensemble_weights(scores, labels, np.zeros(4)), wanted, atol=0.02)


@pytest.mark.parametrize("way", ["at random", "by class"])
def test_a_rare_class_stays_rare_and_is_found(way):
    recalls = []
    for seed in range(3):
        features, truth = blobs([600, 150, 20], spread=0.5, seed=seed)
        blind = np.random.default_rng(seed).permutation(770)[:40]
        known = first_of_each(truth, 6) if way == "by class" else np.union1d(blind, [750, 751])
        labels = predicted(pool_of(features, truth, known), features).argmax(axis=1)
        assert np.sum(labels == 2) < 40 and np.mean(labels == truth) > 0.93
        recalls.append(np.mean(labels[truth == 2] == 2))
    assert np.mean(recalls) > 0.5


@pytest.mark.parametrize(("noise", "labels"), [(0.3, 10), (0.8, 20), (1.2, 30), (1.2, 200)])
def test_confidence_is_about_the_accuracy_on_new_images(noise, labels):
    gaps = []
    for seed in range(3):
        (features, truth), (new, _) = (blobs([200] * 4, noise, s) for s in (seed, seed + 10))
        chances = predicted(pool_of(features, truth, first_of_each(truth, labels)), new)
        gaps.append(chances.max(axis=1).mean() - np.mean(chances.argmax(axis=1) == truth))
    assert -0.1 < np.mean(gaps) < 0.03  # On these, the last layer is better than its guesses.


def test_labels_that_mean_nothing_give_little_confidence():
    features, _ = blobs([400])
    truth = np.random.default_rng(0).integers(4, size=400)
    assert predicted(pool_of(features, truth, range(200)), features).max(axis=1).mean() < 0.4


def test_a_label_is_certain_and_a_class_with_none_is_never_guessed():
    features, truth = blobs([40, 40, 40], spread=0.6)
    pool = pool_of(features, truth, [0, 1, 80, 81])
    found = pool.guess().probabilities
    assert_array_equal(found[[0, 1, 80, 81]], np.eye(3)[[0, 0, 2, 2]])
    assert found[~pool.strays(), 1].max() < 1e-9


def test_confidence_allows_for_classes_that_the_labels_have_missed():
    features, truth = blobs([200, 200] + [10] * 30, spread=0.15)
    known = np.random.default_rng(0).permutation(700)[:40]
    chances = predicted(pool_of(features, truth, known), features)
    accuracy = np.mean(chances.argmax(axis=1) == truth)
    assert accuracy < 0.85 and abs(chances.max(axis=1).mean() - accuracy) < 0.1


def test_sizes_are_evened_out_only_where_chance_could_explain_them():
    def found(*sizes):
        return class_prior._without_chance(np.array(sizes, float), np.full(len(sizes), 4))

    assert_allclose(found(80, 100, 120), [100] * 3)
    assert_allclose(found(900, 90, 30), [900, 90, 30])
    assert found(*[200] * 30, 20)[-1] == pytest.approx(20)


def poor_guesses():
    """A pile whose guesses are right only in part, and depend on the features where they err."""
    features, truth = blobs([400] * 3, spread=0.7)
    pool = pool_of(features, truth, first_of_each(truth, 2))
    centres = np.array([features[pool.labels == label].mean(axis=0) for label in range(3)])
    return pool, softmax(0.4 * features @ centres.T - 0.2 * np.square(centres).sum(axis=1)), truth


def chances_after(further, pool, given):
    kernel, bias = fit_head(pool.space, pool.labels, given, further)
    return softmax(pool.embeddings @ kernel + bias)


def test_further_fits_mend_guesses_and_grow_no_surer():
    pool, given, truth = poor_guesses()
    once, often = (chances_after(further, pool, given) for further in (0, 8))
    assert np.mean(often.argmax(axis=1) == truth) > np.mean(once.argmax(axis=1) == truth) + 0.05
    assert often.max(axis=1).mean() == pytest.approx(once.max(axis=1).mean(), abs=0.02)


def test_further_fits_teach_nothing_by_strays_and_leave_the_guesses_alone():
    pool, given, truth = poor_guesses()
    given = np.where(pool.labels[:, None] < 0, 1 / 3, np.eye(3)[truth]).astype("f4")
    before = given.copy()
    assert_allclose(chances_after(3, pool, given), chances_after(0, pool, given), atol=1e-6)
    assert_array_equal(given, before)
