"""Runs that start from a guide on frozen features, and in which DINOv2 learns too."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from helpers import as_exported, prepared, stripes, values
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession

from algorithms.fixmatch import FixMatch
from algorithms.label_spreading import LabelSpreading
from algorithms.supervised import Supervised
from libml import Predictor, UserError, tf
from libml.backend.draws import Draws
from libml.cli import main
from libml.config.methods import method_names
from libml.diagnostics.contract import Contract
from libml.embeddings.head import fit_label_head
from libml.embeddings.layer_groups import BLOCKS
from libml.embeddings.pool import Pool
from libml.embeddings.probabilities import softmax
from libml.embeddings.space import EmbeddingSpace
from libml.store.checkpoints import Checkpoint
from libml.training.guide import _summary_suits
from libml.training.method import load_method
from libml.training.run import trainer_of

DATA = stripes(shape=(28, 28, 3))
IMAGES = DATA["x_test"]


@pytest.fixture
def data(small):
    np.savez("set.npz", **DATA)
    return small | {"dataset": "set.npz.1@6-9", "cache_dir": "cache", "image_size": 28}


@pytest.fixture
def adapt(data):
    short = {"patches": 3, "train_kimg": 1, "batch": 128}
    return data | short | {"preset": "adapt", "fall_back": False}


@pytest.mark.parametrize(
    ("method", "guide", "both"),
    [(FixMatch, LabelSpreading, {"turn": True, "self_train": 2}), (Supervised, Supervised, {})],
)
def test_it_starts_as_the_frozen_run_that_a_user_would_make(method, guide, both, data, adapt):
    (frozen := guide(**data, **both, preset="frozen")).train()
    model, _ = prepared(method, **adapt, **both)
    assert list(Path("experiments").iterdir()) == [frozen.folder]
    logits = model.classifier(model.classifier.form.plain(IMAGES), ema=True).logits
    assert_allclose(
        tf.nn.softmax(logits), Predictor(frozen.folder).probabilities(IMAGES), atol=1e-4
    )


def test_the_surest_guesses_count_as_labels_and_no_hidden_label_does(data, adapt, monkeypatch):
    # A guide that is always wrong tells its guesses from the labels that the split hides.
    honest = LabelSpreading.guess_pool
    monkeypatch.setattr(LabelSpreading, "guess_pool", lambda *a: np.roll(honest(*a), 1, axis=1))
    model, feed = prepared(FixMatch, **adapt, trust=0.5)
    split, block = trainer_of(model).images(), feed.block(0, 4)
    rows, first = np.unique(block["x_index"][:4], return_index=True)
    labels, given = block["labels"][:4].ravel()[first], np.isin(rows, split.labeled)
    assert_array_equal(labels[given], DATA["y_train"][split.labeled])
    others = np.setdiff1d(split.unlabeled, split.labeled)
    guesses = Predictor(next(Path("experiments").iterdir())).probabilities(DATA["x_train"][others])
    for label in range(3):
        members = np.flatnonzero(guesses.argmax(axis=1) == label)
        surest = members[np.argsort(-guesses[members, label])][: len(members) // 2]
        assert set(rows[~given & (labels == label)]) == set(others[surest]) != set()
    assert (labels[~given] != DATA["y_train"][rows[~given]]).mean() > 0.9


def test_the_baseline_sees_only_the_labels(adapt):
    assert len(np.unique(prepared(Supervised, **adapt)[1].block(0, 1)["x_index"][0])) == 6


@pytest.mark.slow
def test_the_backbone_learns_and_every_export_gives_predicts_result(data, adapt):
    (model := FixMatch(**adapt, turn=True)).train()
    (frozen := LabelSpreading(**data, preset="frozen")).train()
    adapted, before = Predictor(model.folder), Predictor(frozen.folder)
    assert np.abs(adapted.embeddings(IMAGES) - before.embeddings(IMAGES)).max() > 0.01
    assert max(a.size for a in Checkpoint.find(str(model.folder)).arrays.values()) < 128 * 128
    wanted = as_exported(adapted, IMAGES)
    for output in "model.keras", "model.tflite", "model.onnx", "saved":
        main(["export", str(model.folder), f"--output={output}"])
    (lite,) = Interpreter("model.tflite").get_signature_runner()(images=IMAGES).values()
    (onnx,) = InferenceSession("model.onnx").run(None, {"images": IMAGES})
    saved, keras = tf.saved_model.load("saved"), tf.keras.models.load_model("model.keras")
    for found in keras(IMAGES), lite, onnx, saved.serve(IMAGES):
        assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.slow
def test_a_resumed_run_has_the_same_guesses_and_ends_with_the_same_bits(adapt):
    settings = adapt | {"train_kimg": 2, "save_kimg": 1, "batch": 256}
    (whole := Supervised(**settings, guide="label_spreading", trust=0.4)).train()
    wanted = values(whole.state())
    max(whole.folder.glob("tf/*.npz")).unlink()
    (again := Supervised(**settings, guide="label_spreading", trust=0.4)).train()
    for name, array in values(again.state()).items():
        assert_array_equal(array, wanted[name], name)


def test_a_training_pass_sees_the_class_token_and_some_patches_of_each_image(adapt):
    classifier = prepared(Supervised, **adapt)[0].classifier
    layer = classifier.description.model.get_layer("patch_dropout")
    tokens = np.tile(np.arange(5, dtype="f4")[:, None], (200, 1, 2))
    assert_array_equal(layer(tokens), tokens)
    kept = layer(tokens, training=True).numpy()[..., 0]
    assert not kept[:, 0].any() and {len(set(row)) for row in kept} == {4}
    assert len({frozenset(row) for row in kept}) == 4
    images = classifier.form.plain(IMAGES)
    first, same, other = (classifier(images, ema=False, draws=Draws(0, s))[1] for s in (0, 0, 1))
    assert np.array_equal(first, same) and not np.allclose(first, other)


@pytest.mark.parametrize("name", sorted(set(method_names()) - {"autoencoder"}))
def test_every_method_takes_the_preset(name):
    assert trainer_of(load_method(name)(preset="adapt")).settings.network.lora


@pytest.mark.slow
def test_it_suits_a_gpu(small, tmp_path):
    moves = {"augment": "d.d.dj", "zoom": 0.2, "turn": True}
    Contract(
        FixMatch, tmp_path, small | moves | {"image_size": 28, "lora": 2, "patches": 2}
    ).suits_a_gpu()


@pytest.mark.parametrize(
    ("given", "words"),
    [({"arch": "resnet"}, "--guide needs a pretrained"), ({"guide": "it"}, "no method 'it'")],
)
def test_what_cannot_work_is_refused_at_once(given, words):
    with pytest.raises(UserError, match=words):
        trainer_of(FixMatch(preset="adapt", **given))


def test_it_ends_with_the_guides_fit_to_the_learnt_features(data, adapt):
    (model := Supervised(**adapt)).train()
    predictor, rows = Predictor(model.folder), trainer_of(model).images().labeled
    train, test = (predictor.embeddings(x) for x in (DATA["x_train"][rows], IMAGES))
    space, labels = (
        EmbeddingSpace(lambda: train, np.arange(len(rows)), BLOCKS),
        DATA["y_train"][rows],
    )
    kernel, bias = fit_label_head(space, labels, 3, equal=False)
    assert_allclose(predictor.probabilities(IMAGES), softmax(test @ kernel + bias), atol=0.01)


def test_a_run_that_adapting_has_harmed_ends_as_its_guide(data, adapt, capsys):
    ruinous = {"dataset": "set.npz.1@6-30", "lr": 10.0, "refit": False, "batch": 512}
    (frozen := Supervised(**data | {"dataset": ruinous["dataset"]}, preset="frozen")).train()
    (model := Supervised(**adapt | ruinous | {"fall_back": True})).train()
    assert "Kept" in capsys.readouterr().out
    kept, guide = Predictor(model.folder), Predictor(frozen.folder)
    assert_allclose(kept.probabilities(IMAGES), guide.probabilities(IMAGES), atol=1e-4)
    assert_array_equal(kept.predict(IMAGES), guide.predict(IMAGES))


def test_validation_images_choose_and_else_the_features_but_never_a_sample_for_checking(adapt):
    trainer = trainer_of(Supervised(**adapt | {"dataset": "set.npz.1@6-30"}))
    step = trainer.build(data := trainer.load())
    trainer.initialize(step, data)
    good = trainer.guide.guidance
    bad = replace(good, head=[np.roll(array, 1, axis=-1) for array in good.head], suited=True)
    checked = replace(data, source=replace(data.source, marks={"check": data.valid.tolist()}))
    assert not bad.beats(step.classifier, data) and bad.beats(step.classifier, checked)
    for suited in False, True:  # The two are one model, so the validation images cannot tell.
        assert replace(good, suited=suited).beats(step.classifier, data) == suited


@pytest.mark.parametrize(("telling", "suited"), [(0, True), (1, False)])
def test_features_suit_classes_that_the_class_token_alone_tells_apart(telling, suited):
    generator, labels = np.random.default_rng(0), np.arange(150) % 3
    parts = generator.normal(size=(150, 5, 16)).astype("f4")
    parts[:, telling, :3] += 3 * np.eye(3, dtype="f4")[labels]
    space = EmbeddingSpace(lambda: parts.reshape(150, -1), rows := np.arange(150), BLOCKS)
    pool = Pool(rows, np.where(rows < 30, labels, -1), rows < 0, 3, space)
    assert _summary_suits(pool) == suited
