"""What each paper claims, against values worked by hand or in NumPy from its formulas."""

import numpy as np
import pytest
from helpers import SMALL, batch, built, stripes, update, values
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, softmax

from algorithms.entropy_minimization import EntropyMinimization
from algorithms.fixmatch import FixMatch
from algorithms.pi_model import PiModel
from algorithms.pseudo_label import PseudoLabel
from algorithms.remixmatch import ReMixMatch
from algorithms.supervised import Supervised
from algorithms.temporal_ensembling import TemporalEnsembling
from algorithms.uda import UDA
from algorithms.vat import VAT
from libml import UserError, tf
from libml.backend.draws import Draws
from libml.losses import sharpen
from libml.mixing import interleave

IMAGES = stripes()["x_train"]
X = {"labels": [0, 1, 2, 0]}


def logits_of(model, images, ema=False, training=True):
    draws = Draws(0, 0) if training else None
    return model.classifier(tf.cast(images, tf.float32), ema=ema, draws=draws).logits.numpy()


def xe(targets, logits):
    return -(targets * log_softmax(logits, axis=1)).sum(axis=1)


def terms_for(model, x_logits, u_logits, u):
    """The method's terms when the network gives these probabilities."""

    def forward(images, update_stats):
        return tf.math.log(tf.constant(x_logits if update_stats else u_logits, tf.float32))

    model.forward = forward
    return model.loss(batch(IMAGES[:1], labels=[0]), u)


def test_pseudo_label_masks_each_example_unless_told_to_follow_the_original():
    probabilities = [[0.8, 0.2], [0.4, 0.6]]
    losses = -np.log([0.8, 0.6])
    for per_example, expected in (True, losses * [1, 0]), (False, losses / 2):
        model = built(PseudoLabel, classes=2, threshold=0.7, mask_per_example=per_example, **SMALL)
        terms = terms_for(model, [[0.5, 0.5]], probabilities, batch(IMAGES[:2]))
        assert_allclose(terms["pl"].values, expected, rtol=1e-6)


@pytest.mark.parametrize(("per_example", "share"), [(True, 1), (False, 0.5)])
def test_pseudo_labels_from_the_previous_epoch(per_example, share):
    settings = {"threshold": 0, "previous_epoch": True, "mask_per_example": per_example}
    model = built(PseudoLabel, classes=2, **settings, **SMALL)

    def step(index, probabilities):
        u = batch(IMAGES[:2], index=index)
        return terms_for(model, [[0.5, 0.5]], probabilities, u)["pl"].values

    assert_array_equal(step([0, 1], [[0.8, 0.2], [0.4, 0.6]]), [0, 0])
    # Example 1 is trained toward the class that it had, and example 2 has had none.
    assert_allclose(step([1, 2], [[0.9, 0.1], [0.3, 0.7]]), [-share * np.log(0.1), 0], rtol=1e-6)
    assert_allclose(step([1, 2], [[0.2, 0.8], [0.6, 0.4]]), -np.log([0.2, 0.4]), rtol=1e-6)


def test_temporal_ensembling_against_hand_worked_values():
    model = built(TemporalEnsembling, classes=2, examples=3, **SMALL)

    def step(index, probabilities):
        u = batch(IMAGES[: len(index)], index=index)
        return terms_for(model, [[0.5, 0.5]], probabilities, u)["te"].values

    # First sight: no target, and Z = 0.4 z.
    assert_array_equal(step([0, 2], [[0.9, 0.1], [0.2, 0.8]]), [0, 0])
    assert_allclose(model.ensemble, [[0.36, 0.04], [0, 0], [0.08, 0.32]], rtol=1e-6)
    model.seen.assign(4)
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


def test_temporal_ensembling_of_a_joint_batch_waits_an_epoch_and_stores_only_the_pool():
    model = built(TemporalEnsembling, joint_batch=True, **SMALL)
    x = batch(IMAGES[:4], **X)
    assert update(model, x, batch(IMAGES[4:8], index=[0, 1, 6, 7]))["losses/te"] == 0
    assert_allclose(model.ensemble.numpy().sum(axis=1), [0.4, 0.4, 0, 0, 0, 0, 0.4, 0.4], rtol=1e-6)
    # Labelled examples 0 and 1 have targets by now, but the epoch is not over.
    assert update(model, x, batch(IMAGES[8:12], index=[2, 3, 4, 5]))["losses/te"] == 0
    u = batch(IMAGES[12:16], index=[4, 5, 6, 7])
    predicted = softmax(logits_of(model, np.concatenate([*x.views, *u.views])), axis=1)
    expected = np.mean((predicted - model.ensemble.numpy() / 0.4) ** 2)
    assert update(model, x, u)["losses/te"] == pytest.approx(expected, rel=1e-4)


def test_temporal_ensembling_can_average_the_weak_view_and_train_the_strong():
    with pytest.raises(UserError, match="three tokens"):
        built(TemporalEnsembling, weak_targets=True, **SMALL)
    model = built(TemporalEnsembling, examples=4, weak_targets=True, augment="d.d.ra", **SMALL)
    x, u = batch(IMAGES[:4], **X), batch(IMAGES[4:8], IMAGES[8:12])
    target = softmax(logits_of(model, u.weak), axis=1)
    update(model, x, u)
    assert_allclose(model.ensemble, 0.4 * target, rtol=1e-5)
    expected = np.mean((softmax(logits_of(model, u.strong), axis=1) - target) ** 2)
    assert update(model, x, u)["losses/te"] == pytest.approx(expected, rel=1e-4)


def test_laine2017_has_the_papers_gradient_up_to_the_factor_m_over_n():
    """The paper sums cross-entropy over the labelled rows, divides by all, and has w_max * M/N."""
    settings = {"preset": "laine2017", "filters": 2, "dropout": 0, "input_noise": 0, "zca": False}
    model = built(PiModel, shape=(12, 12, 3), **settings, batch=4, uratio=2)
    images = stripes(shape=(12, 12, 3))["x_train"]
    x, u = batch(images[:4], images[4:8], **X), batch(images[8:16], images[16:24])
    model.seen.assign(model.sizes.run // 2)
    with tf.GradientTape() as tape:
        first, second = (
            tf.nn.softmax(model.classifier(tf.concat(v, 0), ema=False, draws=Draws(0, 0)).logits)
            for v in zip(x.views, u.views, strict=True)
        )
        labeled = -tf.reduce_sum(tf.math.log(tf.gather(first[:4], x.labels, batch_dims=1))) / 12
        paper = labeled + 100 * (4 / 12) * tf.reduce_mean((first - second) ** 2)
    expected = tape.gradient(paper, model.classifier.weights)
    update(model, x, u)
    for name, velocity in model._step.solver.velocity.items():  # A tenth of the gradient.
        assert_allclose(10 * velocity * (4 / 12), expected[name], 1e-3, 1e-5, err_msg=name)


def test_supervised_mixup_blends_each_row_with_its_mirror():
    model, x = built(Supervised, mixup=True, **SMALL), batch(IMAGES[:4], labels=[0, 1, 2, 2])
    own = np.array([0.9, 0.7, 0.6, 1.0])
    images, targets = x.views[0].numpy(), np.eye(3)[x.labels]
    images = (own * images.T + (1 - own) * images[::-1].T).T
    targets = (own * targets.T + (1 - own) * targets[::-1].T).T
    expected = xe(targets, logits_of(model, images)).mean()
    scalars = update(model, x, batch(), x=[0.1, 0.7, 0.4, 1.0])
    assert scalars["losses/xe"] == pytest.approx(expected, rel=1e-5)


def test_entropy_minimization_is_vat_without_its_adversary():
    same = SMALL | {"optimizer": "sgd", "lr": 0.1, "lr_schedule": "cosine", "decoupled_wd": False}
    models = built(EntropyMinimization, **same, wd=0), built(VAT, **same, wd=0, vat=0)
    for model in models:
        update(model, batch(IMAGES[:4], **X), batch(IMAGES[4:8]))
    for name, weight in models[0].classifier.weights.items():
        assert_allclose(weight, models[1].classifier.weights[name], atol=1e-6)


def test_vat_finds_a_worse_change_than_chance_despite_dropout_and_minimises_the_papers_kl():
    model = built(VAT, **SMALL, dropout=0.5, vat_eps=1, warmup_pos=0)
    model._step.passes.draws, u = Draws(0, 0), batch(IMAGES[4:12])
    clean = model._logits(u.views[0])

    def kl(change):
        changed = model._logits(u.views[0] + change)
        return np.mean(xe(softmax(clean, 1), changed) - xe(softmax(clean, 1), clean))

    found, chance = model._adversary(u.views[0], clean), np.random.default_rng(0).normal(size=192)
    assert_allclose(np.linalg.norm(found.numpy().reshape(8, -1), axis=1), 1, rtol=1e-4)
    assert kl(found) > 10 * kl((chance / np.linalg.norm(chance)).reshape(8, 8, 3))
    expected = kl(found)
    scalars = update(model, batch(IMAGES[:4], **X), u)
    assert scalars["losses/vat"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("tsa", "risen"),
    [("no", 1), ("linear", 0.4), ("exp", np.exp(-3)), ("log", 1 - np.exp(-2))],
)
def test_tsa_schedules_count_at_most_16384_kimg(tsa, risen):
    for train_kimg, span in (10, 10 * 256), (65536, 16384 * 256):
        model = built(UDA, tsa=tsa, train_kimg=train_kimg, **SMALL)
        model.seen.assign(round(0.4 * span))
        assert float(model._bar()) == pytest.approx(1 / 3 + 2 / 3 * risen, rel=1e-5)


@pytest.mark.parametrize("ema_teacher", ["no", "inference", "training"])
@pytest.mark.parametrize("hard_label", [True, False])
def test_fixmatch_ablations(hard_label, ema_teacher):
    settings = {"hard_label": hard_label, "ema_teacher": ema_teacher, "T": 0.5}
    model = built(FixMatch, **settings, **SMALL)
    model.classifier.ema["dense/kernel"].assign(-3 * model.classifier.weights["dense/kernel"])
    x, u = batch(IMAGES[:4], **X), batch(IMAGES[4:12], IMAGES[12:20])
    _, weak, strong = np.split(logits_of(model, np.concatenate([*x.views, *u.views])), [4, 12])
    if ema_teacher != "no":
        weak = logits_of(model, u.views[0], ema=True, training=ema_teacher == "training")
    confidence = softmax(weak / 0.5 if hard_label else weak, axis=1).max(axis=1)
    model.confidence = np.median(confidence)
    target = np.eye(3)[weak.argmax(axis=1)] if hard_label else softmax(weak / 0.5, axis=1)
    expected = np.mean((confidence >= model.confidence) * xe(target, strong))
    assert update(model, x, u)["losses/xeu"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("ema_teacher", ["no", "training"])
def test_guessing_apart_keeps_the_weak_view_out_of_the_training_pass(ema_teacher):
    model = built(FixMatch, guess_apart=True, ema_teacher=ema_teacher, confidence=0, **SMALL)
    model.classifier.ema["dense/kernel"].assign(-3 * model.classifier.weights["dense/kernel"])
    x, u = batch(IMAGES[:4], **X), batch(IMAGES[4:12], IMAGES[12:20])
    weak = logits_of(model, u.views[0], ema=ema_teacher != "no")
    strong = logits_of(model, np.concatenate([x.views[0], u.views[1]]))[4:]
    expected = np.mean(xe(np.eye(3)[weak.argmax(axis=1)], strong))
    assert update(model, x, u)["losses/xeu"] == pytest.approx(expected, rel=1e-4)


def test_sharpening_survives_a_low_temperature_and_many_classes():
    sharp = sharpen(tf.constant([[0.002] + [0.001] * 998]), 0.01)
    assert float(sharp[0, 0]) == pytest.approx(1)


def test_interleaving_uneven_batches_swaps_slices_and_undoes_itself():
    batches = [tf.range(4), tf.range(10, 18), tf.range(20, 28)]
    swapped = interleave(batches)
    assert [list(part.numpy()[:5]) for part in swapped] == [
        [0, 11, 22, 23],
        [10, 1, 12, 13, 14],
        [20, 21, 2, 3, 24],
    ]
    assert_array_equal(tf.concat(interleave(swapped), 0), tf.concat(batches, 0))


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"K": 2, "redux": "swap", "p_unlabeled": "2, 1,1"},
        {"K": 2, "redux": "mean", "use_xe": False},
        {"use_dm": False},
    ],
    ids=str,
)
def test_remixmatch_against_numpy(given):
    model = built(ReMixMatch, **SMALL, warmup_kimg=1, ema_p=0.5, lr=0.3, **given)
    model.seen.assign(512)
    generator, count = np.random.default_rng(0), model.K + 2
    p_data = np.array([0.5, 0.25, 0.25]) if model.p_unlabeled else np.full(3, 1 / 3)
    model.recent.assign(recent := list(generator.dirichlet([9, 3, 1], 128)))
    for step in range(2):
        x, u = batch(IMAGES[:4], **X), batch(*generator.choice(IMAGES, (count - 1, 4)))
        unmixed = [logits_of(model, view) for view in u.views]
        p = softmax(unmixed, axis=2)
        raw = {"1st": p[:1], "mean": p.mean(axis=0)[None], "swap": np.roll(p, -1, 0)}[model.redux]
        q = np.broadcast_to(raw, p.shape)
        if model.use_dm:
            q = q * (p_data + 1e-6) / (np.mean(recent, axis=0) + 1e-6)
            recent = [*recent[1:], raw.mean(axis=(0, 1))]
            p_data = p_data if model.p_unlabeled else (p_data + np.array([0.5, 0.25, 0.25])) / 2
        q = q**2 / (q**2).sum(axis=2, keepdims=True)

        shares, partners = generator.random(4 * count), generator.permutation(4 * count)
        own = np.maximum(shares, 1 - shares)
        images, targets = (
            (own * rows.T + (1 - own) * rows[partners].T).T
            for rows in (np.concatenate([*x.views, *u.views]), np.vstack([np.eye(3)[x.labels], *q]))
        )
        swaps = {3: [(1, 5), (2, 10), (3, 11)], 4: [(1, 5), (2, 10), (3, 15)]}[count]
        order = np.arange(4 * count)
        for a, b in swaps:
            order[[a, b]] = b, a
        passes = np.split(images[order].astype(np.float32), count)
        logits = np.vstack([logits_of(model, rows) for rows in passes])[order]
        match = (softmax(logits, axis=1) - targets)[4:] ** 2

        turned = [np.rot90(u.views[1][row], k) for row, k in enumerate([0, 2, 1, 3])]
        embedding = model.classifier(tf.constant(turned), ema=False, draws=Draws(0, 0)).embedding
        head, bias = model.rotation.get_weights()
        kernels = [w for name, w in values(model.classifier.weights).items() if "kernel" in name]
        expected = {
            "xe": xe(targets, logits)[:4].mean(),
            "xeu" if model.use_xe else "l2u": (
                xe(targets, logits)[4:] if model.use_xe else match
            ).mean(),
            "kl": xe(q[0], unmixed[1]).mean(),
            "rot": xe(np.eye(4), embedding.numpy() @ head + bias).mean(),
            "wd": sum((kernel**2).sum() for kernel in [*kernels, head]) / 2,
        }
        ramp = (512 + 4 * step) / 1024
        expected["total"] = np.dot(
            [1, 1.5 * ramp, 0.5 * ramp, 0.5, 0.0005], list(expected.values())
        )
        last = model.classifier(tf.constant(passes[-1]), ema=False, draws=Draws(0, 0)).statistics
        before, decay = values(model.classifier.statistics), (128 + step) / (137 + step)

        scalars = update(model, x, u, shares=shares, partners=partners)
        assert {k: scalars[f"losses/{k}"] for k in expected} == pytest.approx(expected, rel=1e-4)
        assert_allclose(model.recent, recent, rtol=1e-4)
        assert_allclose(model.p_data, p_data, rtol=1e-5)
        assert np.abs(model.rotation.get_weights()[1] - bias).max() > 1e-4
        for name, moved in model.classifier.statistics.items():
            assert_allclose(moved, decay * before[name] + (1 - decay) * last[name], 1e-4, 1e-6)


@pytest.mark.parametrize("w_kl", [0, 0.5])
def test_remixmatch_can_blend_only_the_strong_view_with_a_teachers_guess(w_kl):
    given = {"blend_weak": False, "ema_teacher": "training", "use_dm": False, "w_kl": w_kl}
    model, generator = built(ReMixMatch, **SMALL, **given), np.random.default_rng(0)
    model.classifier.ema["dense/bias"].assign([1, 0, -1])
    x, u = batch(IMAGES[:4], **X), batch(IMAGES[4:8], IMAGES[8:12])
    q = softmax(2 * logits_of(model, u.weak, ema=True), axis=1)
    own, partners = generator.uniform(0.5, 1, 8), generator.permutation(8)
    images, targets = (
        (own * rows.T + (1 - own) * rows[partners].T).T
        for rows in (np.concatenate([x.weak, u.strong]), np.vstack([np.eye(3)[x.labels], q]))
    )
    losses = xe(targets, logits_of(model, images))
    expected = {"xe": losses[:4].mean(), "xeu": losses[4:].mean()}
    expected |= {"kl": xe(q, logits_of(model, u.strong)).mean()} if w_kl else {}
    scalars = update(model, x, u, shares=own, partners=partners)
    assert {k: scalars[f"losses/{k}"] for k in expected} == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"p_unlabeled": "1;2;3"}, "not numbers between commas"),
        ({"p_unlabeled": "1,2"}, "2 class weights, for 3 classes"),
        ({"p_unlabeled": "1,nan,1"}, "must be finite"),
        ({"p_unlabeled": "1,-1,1"}, "0 or more"),
        ({"p_unlabeled": "0,0,0"}, "not all 0"),
        ({"shape": (8, 10, 1)}, "--w_rot=0"),
    ],
)
def test_remixmatch_refuses(given, message):
    with pytest.raises(UserError, match=message):
        built(ReMixMatch, **SMALL, **given)
