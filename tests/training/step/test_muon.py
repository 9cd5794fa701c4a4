"""`--muon`, against the singular value decomposition that its iterations stand for."""

import numpy as np
import pytest
from helpers import SMALL, batch, built, stripes, update, values
from numpy.testing import assert_allclose

from fewlabels import Supervised, UserError, tf
from libml.training.step.muon import muon_step


@pytest.mark.parametrize(("scale", "nesterov"), [(1e-6, True), (1, True), (1e3, True), (1, False)])
def test_a_step_follows_sgds_direction_with_evened_singular_values(scale, nesterov):
    start, past, gradient = np.random.RandomState(0).normal(size=(3, 3, 3, 2, 4)).astype(np.float32)
    kernel, velocity = tf.Variable(start), tf.Variable(scale * past)
    muon_step(kernel, velocity, tf.constant(scale * gradient), 0.5, 0.9, nesterov)

    new = 0.9 * past + gradient
    direction = (gradient + 0.9 * new if nesterov else new).reshape(18, 4)
    left, sizes, right = np.linalg.svd(direction / np.linalg.norm(direction), full_matrices=False)
    for _ in range(3):
        sizes = 3.4445 * sizes - 4.775 * sizes**3 + 2.0315 * sizes**5
    assert sizes.min() > 0.6 and sizes.max() < 1.25
    moved = start - 0.5 * (left * sizes @ right).reshape(start.shape)
    assert_allclose(kernel, 2 * moved / np.linalg.norm(moved), atol=1e-5)
    assert_allclose(velocity, scale * new, atol=1e-6 * scale)


def test_only_convolutions_take_it():
    models = [built(Supervised, muon=muon, **SMALL) for muon in (False, True)]
    for model in models:
        update(model, batch(stripes()["x_train"][:4], labels=[0, 1, 2, 0]), batch())
    plain, found = (values(model.classifier.weights) for model in models)
    differing = {name for name in plain if not np.array_equal(plain[name], found[name])}
    assert differing == {name for name in plain if plain[name].ndim == 4}


def test_pretrained_weights_are_not_rescaled():
    with pytest.raises(UserError, match="--nomuon"):
        Supervised(preset="scratch", arch="resnet18").train()
