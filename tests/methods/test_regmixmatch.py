"""Ten steps of RegMixMatch's loss and gradient, against its authors' code with the same draws."""

from pathlib import Path

import numpy as np
import pytest
from helpers import GivenDraws, built
from numpy.testing import assert_allclose

from fewlabels import RegMixMatch
from libml import Batch, tf
from libml.networks.classifier import Classifier, Pass
from libml.training.step.terms import summarize

RECORDED = dict(np.load(Path(__file__).parents[1] / "oracle/regmixmatch.npz"))


def network(self, images, **_):
    embedding = tf.reduce_mean(images * RECORDED["places"][..., None], axis=(1, 2))
    return Pass(embedding @ RECORDED["kernel"], embedding, {}, ())


@pytest.mark.parametrize(("case", "each"), [("few", 6), ("many", 100)])
def test_the_loss_and_its_gradient_are_the_authors(case, each, monkeypatch):
    monkeypatch.setattr(Classifier, "__call__", network)
    settings = {"batch": 4, "uratio": 3, "mix_confidence": 0.55, "arch": "mlp", "hidden": 3}
    model = built(RegMixMatch, (12, 12, 3), 4, examples=4 * each, **settings)
    model.threshold.assign(0.7)
    own = {k.removeprefix(f"{case}/"): v for k, v in RECORDED.items() if k.startswith(case)}
    for number, labels in enumerate(RECORDED["labels"]):
        given = {k.removeprefix("draws/"): v[number] for k, v in own.items() if "draws/" in k}
        model._step._new_passes(model._step.replica, GivenDraws(0, 0, given=given))
        images = [tf.constant(RECORDED[part][number] / np.float32(8)) for part in "xu"]
        with tf.GradientTape() as tape:
            tape.watch(images)
            x = Batch((images[0],), tf.range(4), tf.constant(labels, tf.int32))
            scalars = summarize(model._step.terms(x, Batch(tuple(images[1]), tf.range(12))))
        for name in "losses/mix", "losses/cam", "losses/total", "monitors/mask":
            assert_allclose(scalars[name], own[name][number], rtol=1e-4, err_msg=name)
        gradients = tape.gradient(scalars["losses/total"], images)
        for part, gradient in zip("xu", gradients, strict=True):
            wanted = own[f"{part}_gradient"][number]
            assert_allclose(gradient[..., 5, :, 0], wanted, rtol=1e-3, atol=1e-6)
