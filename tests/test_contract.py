"""One contract that every script in algorithms/ joins by existing."""

import importlib
import json
import re
from pathlib import Path

import numpy as np
import pytest
from gpu_kernels import host_ops, host_variables
from helpers import eager_to_learn, only_run, prepared, raw_step, values
from numpy.testing import assert_allclose, assert_array_equal

from libml import Loss, tf
from libml.blocks import CompiledBlock
from libml.checkpoints import saved_in
from libml.evaluation import predictor
from libml.learner import Learner
from libml.methods import load_method, method_names
from libml.presets import PRESETS
from libml.replica import Replica

METHODS = method_names()


@pytest.mark.parametrize("name", METHODS)
def test_trains_reports_and_resumes_to_the_same_state(name, tiny):
    method = load_method(name)
    settings = eager_to_learn(method, **tiny, dropout=0.1)
    whole = method(**settings)
    summary = whole.train()
    folder = only_run(tiny["train_dir"])
    reports = (folder / "stats/reports.json").read_text()
    assert [report["images"] for report in json.loads(reports)] == [1024, 2048]
    guesses = bool(whole.views.unlabeled) and name != "autoencoder"
    assert ("pseudo_labels/accuracy" in reports) == guesses
    assert json.loads((folder / "stats/accuracy.json").read_text()) == summary

    saved_in(folder / "tf")[-1].unlink()
    resumed = method(**settings)
    assert resumed.train() == summary
    assert (folder / "stats/reports.json").read_text() == reports
    np.testing.assert_equal(values(resumed.state()), values(whole.state()))


@pytest.mark.parametrize("name", METHODS)
def test_every_term_changes_the_networks_gradient(name, tiny):
    """Term by term: in a joint pass, unlabelled images would change it through batch norm alone."""
    method = load_method(name)
    model, feed = prepared(method, **eager_to_learn(method, **tiny | {"batch": 84}))
    model._step(raw_step(feed, 0))  # An epoch, for the methods whose targets come from the last.
    loss, weights, norms = model.loss, list(model.classifier.weights.values()), {}

    def measured(x, u):
        with tf.GradientTape(persistent=True) as tape:
            terms = loss(x, u)
            losses = {name: term for name, term in terms.items() if isinstance(term, Loss)}
            totals = {
                name: term.weight * tf.reduce_mean(term.values) for name, term in losses.items()
            }
        for term, total in totals.items():
            norms[term] = float(tf.linalg.global_norm(tape.gradient(total, weights)))
        return terms

    model.loss = measured
    model._step(raw_step(feed, 1))
    assert (len(norms) > 1) == bool(model.views.unlabeled)
    assert min(norms.values()) > 1e-5, norms


@pytest.mark.parametrize("name", METHODS)
def test_no_setting_of_the_step_is_silently_ignored(name, tiny):
    """Each is read by the step, or is marked so that giving it brings a note."""
    read = set()

    class Watched(load_method(name)):
        def __getattribute__(self, attribute):
            read.add(attribute)
            return super().__getattribute__(attribute)

    model = Watched(**eager_to_learn(Watched, **tiny | {"batch": 4}))
    _, feed = prepared(lambda: model)
    model._step(raw_step(feed, 0))
    seen_by_the_run = set(read)
    offered = {
        name
        for name, field in model.fields().items()
        if issubclass(Learner, field.owner) or issubclass(field.owner, Learner)
        if not model._unmet(field)
    }
    # --warmup_shape is read wherever the ramp is built, so look for a call of the ramp itself.
    assert ("ramp" in seen_by_the_run) == ("warmup_pos" in offered)
    by_the_loop = {"stop_kimg", "report_kimg", "save_kimg", "save_minutes"}
    assert offered - seen_by_the_run <= {"preset", "epochs", *by_the_loop}


@pytest.mark.parametrize(
    ("name", "extra"),
    [(name, {}) for name in METHODS]
    + [
        ("supervised", {"arch": arch, "image_size": 32, "precision": "float16"} | inputs)
        for arch, inputs in {
            "shake": {"scales": 2, "standardize": True, "whiten": True, "input_noise": 0.1},
            "cnn13": {"zca": True, "image_size": 12},
            "convlarge": {},
            "resnet18": {},
        }.items()
    ],
    ids=str,
)
def test_every_variable_and_op_has_a_gpu_kernel(name, extra, tiny):
    method = load_method(name)
    settings = tiny | {"batch": 4, "dropout": 0.1, "precision": "bfloat16"} | extra
    model = method(**eager_to_learn(method, **settings))
    model._build(data := model._load())
    model._replica = Replica(xla=True)  # As one of several GPUs, where XLA compiles only pieces.
    block = CompiledBlock(model._step, model._feed(data).block(0, 1), xla=False)
    steps = block.function.get_concrete_function()
    evaluation = predictor(model.classifier, (4, *data.shape), xla=True).get_concrete_function()
    assert not host_variables(steps)
    assert not host_ops(steps, xla=True) | host_ops(evaluation, xla=True)
    # The host may pick a step's pixels, since they come from there, and keep assertions' messages.
    assert host_ops(steps, xla=False) <= {"GatherV2(int32, int32, uint8)", "Const(string)"}


def test_that_check_finds_an_int32_variable_and_an_op_that_xla_lacks():
    count = tf.Variable(0)
    step = tf.function(lambda: tf.random.stateless_gamma([1], [count, 0], 0.5), autograph=False)
    assert host_variables(step.get_concrete_function()) == {"int32"}
    assert "StatelessRandomGamma" in str(host_ops(step.get_concrete_function(), xla=True))


def test_the_manuals_example_keeps_the_contract(tiny, tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs/adding-a-method.md").read_text(encoding="utf-8")
    (tmp_path / "margin.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(globals(), "load_method", lambda name: importlib.import_module(name).Margin)
    test_trains_reports_and_resumes_to_the_same_state("margin", tiny)
    test_every_term_changes_the_networks_gradient("margin", tiny)
    test_no_setting_of_the_step_is_silently_ignored("margin", tiny)
    test_every_variable_and_op_has_a_gpu_kernel("margin", {}, tiny)


@pytest.mark.parametrize("name", [n for n in METHODS if "warmup_pos" in load_method(n).fields()])
def test_a_shortened_preset_reaches_full_weight(name, monkeypatch):
    monkeypatch.setattr("libml.ramps.note", pytest.fail)
    for preset in "", *PRESETS:
        model = load_method(name)(preset=preset, train_kimg=1)
        model._check()
        assert model.ramp_at(tf.constant(0.85), model.ramp_end(1024)) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "extra"),
    [(name, {}) for name in METHODS]
    + [("pi_model", {"arch": "shake", "scales": 2, "dropout": 0.3})]
    + [("supervised", {"arch": "cnn13", "image_size": 12, "whiten": True, "mixup": True})]
    + [
        (
            "pseudo_label",
            {"preset": "lee2013", "previous_epoch": True, "lr": 0.1, "warmup_start": 0},
        )
    ]
    + [("pi_model", {"preset": "laine2017", "image_size": 12, "warmup_pos": 0.05})]
    + [("mean_teacher", {"preset": "tarvainen2017", "image_size": 12, "warmup_pos": 0.05})],
    ids=str,
)
def test_xla_agrees_with_the_plain_graph(name, extra, tiny):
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
    model._update = lambda x, u, draws: {"u": u}
    first, again = model._step(raw)["u"], model._step(raw)["u"]
    model.seen.assign_add(64)
    assert first.labels is None
    assert_array_equal(first.views, again.views)
    assert not np.array_equal(first.views[0], first.views[1])
    assert not np.array_equal(first.views[0], model._step(raw)["u"].views[0])
