"""The model of a pile, and the chance that a label is wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import normalize

from libml.embeddings import classifier
from libml.embeddings.ensemble import Ensemble
from libml.embeddings.layer_groups import WHOLE
from libml.embeddings.space import EmbeddingSpace
from libml.embeddings.wrong_labels import chances_of_wrong
from libml.utils.rows import in_turns


def test_the_fit_is_kernel_ridge_regression_and_knows_each_label_left_out():
    generator = np.random.default_rng(0)
    points, rows = normalize(generator.normal(size=(90, 12))).astype("f4"), np.arange(70)
    labels, lonely = generator.choice(3, 70, p=[0.6, 0.3, 0.1]), generator.random(90, "f4")
    gaussian, linear = np.exp(-((points[:, None] - points) ** 2).sum(-1)), 1 + points @ points.T
    whole = 0.75 * gaussian + 0.25 * linear + np.outer(lonely, lonely)  # At 120 labels a class.
    counts = np.bincount(labels)

    def scores(some):
        weights, targets = np.sqrt(counts.mean() / counts)[labels[some]], np.eye(3)[labels[some]]
        ridge = KernelRidge(0.1, kernel="precomputed").fit(whole[some][:, some], targets, weights)
        return ridge.predict(whole[:, some])

    ensemble = Ensemble([points], lonely, rows, 120)
    (ridge,) = ensemble.regressions(rows, np.sqrt(counts.mean() / counts)[labels])
    targets = np.eye(3)[labels]
    assert_allclose(ensemble.predict([ridge.solve(targets)])[0], scores(rows), atol=0.005)
    assert_allclose(
        ridge.left_out(targets, np.arange(9)),
        [scores(np.delete(rows, n))[n] for n in range(9)],
        atol=0.01,
    )


def test_centres_are_taken_from_every_class_in_turn():
    assert in_turns(np.array([1, 1, 1, 0, 2, 0])).tolist() == [3, 0, 4, 5, 1, 2]


@pytest.mark.parametrize("share", [0, 0.1, 0.25])
def test_the_chance_that_a_label_is_wrong_is_calibrated(share):
    generator = np.random.default_rng(0)
    logits = generator.normal(0, 5, (3000, 6))
    truth = generator.multinomial(1, softmax(logits, axis=1)).argmax(axis=1)
    wrong = generator.random(3000) < share
    labels = (truth + wrong * generator.integers(1, 6, 3000)) % 6
    chances = chances_of_wrong(softmax(logits / 1.5, axis=1), labels)
    assert chances.mean() == pytest.approx(share, abs=0.025)
    assert (chances[~wrong] > 0.5).mean() < 0.03


def test_labels_beyond_those_that_are_fitted_are_judged_too(monkeypatch):
    monkeypatch.setattr(classifier, "MOST_CENTRES", 30)
    monkeypatch.setattr(classifier, "MOST_FITTED", 90)
    generator, truth = np.random.default_rng(0), np.arange(300) % 3
    features = (4 * np.eye(20)[truth] + generator.normal(0, 0.5, (300, 20))).astype("f4")
    labels = np.where(np.isin(np.arange(300), [4, 250]), 0, truth)
    found = classifier.fit_classes(
        EmbeddingSpace(lambda: features, np.arange(300), WHOLE), labels, 4
    )
    assert np.flatnonzero(chances_of_wrong(found.left_out(), labels) > 0.5).tolist() == [4, 250]
