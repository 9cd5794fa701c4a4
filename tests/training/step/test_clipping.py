"""`--clip_norm`."""

import pytest
from numpy.testing import assert_allclose

from libml import tf
from libml.training.step.optimizers import Optimizer, OptimizerSettings


@pytest.mark.parametrize(("limit", "factor"), [(0, 1), (2.5, 0.5), (10, 1)])
def test_all_gradients_are_shortened_alike(limit, factor):
    settings = OptimizerSettings.of({"clip_norm": limit, "lr": 1, "momentum": 0})
    weights = {name: tf.Variable([0.0]) for name in "ab"}
    gradients = {"a": tf.constant([3.0]), "b": tf.constant([-4.0])}
    Optimizer(settings, weights).apply(gradients, tf.constant(0.0))
    assert_allclose([weights["a"][0], weights["b"][0]], [-3 * factor, 4 * factor], rtol=1e-6)
