"""Runs on a frozen backbone's cached features."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import built, evaluated, made_up, stripes, values
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import save_file
from sklearn.linear_model import LogisticRegression

from algorithms.fixmatch import FixMatch
from algorithms.label_spreading import LabelSpreading
from algorithms.supervised import Supervised
from benchmarks import contenders
from libml import Predictor, UserError, tf
from libml.backend import hardware
from libml.cli import main
from libml.config.methods import method_names
from libml.embeddings import cache
from libml.networks import backbone
from libml.store.checkpoints import Checkpoint
from libml.training.method import load_method
from libml.training.run import trainer_of

DATA = stripes(shape=(14, 14, 3))


@pytest.fixture
def frozen(small):
    np.savez("set.npz", **DATA)
    place = {"dataset": "set.npz.1@12-0", "cache_dir": "cache"}
    return small | place | {"preset": "frozen", "image_size": 14}


@pytest.fixture
def passed(monkeypatch):
    """A 1 for each image that has gone through the backbone."""
    ones, embedded = [], backbone.Backbone.embedded

    def counting(self, images):
        return embedded(self, (ones.append(1) or image for image in images))

    monkeypatch.setattr(backbone.Backbone, "embedded", counting)
    return ones


def cached(settings, **changes):
    source = trainer_of(Supervised(**settings | changes)).load().source
    return np.concatenate([source.train_images, source.test_images])


def test_an_image_goes_through_the_backbone_once_whatever_its_label_place_or_split(frozen, passed):
    first = cached(frozen)
    assert sum(passed) == 120
    images = np.concatenate([DATA["x_test"][::-1], 255 - DATA["x_test"][[0, 0, 1]]])
    np.savez("other.npz", x=images, y=np.arange(33) % 2)
    assert_array_equal(cached(frozen, dataset="other.npz")[:30], first[:89:-1])
    assert_array_equal(cached(frozen, dataset="set.npz.2@6-9"), first)
    assert sum(passed) == 122
    save_file(made_up(1), "first/model.safetensors")
    assert not np.allclose(cached(frozen), first)


def test_an_interrupted_pass_resumes_and_a_damaged_file_is_made_again(frozen, passed, monkeypatch):
    def interrupted(rows, *_):
        yield from (next(rows) for _ in range(50))
        raise KeyboardInterrupt

    wanted = cached(frozen, cache_dir="elsewhere")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cache, "counted", interrupted)
        cached(frozen)
    (file,) = Path("cache/features").glob("*/*.npz")
    passed.clear()
    assert_allclose(cached(frozen), wanted, atol=1e-5)
    assert sum(passed) == 70
    damaged = bytearray(file.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    file.write_bytes(damaged)
    assert_allclose(cached(frozen), wanted, atol=1e-5)
    assert sum(passed) == 120


@pytest.mark.parametrize("method", [Supervised, LabelSpreading])
def test_a_run_of_no_steps_is_a_run_like_any_other(method, frozen, passed, capsys):
    scores = (model := method(**frozen)).train()
    right = model.predict(DATA["x_test"]) == DATA["y_test"]
    assert scores["last01"] == 100 * right.mean() > 90
    assert evaluated(model.folder)["test"] == round(scores["last01"], 2)
    (model.folder / "stats/reports.json").unlink()  # As if it were killed after its checkpoint.
    assert method(**frozen).train() == scores
    assert len(json.loads((model.folder / "stats/reports.json").read_text())) == 1
    capsys.readouterr()
    assert method(**frozen).train() == scores and "Finished" in capsys.readouterr().out
    main(["table", "experiments", "--format=json"])
    assert [row["runs"] for row in json.loads(capsys.readouterr().out)] == [1]
    main(["report", str(model.folder)])
    page = Path("report.html").read_text()
    assert f"{scores['last01']:.1f}% (95%" in page and "As stored" in page and "Weak" not in page
    assert sum(passed) == 120


def test_the_labels_alone_fit_the_class_token_as_well_as_a_logistic_regression(frozen):
    (model := Supervised(**frozen)).train()
    predictor, rows = Predictor(model.folder), trainer_of(model).images().labeled
    kernel = Checkpoint.find(str(model.folder)).arrays["classifier/ema/dense/kernel"]
    assert kernel[:128].any() and not kernel[128:].any()
    train, test = (
        predictor.embeddings(x)[:, :128] for x in (DATA["x_train"][rows], DATA["x_test"])
    )
    rival = LogisticRegression().fit(train, DATA["y_train"][rows]).score(test, DATA["y_test"])
    assert np.mean(predictor.probabilities(DATA["x_test"]).argmax(1) == DATA["y_test"]) >= rival


@pytest.mark.parametrize("name", sorted(set(method_names()) - {"autoencoder"}))
def test_every_method_has_a_finite_loss_on_features(name):
    model = built(load_method(name), (640,), preset="frozen", train_kimg=1, batch=2)
    step = model._step
    rows = dict(zip("xu", step.batch_sizes, strict=True))
    raw = {k: np.ones((n, 640), "f4") for k, n in rows.items()} | {"labels": np.int32([0, 1])}
    raw |= {f"{k}_index": np.zeros(n, "i4") for k, n in rows.items()}
    assert np.isfinite(step({k: tf.constant(v) for k, v in raw.items()})["losses/total"])


def test_steps_on_features_move_the_layer_that_predict_uses(frozen):
    (probe := Supervised(**frozen)).train()
    (model := FixMatch(**frozen, train_kimg=1, lr=0.01)).train()
    before, after = (Predictor(m.folder).probabilities(DATA["x_test"]) for m in (probe, model))
    assert after.max(axis=1).mean() > before.max(axis=1).mean()
    assert_array_equal(after.argmax(axis=1), DATA["y_test"])


def test_a_resnet_can_be_frozen_too(frozen):
    kinds = {"kernel": "weight", "gamma": "weight", "beta": "bias"}
    kinds |= {"moving_mean": "running_mean", "moving_variance": "running_var"}
    donor = built(Supervised, arch="resnet18").classifier
    stored = {
        f"{name.split('/')[0]}.{kinds[name.split('/')[1]]}": (
            30 * array.transpose(3, 2, 0, 1).copy() if name == "conv1/kernel" else array.T.copy()
        )
        for name, array in values(donor.weights | donor.statistics).items()
        if not name.startswith("dense")
    }
    save_file(stored, "first/model.safetensors")
    scores = (model := LabelSpreading(**frozen | {"arch": "resnet18"})).train()
    assert scores["last01"] == 100 * (model.predict(DATA["x_test"]) == DATA["y_test"]).mean() > 90
    assert not [name for name in Checkpoint.find(str(model.folder)).arrays if "conv" in name]


@pytest.mark.parametrize(
    ("method", "given", "words"),
    [
        ("supervised", {"arch": "resnet"}, "--frozen needs a pretrained network"),
        ("supervised", {"whiten": True}, "--nowhiten"),
        ("supervised", {"frozen": False}, "--train_kimg or --epochs must be above 0"),
        ("autoencoder", {}, "needs --arch=mlp"),
    ],
)
def test_what_cannot_work_is_refused_before_any_pass(method, given, words, frozen, passed):
    with pytest.raises(UserError, match=words):
        load_method(method)(**frozen | given).train()
    assert not passed


def test_an_estimate_can_hide_labels_that_are_not_in_the_pool(frozen, capsys):
    """A split may label images that the validation set takes out of the pool."""
    settings = frozen | {"dataset": "set.npz.1@12-30", "cross_validate": True}
    data = trainer_of(model := LabelSpreading(**settings)).images()
    assert np.setdiff1d(data.labeled, data.unlabeled).size
    model.train()
    assert "by cross-validation over 12" in " ".join(capsys.readouterr().out.split())


def test_a_long_estimate_shows_its_progress(frozen, capsys, monkeypatch):
    monkeypatch.setattr("libml.utils.console._LINE_PERIOD", 0)
    LabelSpreading(**frozen, cross_validate=True).train()
    said = capsys.readouterr().err
    assert "estimate: 3 of 5 folds" in said and "labels alone: 3 of 5 folds" in said


def test_a_run_keeps_the_features_that_it_was_fitted_on_whatever_the_processor(frozen, monkeypatch):
    (exact := LabelSpreading(**frozen)).train()
    wanted = Predictor(exact.folder).embeddings(DATA["x_test"])
    with monkeypatch.context() as patch:
        patch.setattr("libml.networks.settings.prefers_int8", lambda: True)
        scores = (rounded := LabelSpreading(**frozen, quantize=True)).train()
        fitted_on = cached(frozen | {"quantize": True})[90:]
        assert_array_equal(Predictor(exact.folder).embeddings(DATA["x_test"]), wanted)
        (asked := LabelSpreading(**frozen)).train()
    assert asked.folder == exact.folder != rounded.folder and scores["last01"] > 90
    assert 1e-3 < np.linalg.norm(fitted_on - wanted) / np.linalg.norm(wanted) < 0.1
    monkeypatch.setattr(backbone, "build_classifier", None)  # The 8-bit model is in the cache.
    found = Predictor(rounded.folder).embeddings(DATA["x_test"][:-8:-1])  # In other batches.
    assert_allclose(found, fitted_on[:-8:-1], atol=1e-5)
    assert evaluated(rounded.folder)["test"] == round(scores["last01"], 2)


@pytest.mark.parametrize(
    ("flags", "card", "wanted"),
    [("avx2 avx512f", 0, False), ("avx2 avx_vnni", 0, True), ("avx512_vnni", 1, False)],
)
def test_8_bits_are_preferred_with_their_instructions_and_no_gpu(
    flags, card, wanted, tmp_path, monkeypatch
):
    (tmp_path / "cpuinfo").write_text(f"flags : {flags}\n")
    monkeypatch.setattr(hardware, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(hardware.nvidia, "card_expected", lambda: card)
    assert hardware.prefers_int8.__wrapped__() == wanted


def test_the_benchmarks_model_is_the_commands(frozen):
    (model := LabelSpreading(**frozen)).train()
    data, images = (trainer := trainer_of(model)).load(), 255 - DATA["x_test"][:5] // 4
    predictor, images = Predictor(model.folder), np.concatenate([DATA["x_test"], images])
    pool = trainer.pools.of(model.classifier, data)
    labels, confidence = contenders.ours(pool, predictor.embeddings(images))
    assert_array_equal(labels, predictor.predict(images))
    assert_allclose(confidence, predictor.probabilities(images).max(axis=1) * (labels >= 0), 1e-4)


@pytest.mark.parametrize("method", [Supervised, LabelSpreading])
def test_with_turn_a_turned_image_gets_more_nearly_the_same_answer(method, frozen, passed):
    def change(**more):
        (model := method(**frozen, **more)).train()
        predictor, images = Predictor(model.folder), DATA["x_test"]
        upright, turned = map(predictor.probabilities, (images, np.rot90(images, 1, (1, 2))))
        return np.abs(upright - turned).mean()

    assert change(turn=True) < 0.8 * change()


def test_turned_copies_are_cached_and_the_baseline_turns_only_labelled_images(frozen, passed):
    cached(frozen, turn=True)
    assert sum(passed) == 120 + 3 * 12
    for _ in range(2):
        trainer_of(LabelSpreading(**frozen, turn=True)).load()
        assert sum(passed) == 120 + 3 * 90


@pytest.mark.parametrize("others", [{}, {"augment": "x.x"}, {"class_sizes": "equal"}])
def test_turn_acts_on_features_just_when_it_names_the_folder(frozen, others):
    trainer = trainer_of(LabelSpreading(**frozen, **others, turn=True))
    trainer.load()
    assert (
        bool(trainer.pools.normalizer)
        == ("turn" in trainer.configuration.identity())
        != bool(others)
    )


def test_the_model_of_equal_classes_ignores_turn_and_self_train(frozen, capsys):
    (plain := LabelSpreading(**frozen, class_sizes="equal")).train()
    (other := LabelSpreading(**frozen, class_sizes="equal", turn=True, self_train=2)).train()
    assert other.folder == plain.folder
    assert "".join(capsys.readouterr()).count("has no effect with") == 2
