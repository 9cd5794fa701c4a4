"""An add-on replaces a public step of the loss, and works with any method."""

import numpy as np
import pytest
from helpers import SMALL, batch, built, eager_to_learn, prepared, stripes
from numpy.testing import assert_allclose

import fewlabels
import libml
from libml import Loss, tf
from libml.config.methods import method_names
from libml.training.method import load_method

IMAGES = stripes()["x_train"]
GUESSING = sorted(
    set(method_names()) - {"supervised", "autoencoder", "entropy_minimization", "vat"}
)
NOT_FROM_GUESSES = {"xe", "rot", "entropy", "fairness", "contrast", "instance", "hint"}
UNMASKED = {("refixmatch", "kl"), ("regmixmatch", "mix"), ("regmixmatch", "cam")}  # By design.


def terms_with(name, **steps):
    """Of a step late in the run, with those steps replaced."""
    method = type("Added", (type("AddOn", (), steps), load_method(name)), {})
    model = built(method, **eager_to_learn(method, **SMALL, arch="mlp"))
    model.seen.assign(64)
    if name == "temporal_ensembling":
        model.ensemble.assign(np.tile([0.1, 0.1, 0.2], (8, 1)))
    if name in ("label_spreading", "distill"):
        model.guesses.assign(np.tile([0.2, 0.2, 0.6], (8, 1)))
    x = batch(*[IMAGES[:4]] * len(model.views.labeled), labels=[0, 1, 2, 0])
    views = IMAGES[4:16].reshape(3, 4, 8, 8, 3)[: len(model.views.unlabeled)]
    return model.loss(x, batch(*views))


@pytest.mark.parametrize("name", method_names())
def test_the_labelled_loss_can_be_replaced(name):
    terms = terms_with(name, labeled_loss=lambda self, targets, logits: tf.fill([4], 7.0))
    assert_allclose(terms["xe"].values, 7)


@pytest.mark.parametrize("name", GUESSING)
def test_guesses_can_be_refined_and_weighed(name):
    def trained_on(label, weight):
        terms = terms_with(
            name,
            refine_guesses=lambda self, guesses, *_: tf.one_hot([label] * guesses.shape[0], 3),
            weigh_guesses=lambda self, guesses, *_: tf.fill([guesses.shape[0]], weight),
        )
        assert np.argmax(terms["guesses"].probabilities, axis=1).tolist() == [label] * 4
        losses = {
            k: v for k, v in terms.items() if isinstance(v, Loss) and (name, k) not in UNMASKED
        }
        return np.concatenate([losses[k].values for k in sorted(losses.keys() - NOT_FROM_GUESSES)])

    whole = trained_on(1, 1.0)
    assert whole.min() > 0 and not np.allclose(whole, trained_on(2, 1.0))
    assert_allclose(trained_on(1, 0.25), whole / 4, rtol=1e-5)


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("name", ["adamatch", "remixmatch"])
def test_guesses_are_aligned_to_the_labels_shares_however_batches_are_drawn(
    name, balanced, tiny, tmp_path, monkeypatch
):
    labels = np.repeat([0, 1, 2], [60, 20, 10])
    np.savez(tmp_path / "skewed.npz", x=IMAGES, y=labels)
    settings = {"dataset": tmp_path / "skewed.npz", "batch": 90, "ema_p": 0, "uratio": 1}
    model, feed = prepared(load_method(name), **tiny | settings, balance_classes=balanced)
    assert model.sizes.class_counts == (60, 20, 10)
    wanted, drawn = [], feed.block(0, 1)["labels"][0]
    monkeypatch.setattr(f"algorithms.{name}.align", lambda p, to, _: wanted.append(to) or p)
    truth, guesses = tf.one_hot(drawn, 3), tf.ones([90, 3]) / 3
    for _ in range(2):
        if name == "adamatch":  # With a network that gets the labelled images right.
            model.refine_guesses(guesses, None, truth)
        else:
            model._aligned(batch(labels=drawn), [guesses])
    assert_allclose(wanted[-1] / np.sum(wanted[-1]), [6 / 9, 2 / 9, 1 / 9], rtol=1e-5)


def test_fewlabels_offers_the_public_names_and_every_method():
    wanted = {name: getattr(libml, name) for name in libml.__all__}
    wanted |= {method.__name__: method for method in map(load_method, method_names())}
    assert {name: getattr(fewlabels, name) for name in wanted} == wanted
    assert set(fewlabels.__all__) == {*wanted, "losses", "mixing"}
    assert fewlabels.losses.sharpen is libml.losses.sharpen
    assert fewlabels.mixing.mix is libml.mixing.mix
