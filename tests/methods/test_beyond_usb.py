"""The parts of the later methods where USB departs from the papers, and so is no reference."""

import numpy as np
from helpers import SMALL, batch, built, stripes, update
from numpy.testing import assert_allclose

from fewlabels import CoMatch, Dash, SimMatch, tf

IMAGES = stripes()["x_train"]


def test_simmatch_remembers_a_unit_average_for_each_labelled_image():
    model = built(SimMatch, proj_size=2, memory_decay=0.75, **SMALL)
    model.remember(batch(labels=[2, 1], index=[5, 1]), tf.constant([[1.0, 0], [0, 1]]))
    model.remember(batch(labels=[2, 2], index=[5, 5]), tf.constant([[0.0, 1], [0, 1]]))
    vectors, classes = np.zeros((8, 2)), np.zeros((8, 3))
    vectors[[1, 5]], classes[[1, 5], [1, 2]] = [[0, 1], np.array([3, 1]) / 10**0.5], 1
    assert_allclose(model.vectors, vectors, atol=1e-6)
    assert_allclose(model.classes, classes)


def test_comatch_smooths_as_soon_as_its_memory_is_full():
    model = built(CoMatch, proj_size=2, queue_batch=2, uratio=1, **SMALL)
    model.vectors.push(tf.tile([[1.0, 0]], [16, 1]))
    model.classes.push(tf.one_hot([2] * 16, 3))
    for seen, wanted in (8, [1, 0, 0]), (12, [0.9, 0, 0.1]):
        model.seen.assign(seen)
        assert_allclose(model.smoothed(tf.eye(1, 3), tf.eye(1, 2))[0], wanted, atol=1e-6)


def test_dash_takes_its_first_threshold_from_the_unlabelled_loss():
    steps = {"train_kimg": 1, "rho_start": 8 / 1024, "rho_period": 4 / 1024}
    model = built(Dash, uratio=1, gamma=2, rho_min=0.001, **steps, **SMALL)
    x, u = batch(IMAGES[:4], labels=[0, 1, 2, 0]), batch(IMAGES[4:8], IMAGES[8:12])
    seen, wanted = [update(model, x, u) for _ in range(4)], np.log(3)
    for early in seen[:2]:
        assert early["monitors/mask"] == 1
        wanted = 0.9 * wanted + 0.1 * early["losses/xeu"]
    assert_allclose([late["monitors/rho"] for late in seen[2:]], [wanted, wanted / 2], rtol=1e-5)
