"""The papers' presets against the papers' formulas, and the settings that they are built from."""

import json

import numpy as np
import pytest
import scipy.stats
from helpers import (
    SMALL,
    batch,
    built,
    load,
    part,
    pictures,
    prepared,
    raw_step,
    stripes,
    update,
    values,
)
from numpy.testing import assert_allclose, assert_array_equal

from algorithms.autoencoder import Autoencoder
from algorithms.fixmatch import FixMatch
from algorithms.mean_teacher import MeanTeacher
from algorithms.pi_model import PiModel
from algorithms.pseudo_label import PseudoLabel
from algorithms.supervised import Supervised
from algorithms.temporal_ensembling import TemporalEnsembling
from libml import UserError, tf
from libml.backend.draws import Draws
from libml.data.forms import to_unit_range
from libml.networks.inputs import Inputs, InputSettings
from libml.store.checkpoints import Checkpoint, saved_in
from libml.training.step.length import LengthSettings
from libml.training.step.optimizers import Optimizer, OptimizerSettings
from libml.training.step.ramps import RampSettings

IMAGES = stripes()["x_train"]


def schedule(model, share):
    """The unlabelled weight, the rate and the momentum when that share of the run is done."""
    progress = tf.constant(share, tf.float32)
    ramp, optimizer = part(RampSettings, model), part(OptimizerSettings, model)
    weight = model.consistency_weight * ramp.ramp_at(progress, ramp.ramp_end(1))
    rate, momentum = optimizer.rate_at(progress), optimizer.momentum_at(progress)
    return [float(value) for value in (weight, rate, momentum)]


def length(model, pool):
    return part(LengthSettings, model).length(pool)


def ramp_end(model, images):
    return part(RampSettings, model).ramp_end(images)


@pytest.mark.parametrize(("pretrain", "t1", "t2"), [(False, 100, 600), (True, 200, 800)])
def test_lee2013_schedules(pretrain, t1, t2):
    model = PseudoLabel(preset="lee2013", pretrain=pretrain)
    assert part(LengthSettings, model).steps(length(model, 60_000)) == 1000 * 60_000 // 256
    assert length(model, 60_000) == length(Supervised(preset="lee2013"), 60_000)
    for epoch in 0, 100, 150, 250, 500, 700, 999:
        alpha = 3 * np.clip((epoch - t1) / (t2 - t1), 0, 1)
        expected = alpha, 0.3 * 0.998**epoch, 0.5 + 0.49 * min(epoch / 500, 1)
        assert_allclose(schedule(model, epoch / 1000), expected, rtol=1e-3, atol=1e-6)


def test_lee2013_guesses_without_dropout_and_trains_with_it():
    """Guesses from the pass that is trained would only sharpen its noise."""
    model = built(PseudoLabel, preset="lee2013", hidden=64, batch=2, uratio=4)
    x, u = batch(IMAGES[:2], labels=[0, 1]), batch(IMAGES[2:10])
    update(model, x, u)
    raw = model.classifier(u.views[0], ema=False)
    assert_allclose(model.loss(x, u)["guesses"].probabilities, tf.nn.softmax(raw.logits), atol=1e-6)
    assert not np.allclose(model.embed(u.views[0]), raw.embedding, atol=0.01)  # Pixels drop out.


def test_dropout_that_is_not_rescaled_keeps_units_as_they_are_and_halves_them_at_inference():
    settings = {"preset": "lee2013", "hidden": 64, "input_dropout": 0, "rescale_dropout": False}
    model = built(Supervised, batch=2, **settings)
    images, weights = batch(IMAGES[:8]).views[0], values(model.classifier.weights)
    pixels = (np.reshape(images, (8, -1)) + 1) / 2
    hidden = np.maximum(pixels @ weights["hidden/kernel"] + weights["hidden/bias"], 0)
    logits = model.classifier(images, ema=False).logits
    assert_allclose(logits, hidden / 2 @ weights["dense/kernel"], atol=1e-5)
    head = model.classifier.weights["dense/kernel"]
    with tf.GradientTape() as tape:
        logit = model.forward(images, update_stats=False)[0, 0]
    kept = tape.gradient(logit, head).numpy()[:, 0]
    assert_allclose(kept[kept != 0], hidden[0][kept != 0], atol=1e-5)
    assert 0.2 < (kept != 0).sum() / (hidden[0] != 0).sum() < 0.8


@pytest.mark.parametrize(("method", "w_max"), [(PiModel, 100), (TemporalEnsembling, 30)])
def test_laine2017_schedules(method, w_max):
    model = method(preset="laine2017")
    assert length(model, 50_000) * model.uratio == 300 * 50_000
    for epoch in 0, 0.9, 2, 40, 80, 200, 260, 299:
        up = np.exp(-5 * max(1 - epoch / 80, 0) ** 2)
        down = np.exp(-12.5 * (max(epoch - 250, 0) / 50) ** 2)
        expected = w_max * up * (epoch >= 1), 0.003 * up * down, 0.5 + 0.4 * down
        assert_allclose(schedule(model, epoch / 300), expected, rtol=1e-4)


def test_tarvainen2017_schedules():
    model = MeanTeacher(preset="tarvainen2017")
    assert part(LengthSettings, model).steps(length(model, 73_257)) == pytest.approx(
        180_000, rel=0.002
    )
    for step in 0, 20_000, 40_000, 155_000, 170_000:
        up = np.exp(-5 * max(1 - step / 40_000, 0) ** 2)
        down = np.exp(-12.5 * (max(step - 155_000, 0) / 25_000) ** 2)
        expected = 100 * up, 0.003 * up * down, 0.5 + 0.4 * down
        assert_allclose(schedule(model, step / 180_000), expected, rtol=1e-4)


@pytest.mark.parametrize(("share", "decay"), [(0.22, 0.99), (0.23, 0.999)])
def test_tarvainen2017_slows_both_averages_after_the_ramp_up(share, decay):
    model = built(MeanTeacher, shape=(12, 12, 1), preset="tarvainen2017", filters=2, uratio=3)
    model.seen.assign(int(share * model.sizes.run))
    images = pictures(9, (12, 12, 1))
    update(model, batch(images[1:2], images[2:3], labels=[0]), batch(images[3:6], images[6:]))
    bias, solver = "dense/bias", model._step.solver
    assert_allclose(model.classifier.ema[bias], (1 - decay) * model.classifier.weights[bias], 1e-3)
    assert_allclose(solver.square[bias], (1 - decay) * (10 * solver.velocity[bias]) ** 2, 1e-3)


def test_dampened_momentum_and_a_linear_rate_against_numpy():
    given = {"nesterov": False, "dampening": True, "momentum_rampup": 0.5, "lr_schedule": "linear"}
    weight, expected, velocity = tf.Variable(1.0), 1, 0
    optimizer = Optimizer(OptimizerSettings(lr=0.5, lr_end=0.1, **given), {"w": weight})
    for progress, momentum in (0, 0.5), (0.25, 0.7), (0.75, 0.9):
        optimizer.apply({"w": 2 * weight}, tf.constant(progress, tf.float32))
        velocity = momentum * velocity + (1 - momentum) * 2 * expected
        expected -= (0.5 - 0.4 * progress) * velocity
        assert float(weight) == pytest.approx(expected, rel=1e-5)


def test_either_unit_of_length_or_of_the_ramp_replaces_the_other():
    assert length(PiModel(preset="laine2017", train_kimg=3), 1000) == 3072
    assert length(PiModel(epochs=2.5, uratio=5), 1000) == 500
    assert ramp_end(PiModel(warmup_kimg=1), 4096) == 0.25
    assert ramp_end(PseudoLabel(preset="lee2013", pretrain=True, warmup_kimg=1), 2048) == 0.5


def test_a_ramp_that_cannot_be_followed_is_named(capsys):
    with pytest.raises(UserError, match="before --warmup_start"):
        ramp_end(FixMatch(warmup_start=0.5, warmup_pos=0.2), 1024)
    assert schedule(PiModel(preset="laine2017", warmup_pos=0), 0)[0] == 100
    assert "no effect with --warmup_pos=0" in capsys.readouterr().out
    ramp_end(FixMatch(warmup_kimg=2), 1024)
    assert "ends before its unlabelled loss has risen" in capsys.readouterr().out


@pytest.mark.parametrize("alpha", [0.05, 0.5, 0.75, 4])
def test_beta_and_normal_draws(alpha):
    shares = Draws(0, 0).beta("any", [20_000], alpha).numpy()
    points = np.linspace(0.01, 0.99, 50)
    cdf = (shares[:, None] <= points).mean(axis=0)
    assert_allclose(cdf, scipy.stats.beta(alpha, alpha).cdf(points), atol=0.012)
    assert scipy.stats.kstest(Draws(0, 0).normal(str(alpha), [20_000]), "norm").statistic < 0.012


def test_inputs_are_standardised_and_whitened_as_in_numpy():
    pixels = pictures(300, (4, 3, 3))
    inputs = Inputs(
        InputSettings(standardize=True, whiten=True, zca=True, zca_epsilon=0.1), (4, 3, 3)
    )
    inputs.fit(lambda _: map(to_unit_range, np.array_split(pixels[1:], 3)))
    rows = scipy.stats.zscore(pixels[1:].reshape(299, -1), axis=1)
    rows = scipy.stats.zscore(rows.reshape(-1, 3)).reshape(299, -1)
    rows -= rows.mean(axis=0)
    matrix = scipy.linalg.fractional_matrix_power(rows.T @ rows / 299 + 0.1 * np.eye(36), -0.5)
    assert_allclose(
        inputs(to_unit_range(pixels[1:])).numpy().reshape(299, -1), rows @ matrix, atol=1e-4
    )
    assert np.isfinite(inputs(to_unit_range(pixels[:1]))).all()  # The flat image.


def test_whiten_has_the_statistics_of_the_training_images(stripes_npz):
    model, _ = prepared(Supervised, dataset=stripes_npz, whiten=True, shift=0, **SMALL)
    pixels, inputs = stripes()["x_train"].reshape(-1, 3) / 127.5 - 1, model.classifier.inputs
    assert_allclose([inputs.mean, inputs.std], [pixels.mean(0), pixels.std(0)], atol=1e-3)


def test_zca_does_not_blow_up_the_shifted_views_of_centred_images():
    model, feed = prepared(Supervised, dataset="digits", zca=True, **SMALL | {"batch": 500})
    raw = raw_step(feed, 0)
    (view,), _ = model._step.augmenter(raw, Draws(0, 0))
    assert 0.5 < np.std(model.classifier.inputs(view)) < 1.1


def test_input_noise_is_for_training_only():
    inputs, images = Inputs(InputSettings(input_noise=0.15), (9, 9, 1)), tf.zeros([99, 9, 9, 1])
    assert np.std(inputs(images, Draws(0, 0))) == pytest.approx(0.15, rel=0.03)
    assert_array_equal(inputs(images), 0)


def test_zca_of_large_images_is_refused():
    with pytest.raises(UserError, match="--nozca"):
        Inputs(InputSettings(zca=True), (96, 96, 3))


def test_convlarge_starts_at_unit_variance_and_ignores_the_length_of_its_kernels():
    model = built(Supervised, shape=(12, 12, 3), arch="convlarge", filters=4)
    classifier, pixels = model.classifier, pictures(100, (12, 12, 3))
    images = to_unit_range(pixels)
    classifier.calibrate(lambda _: [images])
    logits, _, statistics, *_ = classifier(images, ema=True, draws=Draws(0, 0))
    assert_allclose([np.mean(logits, 0), np.std(logits, 0)], [[0] * 3, [1] * 3], atol=1e-4)
    assert len(statistics) == 10
    for name, weight in classifier.weights.items():
        weight.assign(weight * (3 if name.endswith("kernel") else 1))
    assert_allclose(classifier(images[:7], ema=False).logits, logits[:7], atol=1e-3)
    # Only the mean is taken out, so the outputs still scale with the input.
    halved = classifier(images / 2, ema=False, draws=Draws(0, 0)).logits
    assert_allclose(halved, logits / 2, atol=1e-3)


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize(
    ("method", "preset"),
    [
        (PiModel, "laine2017"),
        (TemporalEnsembling, "laine2017"),
        (MeanTeacher, "tarvainen2017"),
        (PseudoLabel, "tarvainen2017"),
    ],
)
def test_a_shortened_recipe_learns_with_all_labels(method, preset, tmp_path):
    settings = {"dataset": "digits", "train_dir": tmp_path, "filters": 16}
    model = method(preset=preset, **settings, batch=32, uratio=1, epochs=32)
    assert model.train()["last01"] > 80
    (*_, last) = json.loads(next(tmp_path.glob("*/stats/reports.json")).read_text())
    assert last["images"] == 32 * 1297
    assert model.consistency_weight in last.values()
    assert last["monitors/lr"] < 1e-5


def test_the_auto_encoder_against_numpy():
    model = built(Autoencoder, hidden=5, batch=4, corruption=0.3)
    model.decoder_bias.assign(np.linspace(-1, 1, 192).reshape(8, 8, 3))
    kernel, draws = model.classifier.weights["hidden/kernel"].numpy(), Draws(0, 0)
    clean = IMAGES[4:10].reshape(6, -1) / 255
    hidden = np.maximum(clean * (draws.uniform("pixels", [6, 192]).numpy() >= 0.3) @ kernel, 0)
    hidden *= 2 * (draws.uniform("hidden", [6, 5]).numpy() >= 0.5)
    decoded = scipy.special.expit(hidden @ kernel.T + np.linspace(-1, 1, 192))
    expected = -(clean * np.log(decoded) + (1 - clean) * np.log(1 - decoded)).sum(axis=1).mean()
    scalars = update(model, batch(IMAGES[:4], labels=[0, 1, 2, 0]), batch(IMAGES[4:10]))
    assert scalars["losses/reconstruction"] == pytest.approx(expected, rel=1e-4)

    other = built(Autoencoder, hidden=5, batch=4, corruption=0.3)
    other.decoder_bias.assign(np.linspace(-1, 1, 192).reshape(8, 8, 3))
    update(other, batch(IMAGES[:4], labels=[1, 1, 1, 1]), batch(IMAGES[4:10]))
    assert_array_equal(*(m.classifier.weights["hidden/kernel"] for m in (model, other)))


def test_pretraining_is_a_resumable_run_whose_weights_start_the_next(stripes_npz, tmp_path, capsys):
    settings = {"dataset": f"{stripes_npz}.1@12-0", "train_dir": tmp_path, "preset": "lee2013"}
    settings |= {"hidden": 32, "train_kimg": 2, "pretrain": True, "lr": 0.3}
    assert PseudoLabel(**settings).train()["last01"] == 100
    first, second = (
        [Checkpoint.read(path) for path in saved_in(run / "tf")]
        for run in sorted(tmp_path.iterdir())
    )
    name, fresh = "classifier/weights/hidden/kernel", first[0].arrays
    assert np.abs(first[-1].arrays[name] - fresh[name]).max() > 0.01
    assert_array_equal(second[0].arrays[name], first[-1].arrays[name.replace("weights", "ema")])
    head = name.replace("hidden", "dense")
    untrained, _ = prepared(PseudoLabel, **settings | {"pretrain": False})
    assert_array_equal(second[0].arrays[head], values(untrained.state())[head])

    first[-1].path.unlink()
    capsys.readouterr()
    other, _ = prepared(PseudoLabel, **settings, previous_epoch=True)
    assert "Resumed   0.0 of 1 kimg" in capsys.readouterr().out
    assert_array_equal(values(other.state())[name], second[0].arrays[name])


def test_corrupted_labels_are_redrawn_uniformly_among_the_labelled_images_only(tmp_path):
    np.savez(tmp_path / "many.npz", **stripes(train=3000))
    name = f"{tmp_path}/many.npz.1@1500-600"
    clean, noisy = load(name), load(name, corrupt_labels=0.6)
    wrong = np.flatnonzero(noisy.source.train_labels != clean.source.train_labels)
    assert len(wrong) == pytest.approx(1500 * 0.6 * 2 / 3, rel=0.06)
    assert np.isin(wrong, clean.labeled).all()
    assert f"{len(wrong)} labels are made wrong" in noisy.describe(True)
    assert_array_equal(noisy.labeled, clean.labeled)
    assert_array_equal(noisy.source.test_labels, clean.source.test_labels)
    for seed, same in (0, True), (1, False):
        _, feed = prepared(Supervised, dataset=name, corrupt_labels=0.6, seed=seed, **SMALL)
        block = feed.block(0, 100)
        assert (
            np.array_equal(
                *(v[:100] for v in (block["labels"], noisy.source.train_labels[block["x_index"]]))
            )
            == same
        )
