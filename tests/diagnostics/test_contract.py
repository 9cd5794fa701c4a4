"""One contract that every script in algorithms/ joins by existing."""

import json
import re
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
from helpers import IN_CI, eager_to_learn, long_unless, prepared, raw_step, values
from numpy.testing import assert_allclose, assert_array_equal
from processes import command, ended

from algorithms.pseudo_label import PseudoLabel
from algorithms.supervised import Supervised
from libml import Loss, UserError, tf
from libml.cli import main
from libml.config.methods import method_names
from libml.config.presets import PRESETS
from libml.diagnostics.contract import CHECKS, Contract
from libml.diagnostics.gpu_kernels import host_ops, host_variables
from libml.training.method import load_method
from libml.training.run import trainer_of
from libml.training.step.blocks import CompiledBlock

METHODS = method_names()


# In CI: each kind of state.
RESUMED = {*IN_CI, "freematch", "label_spreading", "mixmatch", "simmatch", "vat"}
LONG = pytest.mark.slow, pytest.mark.long


@pytest.mark.parametrize(
    ("name", "check"),
    [
        pytest.param(name, check, marks=LONG * (check is Contract.resumes and name not in RESUMED))
        for name in METHODS
        for check in CHECKS
    ],
)
def test_the_contract(name, check, tmp_path):
    method, given = load_method(name), {}
    if name != "fixmatch":  # Tracing a strong view takes seconds, and is the same for all methods.
        given["augment"] = re.sub("ctac?|rac?", "dc", method.defaults()["augment"])
    check(Contract(method, tmp_path, given))
    if check is Contract.resumes:
        (folder,) = tmp_path.glob("stripes.1@*")
        reports = json.loads((folder / "stats/reports.json").read_text())
        assert [report["images"] for report in reports] == [1024, 2048]
        guesses = bool(method().views.unlabeled) and name != "autoencoder"
        assert ("pseudo_labels/accuracy" in reports[-1]) == guesses
        summary = json.loads((folder / "stats/accuracy.json").read_text())
        assert summary["last01"] == reports[-1]["accuracy"]


@pytest.mark.parametrize(
    "given",
    [
        {"arch": "shake", "scales": 2, "standardize": True, "whiten": True, "input_noise": 0.1},
        {"arch": "cnn13", "zca": True, "image_size": 12},
        {"arch": "convlarge"},
        {"arch": "lean", "rotation": 1, "muon": True},
        {"arch": "resnet18"},
    ],
    ids=lambda given: given["arch"],
)
def test_every_network_suits_a_gpu(given, tmp_path):
    Contract(Supervised, tmp_path, {"image_size": 32, "precision": "float16"} | given).suits_a_gpu()


class Misspelt(Supervised):
    presets = {"fast": {"mixpu": True}}


class Unrepeatable(Supervised):
    def loss(self, x, u):
        noisy = self.forward(x.weak + np.random.default_rng().random(), update_stats=True)
        return {"xe": Loss(self.labeled_loss(self.targets(x), noisy))}


class Idle(Supervised):
    def loss(self, x, u):
        return super().loss(x, u) | {"nothing": Loss(tf.reduce_mean(x.weak))}


class Unread(Supervised):
    weight: Annotated[float, "Never read."] = 1.0


class Rampless(Supervised):
    omitted = ("uratio",)


class OnTheHost(Supervised):
    def loss(self, x, u):
        noise = tf.random.stateless_gamma([1], [self.seen, 0], 0.5)
        return super().loss(x, u) | {"noise": Loss(noise)}


@pytest.mark.parametrize(
    ("method", "check", "words"),
    [
        (Misspelt, Contract.presets_are_valid, "Did you mean mixup"),
        (Unrepeatable, Contract.resumes, "ends with another classifier/"),
        (Idle, Contract.every_term_has_a_gradient, "from nothing"),
        (Unread, Contract.reads_every_setting, r"\['weight'\]"),
        (Rampless, Contract.reads_every_setting, "warmup_pos"),
        (OnTheHost, Contract.suits_a_gpu, "StatelessRandomGamma"),
    ],
)
def test_each_check_can_fail(method, check, words, tmp_path):
    with pytest.raises(UserError, match=words):
        check(Contract(method, tmp_path))


class Tau(PseudoLabel):
    tau: Annotated[float, "A threshold under a name that the check does not know."] = 0.95

    def weigh_guesses(self, guesses, u, labeled):
        return tf.cast(tf.reduce_max(guesses, axis=1) >= self.tau, tf.float32)


def test_a_threshold_may_have_any_name(tmp_path):
    Contract(Tau, tmp_path).every_term_has_a_gradient()
    with pytest.raises(UserError, match="from pl"):
        Contract(Tau, tmp_path, {"tau": 1.5}).every_term_has_a_gradient()


def test_the_command_fails_with_the_check_and_names_it(monkeypatch, capsys):
    monkeypatch.setattr(
        "libml.diagnostics.contract.CHECKS", [CHECKS[0], Contract.reads_every_setting]
    )
    with pytest.raises(SystemExit, match=r"^1$"):
        main(["check", f"{__name__}:Unread", "--arch=mlp"])
    out, err = capsys.readouterr()
    assert re.findall(r"^\w+", out, re.MULTILINE) == ["Tried", "Passed", "FAILED"]
    assert "Unread fails 1 of 2 checks" in err


def test_that_check_finds_an_int32_variable_and_an_op_that_xla_lacks():
    count = tf.Variable(0)
    step = tf.function(lambda: tf.random.stateless_gamma([1], [count, 0], 0.5), autograph=False)
    assert host_variables(step.get_concrete_function()) == {"int32"}
    assert "StatelessRandomGamma" in str(host_ops(step.get_concrete_function(), xla=True))


def test_the_manuals_examples_keep_the_contract_outside_the_checkout(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/adding-a-method.md").read_text(encoding="utf-8")
    for name, code in re.findall(r"`(\w+\.py)`:\s+```python\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(code)
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"^fewlabels (check .*)", page, re.MULTILINE)
    assert len(commands) == 2
    for line in commands:
        with command(*line.split()) as process:
            status, output = ended(process)
        assert status == 0 and output.count("Passed") == len(CHECKS), output


@pytest.mark.parametrize("name", [n for n in METHODS if "warmup_pos" in load_method(n).fields()])
def test_a_shortened_preset_reaches_full_weight(name, monkeypatch):
    monkeypatch.setattr("libml.training.step.ramps.note", pytest.fail)
    for preset in "", *PRESETS:
        model = load_method(name)(preset=preset, train_kimg=1)
        ramp = trainer_of(model).settings.step.ramp
        assert ramp.ramp_at(tf.constant(0.85), ramp.ramp_end(1024)) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "extra"),
    [
        *(long_unless(name in IN_CI, name, {}) for name in METHODS),
        long_unless(False, "pi_model", {"arch": "shake", "scales": 2, "dropout": 0.3}),
        long_unless(
            False, "supervised", {"arch": "cnn13", "image_size": 12, "whiten": True, "mixup": True}
        ),
        (
            "pseudo_label",
            {"preset": "lee2013", "previous_epoch": True, "lr": 0.1, "warmup_start": 0},
        ),
        long_unless(
            False, "pi_model", {"preset": "laine2017", "image_size": 12, "warmup_pos": 0.05}
        ),
        long_unless(
            False, "mean_teacher", {"preset": "tarvainen2017", "image_size": 12, "warmup_pos": 0.05}
        ),
    ],
    ids=str,
)
def test_xla_agrees_with_the_plain_graph(name, extra, tiny, monkeypatch):
    if name == "comatch":  # Rounding takes one of its activations across the leaky ReLU's kink.
        monkeypatch.setattr(
            "libml.networks.layers.LeakyReLU.call", lambda _, x: 0.1 * x + 0.9 * tf.nn.softplus(x)
        )
    method = load_method(name)
    outcomes = []
    # Some biases have no true gradient, and with a tiny epsilon Adam makes steps of their rounding.
    extra = {"batch": 48, "adam_epsilon": 1e-3} | extra
    for xla in False, True:
        # Steps of 48 from a pool of 84: the second sees examples again, and one of them twice.
        model, feed = prepared(method, **eager_to_learn(method, **tiny | extra))
        block = CompiledBlock(model._step, feed.block(0, 1), xla)
        block(feed.block(0, 1), 1)
        outcomes.append((block(feed.block(1, 2), 2), values(model.state())))
    assert "while" in block.function.experimental_get_compiler_ir(feed.block(0, 1), 1)("hlo")
    (plain_scalars, plain), (xla_scalars, compiled) = outcomes
    assert plain["seen"] == 3 * 48
    assert xla_scalars == pytest.approx(plain_scalars, rel=1e-3)
    for path in plain:
        # In so narrow a convlarge, one unit that rounds across a kink moves gradients by percents.
        if model.arch == "convlarge" and path.startswith("solver/"):
            continue
        assert_allclose(compiled[path], plain[path], rtol=1e-3, atol=1e-3, err_msg=path)


def test_the_step_draws_each_view_and_each_step_afresh_and_hides_unlabelled_labels(tiny):
    model, feed = prepared(load_method("pi_model"), **tiny)
    raw = raw_step(feed, 0)
    model._step.update = lambda x, u, draws: {"u": u}
    first, again = model._step(raw)["u"], model._step(raw)["u"]
    model.seen.assign_add(64)
    assert first.labels is None
    assert_array_equal(first.views, again.views)
    assert not np.array_equal(first.views[0], first.views[1])
    assert not np.array_equal(first.views[0], model._step(raw)["u"].views[0])
