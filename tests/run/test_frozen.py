"""Runs on a frozen backbone's cached features."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import built, made_up, stripes, values
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import save_file
from sklearn.linear_model import LogisticRegression

from algorithms.fixmatch import FixMatch
from algorithms.label_spreading import LabelSpreading
from algorithms.supervised import Supervised
from libml import Predictor, UserError, tf
from libml.cli import main
from libml.core.methods import method_names
from libml.model import load_method, trainer_of
from libml.run import features
from libml.run.checkpoints import Checkpoint

DATA = stripes(shape=(14, 14, 3))


@pytest.fixture
def frozen(small):
    np.savez("set.npz", **DATA)
    place = {"dataset": "set.npz.1@12-0", "cache_dir": "cache"}
    return small | place | {"preset": "frozen", "image_size": 14}


@pytest.fixture
def passed(monkeypatch):
    """The size of each batch that has gone through the backbone."""
    sizes, embedder = [], features.embedder

    def counting(classifier):
        embed = embedder(classifier)
        return lambda images: sizes.append(len(images)) or embed(images)

    monkeypatch.setattr(features, "embedder", counting)
    return sizes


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
        patch.setattr(features, "counted", interrupted)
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
    assert model.evaluate(str(model.folder))["accuracy"] == scores["last01"]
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


def test_the_probe_is_scikit_learns_on_the_class_token_with_classes_balanced(frozen):
    labels = np.where(np.arange(90) < 70, 0, np.arange(90) % 2 + 1)  # Nothing to learn.
    np.savez("uneven.npz", x=DATA["x_train"], y=labels)
    (model := Supervised(**frozen | {"dataset": "uneven.npz"})).train()
    predictor = Predictor(model.folder)
    train, test = (predictor.embeddings(DATA[key])[:, :128] for key in ("x_train", "x_test"))
    fit = LogisticRegression(C=0.1, class_weight="balanced", tol=1e-6).fit(train, labels)
    assert_allclose(predictor.probabilities(DATA["x_test"]), fit.predict_proba(test), atol=0.02)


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
