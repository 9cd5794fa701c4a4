"""Against numbers recorded from google-research/fixmatch; tests/oracle/README.md describes them."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import GivenDraws, batch, built, update
from numpy.testing import assert_allclose

from algorithms.supervised import Supervised
from libml import tf
from libml.backend.draws import Draws
from libml.data.forms import to_unit_range
from libml.data.splits import class_distribution, labeled_split, unlabeled_order
from libml.training.method import load_method

ORACLE = Path(__file__).with_name("oracle")
ADAM_RECIPE = {"optimizer": "adam", "lr_schedule": "constant", "decoupled_wd": True}
AS_THE_ORIGINAL = {
    "supervised": ADAM_RECIPE,
    "pseudo_label": {"mask_per_example": False},
    "pi_model": {},
    "mean_teacher": {},
    "fixmatch": {},
    "vat": {"reverse_kl": True},
    "mixup": {},
    "ict": {},
    "mixmatch": {},
    "uda": {},
}
DRAWS = {"beta_x": "x", "beta_u": "u", "beta": "shares", "perm": "partners"}
RENAMED = {"losses/mask_sup": "monitors/mask_sup"}


class Recording:
    def __init__(self, name):
        self.arrays = dict(np.load(ORACLE / f"{name}.npz"))
        self.meta = json.loads(self.arrays["meta"].item())

    def model(self, method, **settings):
        hparams = dict(self.meta["hparams"])
        classes = hparams.pop("nclass")
        model = built(method, self.arrays["x"].shape[-3:], classes, **hparams, **settings)
        self.assign(model.classifier.weights | model.classifier.statistics, "init")
        return model

    def weights(self, key):
        """The arrays in a flat vector, under our names: a/b/kernel is a_b/kernel."""
        found, start = {}, 0
        for name, shape in self.meta["variables"]:
            if not (key.startswith("ema") and "moving_" in name):
                stop = start + int(np.prod(shape))
                ours = name.replace("/", "_", name.count("/") - 1)
                found[ours], start = self.arrays[key][start:stop].reshape(shape), stop
        assert start == len(self.arrays[key])
        return found

    def assign(self, variables, key):
        weights = self.weights(key)
        assert variables.keys() == weights.keys()
        for name, value in weights.items():
            variables[name].assign(value)


@pytest.mark.parametrize("name", AS_THE_ORIGINAL)
def test_oracle_training_steps(name):
    recording = Recording(name)
    z = recording.arrays
    model = recording.model(
        load_method(name),
        train_kimg=recording.meta["train_kimg"],
        correct_averages=False,
        **AS_THE_ORIGINAL[name],
    )
    classifier, adam = model.classifier, model.optimizer == "adam"
    recording.assign(classifier.ema, "ema_init")
    model.seen.assign(z["counter"][0])

    for step, counter in enumerate(z["counter"]):
        assert int(model.seen) == counter
        views = []
        if "u" in z:
            views = list(z["u"][step].swapaxes(0, 1)) if z["u"].ndim == 6 else [z["u"][step]]
        if "delta" in z:  # The original's search is lost in rounding; the next test has ours.
            model._adversary = lambda *_, step=step: z["delta"][step].astype(np.float32)
        draws = {ours: z[key][step] for key, ours in DRAWS.items() if key in z}
        x = batch(z["x"][step], labels=z["label"][step])
        scalars = update(model, x, batch(*views), **draws)
        for tag in z:
            if tag.startswith(("losses/", "monitors/")):
                assert_allclose(scalars[RENAMED.get(tag, tag)], z[tag][step], 1e-4, err_msg=tag)
        if "mask" in z:
            assert scalars["monitors/mask"] == pytest.approx(z["mask"][step].mean())

    for key, variables in ("final", classifier.weights), ("ema_final", classifier.ema):
        for path, variable in variables.items():
            # These biases have no true gradient, and Adam turns rounding noise into steps.
            if not (adam and path.endswith("bias") and not path.startswith("dense")):
                expected = recording.weights(key)[path]
                assert_allclose(variable, expected, rtol=0, atol=5e-5, err_msg=f"{key} {path}")
    for path, variable in classifier.statistics.items():
        rtol, atol = (5e-6, 0) if path.endswith("variance") else (0, 1e-3 if adam else 1e-5)
        assert_allclose(variable, recording.weights("final")[path], rtol, atol, err_msg=path)

    def assert_predictions(atol):
        for key, ema in ("eval_raw", False), ("eval_ema", True):
            logits = classifier(to_unit_range(z["eval_x"]), ema=ema).logits
            assert_allclose(tf.nn.softmax(logits), z[key], rtol=0, atol=atol, err_msg=key)

    if not adam:
        assert_predictions(2e-4)
    recording.assign(classifier.weights | classifier.statistics, "final")
    recording.assign(classifier.ema, "ema_final")
    assert_predictions(2e-5)


def test_oracle_vat_search():
    recording = Recording("vat")
    z, model = recording.arrays, recording.model(load_method("vat"), vat_xi=0.5)
    model._step.passes.draws = GivenDraws(
        0, 0, given={"probe": z["probe_noise"].astype(np.float32)}
    )
    images = to_unit_range(z["u"][0])
    found = model._adversary(images, model._logits(images))
    assert_allclose(found, z["probe_delta"], rtol=0, atol=2e-3)


@pytest.mark.parametrize("arch", ["resnet", "cnn13", "shake"])
def test_oracle_networks(arch, monkeypatch):
    recording = Recording(f"forward_{arch}")
    z = recording.arrays
    classifier = recording.model(Supervised).classifier
    shakes = [layer for layer in classifier._network.layers if layer.name.endswith("_shake")]
    for layer, mu in zip(shakes, z.get("mu", []), strict=True):
        monkeypatch.setattr(layer, "coefficients", lambda _, mu=mu: mu.reshape(-1, 1, 1, 1))
    for key, draws in ("logits_training", Draws(0, 0)), ("logits_inference", None):
        logits = classifier(to_unit_range(z["x"]), ema=False, draws=draws).logits
        assert_allclose(logits, z[key], rtol=0, atol=1e-4, err_msg=key)


@pytest.mark.parametrize(
    "case", json.loads((ORACLE / "splits.json").read_text())["cases"], ids=lambda case: case["name"]
)
def test_oracle_splits(case):
    labels = np.array(case["labels"])
    assert class_distribution(labels).tolist() == case["distribution"]
    assert list(unlabeled_order(labels)) == case["unlabeled_order"]
    assert case["splits"]
    for split in case["splits"]:
        assert labeled_split(labels, split["seed"], split["size"]).tolist() == split["labeled"]
