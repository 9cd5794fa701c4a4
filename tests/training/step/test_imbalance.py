"""Corrections for uneven classes. test_usb.py holds ABC's loss to USB's."""

import numpy as np
import pytest
from helpers import SMALL, batch, built, eager_to_learn, stripes, update, values
from numpy.testing import assert_allclose

from fewlabels import FixMatch, Guesses, Supervised, tf
from libml.training.baseline import baseline_flags
from libml.training.method import configuration_of, load_method

IMAGES = stripes()["x_train"]
LABELS = [0] * 5 + [1] * 2 + [2]
SHARES = np.array([5, 2, 1]) / 8


def batches(model):
    x = batch(*[IMAGES[:4]] * len(model.views.labeled), labels=[0, 1, 2, 0])
    return x, batch(*IMAGES[4:16].reshape(3, 4, 8, 8, 3)[: len(model.views.unlabeled)])


@pytest.mark.parametrize(("balanced", "shares"), [(False, SHARES), (True, np.ones(3) / 3)])
def test_logit_adjustment_adds_the_log_shares_of_the_batches_in_training_only(balanced, shares):
    settings = SMALL | {"labels": LABELS, "balance_classes": balanced}
    plain = built(Supervised, imbalance="no", **settings)
    adjusted = built(Supervised, imbalance="adjust", prior_weight=2, **settings)
    images = batch(IMAGES[:4]).weak
    first, second = (model.forward(images, update_stats=False) for model in (plain, adjusted))
    assert_allclose(second - first, np.tile(2 * np.log(shares), (4, 1)), atol=1e-5)
    assert_allclose(*(model.classifier(images, ema=True).logits for model in (plain, adjusted)))


def test_simpro_learns_the_pools_shares_from_trusted_guesses_and_guesses_under_them():
    settings = SMALL | {"imbalance": "simpro", "prior_span": 1e-6, "train_kimg": 1}
    model = built(FixMatch, labels=LABELS, **settings)
    simpro, (x, u) = model._step.imbalance, batches(model)
    guesses = tf.constant([[0.1, 0.1, 0.8], [0.1, 0.3, 0.6], [1, 0, 0], [1, 0, 0]])
    for _ in range(30):
        simpro.terms(x, u, {"guesses": Guesses(guesses, tf.constant([1.0, 1, 0, 0]))}, None, None)
    assert_allclose(simpro.pool, [0.1, 0.2, 0.7], atol=1e-5)
    assert_allclose(simpro.overall, (4 * SHARES + [0.2, 0.4, 1.4]) / 6, atol=1e-5)
    undecided = tf.nn.softmax(simpro.logits(tf.zeros([1, 3]), None, False))
    assert_allclose(undecided[0], simpro.overall, atol=1e-5)
    assert_allclose(model.assess_guesses(undecided, u)[0][0], simpro.pool, atol=1e-5)


@pytest.mark.parametrize("name", ["pseudo_label", "mean_teacher", "mixmatch", "comatch"])
@pytest.mark.parametrize("kind", ["abc", "simpro"])
def test_a_correction_works_with_other_methods_and_is_checkpointed(name, kind):
    method = load_method(name)
    model = built(method, labels=LABELS, imbalance=kind, **eager_to_learn(method, **SMALL))
    before = values(model.state())
    assert np.isfinite(update(model, *batches(model))["losses/total"])
    moved = [key for key, now in values(model.state()).items() if np.any(now != before[key])]
    assert any(key.startswith("imbalance") for key in moved)
    assert any(key.endswith("dense/kernel") for key in moved)


@pytest.mark.parametrize("kind", ["abc", "simpro"])
def test_the_labels_only_baseline_of_a_corrected_run_is_adjusted(kind):
    own = configuration_of(FixMatch(imbalance=kind))
    assert baseline_flags(own.brief(), own.for_parts())["imbalance"] == "adjust"
