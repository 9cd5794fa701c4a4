"""What each paper claims, and one contract that every script in algorithms/ joins by existing."""

import json

import numpy as np
import pytest
from helpers import batch, built, only_run, stripes, update, values
from numpy.testing import assert_allclose, assert_array_equal

from algorithms.fixmatch import FixMatch
from algorithms.pseudo_label import PseudoLabel
from algorithms.temporal_ensembling import TemporalEnsembling
from libml import tf
from libml.blocks import CompiledBlock
from libml.checkpoints import saved_in
from libml.cli import load_method, method_names
from libml.data.feed import Feed

SMALL = {"filters": 4, "repeat": 1, "scales": 1, "batch": 4}
IMAGES = stripes()["x_train"]
X = {"labels": [0, 1, 2, 0]}


def eager_to_learn(method):
    """Settings under which the unlabelled term is at work from the first steps."""
    wanted = {"warmup_pos": 0, "threshold": 0, "confidence": 0, "uratio": 1}
    return {name: value for name, value in wanted.items() if name in method.fields()}


@pytest.mark.parametrize("name", method_names())
def test_contract_trains_reports_and_resumes_to_the_same_state(name, tiny):
    method = load_method(name)
    settings = tiny | eager_to_learn(method) | {"dropout": 0.1}
    whole = method(**settings)
    summary = whole.train()
    folder = only_run(tiny["train_dir"])
    reports = (folder / "stats/reports.json").read_text()
    assert [report["images"] for report in json.loads(reports)] == [1024, 2048]
    assert json.loads((folder / "stats/accuracy.json").read_text()) == summary

    saved_in(folder / "tf")[-1].unlink()
    resumed = method(**settings)
    assert resumed.train() == summary
    assert (folder / "stats/reports.json").read_text() == reports
    np.testing.assert_equal(values(resumed.state()), values(whole.state()))


@pytest.mark.parametrize("name", [n for n in method_names() if load_method(n).views.unlabeled])
def test_contract_unlabelled_images_reach_the_gradient(name):
    method = load_method(name)

    def trained_on(images):
        model = built(method, **SMALL, **eager_to_learn(method))
        for step in range(2):
            views = [images[4 * (step + view) :][:4] for view in method.views.unlabeled]
            update(model, batch(IMAGES[:4], **X), batch(*views))
        return model.classifier.weights["dense/kernel"].numpy()

    assert np.abs(trained_on(IMAGES) - trained_on(IMAGES[40:])).max() > 1e-5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "extra"),
    [(name, {}) for name in method_names()]
    + [("pi_model", {"arch": "shake", "scales": 2, "dropout": 0.3})]
    + [("supervised", {"arch": "cnn13", "image_size": 12, "whiten": True})],
    ids=str,
)
def test_contract_xla_agrees_with_the_plain_graph(name, extra, tiny):
    method = load_method(name)
    outcomes = []
    for xla in False, True:
        # Steps of 48 from a pool of 84: the second sees examples again, and one of them twice.
        model = method(**tiny | eager_to_learn(method) | {"batch": 48} | extra)
        data = model._load()
        model._build(data)
        feed = Feed(data, 48, 48, model.seed)
        block = CompiledBlock(model._step, feed.block(0, 1), xla)
        block(feed.block(0, 1), 1)
        outcomes.append((block(feed.block(1, 2), 2), values(model.state())))
    assert "while" in block.function.experimental_get_compiler_ir(feed.block(0, 1), 1)("hlo")
    (plain_scalars, plain), (xla_scalars, compiled) = outcomes
    assert plain["seen"] == 3 * 48
    assert xla_scalars == pytest.approx(plain_scalars, rel=1e-3)
    for path in plain:
        assert_allclose(compiled[path], plain[path], rtol=1e-3, atol=1e-3, err_msg=path)


def terms_for(model, x_logits, u_logits, u):
    """The method's terms when the network gives these logits."""
    passes = iter([x_logits, u_logits])
    model.forward = lambda *_, **__: tf.math.log(tf.constant(next(passes), tf.float32))
    return model.loss(batch(IMAGES[:1], labels=[0]), u)


def test_pseudo_label_masks_each_example_unless_told_to_follow_the_original():
    probabilities = [[0.8, 0.2], [0.4, 0.6]]
    losses = -np.log([0.8, 0.6])
    for per_example, expected in (True, losses * [1, 0]), (False, losses / 2):
        model = built(PseudoLabel, classes=2, threshold=0.7, mask_per_example=per_example, **SMALL)
        terms = terms_for(model, [[0.5, 0.5]], probabilities, batch(IMAGES[:2]))
        assert_allclose(terms["pl"].values, expected, rtol=1e-6)


def test_temporal_ensembling_against_hand_worked_values():
    model = built(TemporalEnsembling, classes=2, examples=3, **SMALL)

    def step(index, probabilities):
        u = batch(IMAGES[: len(index)], index=index)
        return terms_for(model, [[0.5, 0.5]], probabilities, u)["te"].values

    # First sight: no target, and Z = 0.4 z.
    assert_array_equal(step([0, 2], [[0.9, 0.1], [0.2, 0.8]]), [0, 0])
    assert_allclose(model.ensemble, [[0.36, 0.04], [0, 0], [0.08, 0.32]], rtol=1e-6)
    # Example 0's target is Z / (1 - 0.6) = (0.9, 0.1), so its error is 0.4^2.
    assert_allclose(step([1, 0], [[0.3, 0.7], [0.5, 0.5]]), [0, 0.16], rtol=1e-5)
    assert_allclose(model.ensemble, [[0.416, 0.224], [0.12, 0.28], [0.08, 0.32]], rtol=1e-6)
    # Now it is Z / (1 - 0.6^2) = (0.65, 0.35). Seen twice in a step, it takes in the mean, 0.35.
    assert_allclose(step([0, 0], [[0.55, 0.45], [0.15, 0.85]]), [0.01, 0.25], rtol=1e-5)
    assert_allclose(model.ensemble[0], [0.3896, 0.3944], rtol=1e-6)


@pytest.mark.parametrize(("examples", "told"), [(500, False), (2000, True)])
def test_temporal_ensembling_says_when_a_run_is_too_short_for_it(examples, told, capsys):
    built(TemporalEnsembling, examples=examples, train_kimg=1, **SMALL)
    assert ("0.5 epochs" in capsys.readouterr().out) == told


def test_fixmatch_learns_nothing_from_images_below_the_threshold():
    def weights(**settings):
        model = built(FixMatch, **SMALL, **settings)
        update(model, batch(IMAGES[:4], **X), batch(IMAGES[4:8], IMAGES[8:12]))
        return model.classifier.weights["stem/kernel"].numpy()

    assert_array_equal(weights(confidence=0.99), weights(wu=0))
    assert np.abs(weights(confidence=0) - weights(wu=0)).max() > 1e-4


def test_the_step_draws_each_view_and_each_step_afresh_and_hides_unlabelled_labels(tiny):
    model = load_method("pi_model")(**tiny)
    data = model._load()
    model._build(data)
    raw = {name: array[0] for name, array in Feed(data, 64, 64, 0).block(0, 1).items()}
    model._update = lambda x, u, draws: u
    first, again = model._step(raw), model._step(raw)
    model.seen.assign_add(64)
    assert first.labels is None
    assert_array_equal(first.views, again.views)
    assert not np.array_equal(first.views[0], first.views[1])
    assert not np.array_equal(first.views[0], model._step(raw).views[0])
