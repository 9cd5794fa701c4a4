"""Ten steps of each method's loss and its gradient, against USB's on the same inputs."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import GivenDraws, built
from numpy.testing import assert_allclose

from libml import Batch, tf
from libml.networks.classifier import Classifier, Pass
from libml.training.method import load_method
from libml.training.step.terms import summarize

USB = dict(np.load(Path(__file__).parents[1] / "oracle/usb.npz"))
CASES = json.loads(str(USB["meta"]))


def recorded_network(kernel):
    def network(self, images, unpooled=False, **_):
        maps = images * USB["places"][..., None]
        embedding = tf.reduce_mean(maps, axis=(1, 2))
        flat = tf.reshape(maps, [maps.shape[0], -1])
        return Pass(embedding @ kernel, embedding, {}, (flat,) * unpooled)

    return network


def started(case, monkeypatch):
    abc = "imbalance" in CASES[case]
    kernel = USB["balanced_kernel" if abc else "kernel"]
    monkeypatch.setattr(Classifier, "__call__", recorded_network(kernel))
    method = load_method(case.partition("-")[0])
    model = built(method, (2, 2, 6), 4, labels=USB["labels"], arch="mlp", hidden=6, **CASES[case])
    heads = [USB[key] for key in sorted(USB) if key.startswith(f"{case}/head")]
    for variable, array in zip(model._step._own.trained.values(), heads, strict=True):
        variable.assign(array)
    if abc:
        model._step.imbalance.head["kernel"].assign(USB["kernel"])
    if case == "dash":
        model.first_rho.assign(0.9)
    return model


@pytest.mark.parametrize("case", CASES)
def test_the_loss_and_its_gradient_are_usbs(case, monkeypatch):
    model = started(case, monkeypatch)
    step, masks = model._step, USB[f"{case}/mask"]
    assert 0.1 < masks.mean() < 0.99
    for number, seen in enumerate(USB[f"{case}/seen"]):
        model.seen.assign(seen)
        given = {f"abc/{part}": USB[f"{part}_uniform"][number] for part in "xu"}
        step._new_passes(step.replica, GivenDraws(0, 0, given=given))
        images = [tf.constant(USB[part][number].astype(np.float32)) for part in "xu"]
        x_index, u_index = (tf.constant(USB[f"{part}_index"][number], tf.int32) for part in "xu")
        with tf.GradientTape() as tape:
            tape.watch(images)
            labels = tf.constant(USB["labels"][x_index], tf.int32)
            x = Batch(tuple(images[0])[: len(model.views.labeled)], x_index, labels)
            u = Batch(tuple(images[1])[: len(model.views.unlabeled)], u_index)
            scalars = summarize(step.terms(x, u))
        gradients = tape.gradient(scalars["losses/total"], images)
        assert_allclose(scalars["monitors/mask"], masks[number], rtol=1e-4)
        assert_allclose(scalars["losses/total"], USB[f"{case}/total"][number], rtol=1e-4)
        for part, gradient in zip("xu", gradients, strict=True):
            expected = USB[f"{case}/{part}_gradient"][number]
            assert_allclose(gradient[:, :, 0, 1], expected, rtol=1e-3, atol=1e-5)
