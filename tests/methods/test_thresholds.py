"""FixMatch's variants, step after step, against NumPy written from their formulas."""

import numpy as np
import pytest
from helpers import SMALL, batch, built, prepared
from numpy.testing import assert_allclose
from scipy.special import softmax

from libml import tf
from libml.training.method import load_method

CLASSES, ROWS, POOL, DECAY = 3, 8, 16, 0.6
UNIFORM = np.full(CLASSES, 1 / CLASSES)


def norm(values):
    return values / values.sum(axis=-1, keepdims=True)


def steps(name, **settings):
    """For each of 12 steps: the model, the examples, three sets of probabilities, the terms."""
    model = built(load_method(name), examples=POOL, **SMALL, **settings)
    generator, images = np.random.default_rng(1), np.zeros((ROWS, 8, 8, 3), np.uint8)
    for _ in range(12):
        index = generator.permutation(POOL)[:ROWS]
        logits = [2 * generator.normal([0.7, 0, -0.5], size=(n, CLASSES)) for n in (4, ROWS, ROWS)]
        model.forward = lambda *_, logits=logits, **__: [tf.cast(v, tf.float32) for v in logits]
        terms = model.loss(batch(images[:4], labels=[0] * 4), batch(images, images, index=index))
        model.seen.assign_add(4)
        yield model, index, *(softmax(v, axis=1) for v in logits), terms


def assert_trained(terms, weights, guesses, strong):
    expected = -(weights * np.log(strong[range(ROWS), guesses.argmax(axis=1)]))
    assert_allclose(terms["xeu"].values, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("thresh_warmup", [True, False])
def test_flexmatch(thresh_warmup):
    entries, beta, masks = np.full(POOL, -1), np.zeros(CLASSES), []
    for model, index, _, q, strong, terms in steps("flexmatch", thresh_warmup=thresh_warmup):
        c, label = q.max(axis=1), q.argmax(axis=1)
        masks.append(c >= 0.95 * beta[label] / (2 - beta[label]))
        entries[index[c >= 0.95]] = label[c >= 0.95]
        if len(set(entries)) > 1:
            none, *counts = np.bincount(entries + 1, minlength=CLASSES + 1)
            beta = np.array(counts) / max(*counts, none * thresh_warmup)
        assert_trained(terms, masks[-1], q, strong)
        assert_allclose(model.sure_class, entries)
        assert_allclose(model.learnt, beta, rtol=1e-6)
    assert masks[0].all()
    assert not np.all(masks)


def test_flexmatch_counts_the_pool_and_not_the_validation_images(tiny):
    model, _ = prepared(load_method("flexmatch"), **tiny)
    model.weigh_guesses(tf.eye(3)[:2], batch(np.zeros((2, 8, 8, 3)), index=[5, 5]), None)
    assert_allclose(model.learnt, [1 / 83, 0, 0], rtol=1e-6)  # 90 images, 6 held out, 1 sure.


@pytest.mark.parametrize(
    "given", [{}, {"use_quantile": True}, {"use_quantile": True, "clip_thresh": True}], ids=str
)
def test_freematch(given):
    tau, p, h, taus = 1 / CLASSES, UNIFORM, UNIFORM, []
    for model, _, _, q, strong, terms in steps("freematch", ema_p=0.3, **given):
        c, label = q.max(axis=1), q.argmax(axis=1)
        tau = 0.3 * tau + 0.7 * (np.quantile(c, 0.8) if model.use_quantile else c.mean())
        taus.append(tau)
        tau = min(tau, 0.95) if model.clip_thresh else tau
        p = 0.3 * p + 0.7 * q.mean(axis=0)
        h = 0.3 * h + 0.7 * np.bincount(label, minlength=CLASSES) / ROWS
        mask = c >= tau * p[label] / p.max()
        counts = np.bincount(strong[mask].argmax(axis=1), minlength=CLASSES)
        b = norm(np.where(counts, strong[mask].mean(axis=0) / norm(counts).clip(1e-9), 0))
        assert_trained(terms, mask, q, strong)
        assert_allclose(terms["fairness"].values, norm(p / h) @ np.log(b + 1e-12), rtol=1e-4)
        assert_allclose(
            np.hstack([model.threshold, model.p_model, model.histogram]), [tau, *p, *h], 1e-5
        )
    assert (max(taus) > 0.95) == model.use_quantile


def test_freematch_fairness_is_zero_with_a_finite_gradient_when_no_row_passes():
    model, strong = built(load_method("freematch"), **SMALL), tf.Variable(tf.eye(3))
    with tf.GradientTape() as tape:
        fairness = model._extra(tf.zeros(3), strong)["fairness"].values
    assert fairness == 0
    assert_allclose(tape.gradient(fairness, strong), 0)


@pytest.mark.parametrize("given", [{}, {"dist_uniform": False}, {"dist_align": False}], ids=str)
def test_softmatch(given):
    p, wanted, mean, variance = None, UNIFORM, 1 / CLASSES, 1
    for model, _, labeled, q, strong, terms in steps("softmatch", ema_p=DECAY, n_sigma=3, **given):
        p = q.mean(axis=0) if p is None else DECAY * p + (1 - DECAY) * q.mean(axis=0)
        if not model.dist_uniform:
            wanted = DECAY * wanted + (1 - DECAY) * labeled.mean(axis=0)
        c = (norm(q * (wanted + 1e-6) / (p + 1e-6)) if model.dist_align else q).max(axis=1)
        mean = DECAY * mean + (1 - DECAY) * c.mean()
        variance = DECAY * variance + (1 - DECAY) * c.var(ddof=1)
        weights = np.exp(-9 * np.minimum(0, c - mean) ** 2 / (2 * variance))
        assert_trained(terms, weights, q, strong)
        assert_allclose([model.mean, model.variance], [mean, variance], rtol=1e-5)
    assert weights.min() < 0.5


def test_adamatch():
    p, wanted, masks = None, UNIFORM, []
    for model, _, labeled, q, strong, terms in steps("adamatch", ema_p=DECAY):
        p = q.mean(axis=0) if p is None else DECAY * p + (1 - DECAY) * q.mean(axis=0)
        wanted = DECAY * wanted + (1 - DECAY) * labeled.mean(axis=0)
        aligned = norm(q * (wanted + 1e-6) / (p + 1e-6))
        masks.append(aligned.max(axis=1) >= 0.95 * labeled.max(axis=1).mean())
        assert_trained(terms, masks[-1], aligned, strong)
        assert_allclose([model.p_model, model.p_wanted], [p, wanted], rtol=1e-5)
    assert 0 < np.mean(masks) < 1
