"""What a network says of itself decides what is trained, decayed, halved, saved and cropped."""

import dataclasses

import numpy as np
import pytest
from helpers import built, prepared, stripes, values
from numpy.testing import assert_allclose

from algorithms.fixmatch import FixMatch
from algorithms.pseudo_label import PseudoLabel
from algorithms.supervised import Supervised
from libml import Predictor, tf
from libml.backend.draws import Draws
from libml.backend.variables import unnumbered
from libml.cli import main
from libml.data.forms import Form
from libml.diagnostics.contract import Contract
from libml.networks.network import Network
from libml.store.checkpoints import Checkpoint
from libml.training.run import trainer_of
from libml.training.trainer import Trainer

DATA = stripes()
X = {"labels": DATA["y_train"][:4]}
BACKBONE = np.random.default_rng(0).normal(size=(18, 8)).astype(np.float32)


def tokens(shape, classes, settings):
    """Like a transformer: rows as tokens, a frozen layer, and no name that a convention knows."""
    layers, images = tf.keras.layers, tf.keras.Input((6, 6, 3))
    frozen = layers.Dense(8, use_bias=False, trainable=False, name="frozen")
    adapter, last = layers.Dense(8, "tanh", name="adapter"), layers.Dense(classes, name="last")
    embedding = layers.Flatten()(adapter(frozen(layers.Reshape((6, 18))(images))))
    return Network(
        model=tf.keras.Model(images, [last(embedding), embedding]),
        head=last.weights,
        decayed=[adapter.bias],
        sixteen_bit=[frozen, adapter],
        rates=[(adapter.weights, 0.1)],
        pretrained=lambda: {
            "frozen/kernel": BACKBONE,
            "adapter/kernel": np.eye(8),
            "adapter/bias": np.ones(8),
        },
        frozen=frozen.weights,
    )


@pytest.fixture
def described(monkeypatch):
    tf.keras  # noqa: B018 (loads TensorFlow quietly)
    monkeypatch.setattr("libml.networks.resnet.build", tokens)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_rates_and_decay_go_by_the_description(optimizer, described):
    model = built(
        Supervised, batch=4, optimizer=optimizer, nesterov=False, wd=0.5, decoupled_wd=True
    )
    weights, rate = model.classifier.weights, model.lr
    for weight in weights.values():
        weight.assign(tf.ones_like(weight))
    model._step.solver.apply({k: tf.ones_like(w) for k, w in weights.items()}, tf.constant(0.0))
    found = {name: weight.numpy().mean() for name, weight in weights.items()}
    slow, fast = 1 - rate / 10, 1 - rate
    wanted = {"adapter/kernel": slow, "adapter/bias": slow * (1 - 0.5 * rate / 10)}
    assert found == pytest.approx(wanted | {"last/kernel": fast, "last/bias": fast}, rel=1e-5)


def test_layers_of_any_rank_may_be_sixteen_bit(described):
    classifier = built(Supervised, precision="bfloat16").classifier
    graph = tf.function(lambda: classifier(tf.zeros([2, 6, 6, 3]), ema=False), autograph=False)
    operations = graph.get_concrete_function().graph.get_operations()
    products = [op.outputs[0].dtype.name for op in operations if "MatMul" in op.type]
    assert products == ["bfloat16", "bfloat16", "float32"]


def test_frozen_weights_are_in_no_checkpoint_and_every_use_takes_the_centre_crop(
    described, tiny, tmp_path
):
    model = FixMatch(**tiny, uratio=1, augment="d.d.dc", whiten=True, flip=True)
    accuracy = model.train()["last01"]
    assert model.sizes.image == (6, 6, 3) and accuracy > 60
    saved = Checkpoint.find(str(model.folder)).arrays
    assert not [path for path, array in saved.items() if array.shape == BACKBONE.shape]

    images, framed = DATA["x_test"], np.full_like(DATA["x_test"], 255)
    framed[:, 1:7, 1:7] = images[:, 1:7, 1:7]
    probabilities = Predictor(model.folder).probabilities(framed)
    assert 100 * np.mean(probabilities.argmax(axis=1) == DATA["y_test"]) == pytest.approx(accuracy)
    main(["export", str(model.folder), f"--output={tmp_path}/model.keras"])
    assert_allclose(
        tf.keras.models.load_model(tmp_path / "model.keras")(images), probabilities, atol=1e-5
    )


def test_cropping_suits_a_gpu(described, tmp_path):
    Contract(Supervised, tmp_path, {"augment": "cta"}).suits_a_gpu()


def test_training_takes_every_crop():
    image = np.arange(20, dtype=np.uint8).reshape(4, 5, 1)
    crops = Form((4, 5, 1), (3, 3, 1)).random_crops(np.stack([image] * 200), Draws(0, 0)).numpy()
    wanted = {image[r : r + 3, c : c + 3].tobytes() for r in range(2) for c in range(3)}
    assert {crop.astype(np.uint8).tobytes() for crop in crops} == wanted


def test_a_run_on_vectors_of_features(tiny, monkeypatch):
    data = trainer_of(Supervised(**tiny)).load()
    noise = np.random.default_rng(0).normal(0, 0.1, (120, 5))
    labels = np.concatenate([DATA["y_train"], DATA["y_test"]])
    train, test = np.split((np.eye(5)[labels] + noise).astype(np.float32), [90])
    source = dataclasses.replace(data.source, train_images=train, test_images=test)
    monkeypatch.setattr(Trainer, "examples", lambda *_: dataclasses.replace(data, source=source))
    model = FixMatch(**tiny, arch="mlp", hidden=32, uratio=1, lr=0.3)
    assert model.train()["last01"] == 100
    assert model.classifier.form.stored == (5,)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [("nested", [(4, 3), (3,)]), ("Subclassed", [(5, 3), (3,)]), ("HeadFirst", [(3, 3), (3,)])],
)
def test_the_head_of_an_own_network_is_its_last_layer(name, shapes):
    classifier = built(Supervised, arch=f"own_networks:{name}").classifier
    assert [tuple(classifier.weights[name].shape) for name in classifier.head] == shapes
    for weight in classifier.weights.values():
        weight.assign(tf.zeros_like(weight))
    head = [
        classifier.weights[name].assign(np.ones(shape))
        for name, shape in zip(classifier.head, shapes, strict=True)
    ]
    assert head and np.all(classifier(tf.zeros([1, 8, 8, 3]), ema=False).logits == 1)


def test_pre_training_leaves_the_head_of_an_own_network_fresh(tiny):
    class Later(PseudoLabel):
        def pretraining(self):
            return self.companion(Supervised, train_kimg=1)

    settings = tiny | {"arch": "own_networks:HeadFirst"}
    fresh = values(prepared(PseudoLabel, **settings)[0].classifier.weights)
    classifier = prepared(Later, **settings)[0].classifier
    kept = {name for name, now in values(classifier.weights).items() if (now == fresh[name]).all()}
    assert kept == set(classifier.head) and len(fresh) > len(kept)


def test_unnamed_weights_have_the_same_path_in_every_process():
    first, second = (built(Supervised, arch="own_networks:HeadFirst").state() for _ in range(2))
    assert first.keys() == second.keys()
    (path,) = [path for path in first if path.startswith("classifier/ema") and "variable" in path]
    assert unnumbered(f"{path}_3") == path
