import json
import shutil
import sys

import numpy as np
import pytest
from helpers import SMALL, batch, built, only_run, prepared, stripes, update, values
from numpy.testing import assert_allclose, assert_array_equal

from algorithms.supervised import Supervised
from algorithms.vat import VAT
from libml import tf
from libml.backend.draws import Draws
from libml.networks.precision import chosen_type
from libml.store.checkpoints import saved_in
from libml.training.evaluation import compiled_predict
from libml.training.introduction import introduce_training
from libml.training.step.blocks import CompiledBlock

SHAPE = 12, 12, 3
DATA = stripes(shape=SHAPE)
IMAGES, LABELS = DATA["x_train"][:32], DATA["y_train"][:32]
HALVES = "bfloat16", "float16"


def gradient(model):
    """Of the first step, which SGD's velocity equals."""
    update(model, batch(IMAGES, labels=LABELS), batch())
    return np.concatenate([value.ravel() for value in values(model._step.solver.velocity).values()])


def convolution_types(function, *arguments):
    graph = tf.function(function, autograph=False).get_concrete_function(*arguments).graph
    return {op.get_attr("T").name for op in graph.get_operations() if op.type == "Conv2D"}


@pytest.mark.parametrize(
    ("cards", "chosen"),
    [([], "float32"), ([6], "float32"), ([7], "float16"), ([9], "bfloat16"), ([8, 7], "float16")],
)
def test_auto_follows_the_oldest_card(cards, chosen, monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: cards)
    monkeypatch.setattr(
        tf.config.experimental, "get_device_details", lambda card: {"compute_capability": (card, 5)}
    )
    assert chosen_type("auto") == chosen
    assert chosen_type("float32") == "float32"


@pytest.mark.parametrize("precision", HALVES)
@pytest.mark.parametrize("arch", ["resnet", "shake", "cnn13", "convlarge"])
def test_only_feature_maps_are_halved_and_the_gradient_keeps_its_direction(arch, precision):
    exact, mixed = (
        built(Supervised, SHAPE, arch=arch, filters=8, repeat=1, dropout=0.1, precision=p)
        for p in ("float32", precision)
    )
    images = batch(IMAGES).views[0]

    def run(images):
        return mixed.classifier(images, ema=True, draws=Draws(0, 0))

    assert convolution_types(run, images) == {precision}
    assert {tensor.dtype for tensor in tf.nest.flatten(run(images))} == {tf.float32}
    mixed._step.loss_scale.factor.assign(256)
    wanted, found = gradient(exact), gradient(mixed)
    assert wanted @ found / np.linalg.norm(wanted) / np.linalg.norm(found) > 0.9
    assert np.linalg.norm(found) == pytest.approx(np.linalg.norm(wanted), rel=0.1)
    assert {v.dtype for v in mixed.state().values()} == {tf.float32, tf.int64}


@pytest.mark.parametrize(
    ("flags", "settings", "told"),
    [
        ("avx2 avx512_bf16", {}, True),
        ("amx_bf16", {}, True),
        ("avx2 avx512f", {}, False),
        ("avx512_bf16", {"precision": "float32"}, False),
        ("avx512_bf16", {"filters": 4}, False),
    ],
)
def test_a_cpu_with_bfloat16_is_pointed_out(flags, settings, told, tmp_path, monkeypatch, capsys):
    (tmp_path / "cpuinfo").write_text(f"flags\t: fpu {flags}\n")
    monkeypatch.setattr("libml.backend.hardware._CPU_INFO", tmp_path / "cpuinfo")
    model = built(Supervised, **{"filters": 256, "repeat": 2, "scales": 1} | settings)
    introduce_training(model._step, "CPU", steps=1)
    assert ("--precision=bfloat16" in capsys.readouterr().out) == told
    assert model.classifier.feature_type == "float32"


@pytest.mark.parametrize("precision", HALVES)
def test_a_network_without_feature_maps_stays_in_float32(precision, capsys):
    exact, asked = (
        built(Supervised, SHAPE, arch="mlp", hidden=16, precision=p) for p in ("float32", precision)
    )
    assert_array_equal(gradient(asked), gradient(exact))
    assert asked.classifier.feature_type == "float32"
    assert "--precision has no effect with --arch=mlp" in capsys.readouterr().out


def test_evaluation_is_in_float32():
    model = built(Supervised, SHAPE, **SMALL, precision="bfloat16")
    predict = compiled_predict(model.classifier, IMAGES.shape, xla=False)
    assert convolution_types(predict.python_function, IMAGES) == {"float32"}


def test_vat_finds_the_same_direction_in_every_precision():
    found = []
    for precision in "float32", "bfloat16":
        model = built(VAT, SHAPE, **SMALL, precision=precision)

        def noted(*arguments, adversary=model._adversary):
            found.append(adversary(*arguments))
            return found[-1]

        model._adversary = noted
        update(model, batch(IMAGES, labels=LABELS), batch(IMAGES))
    assert_array_equal(*found)


def test_the_loss_scale_saves_gradients_that_float16_would_round_to_zero():
    class Faint(Supervised):
        def loss(self, x, u):
            (term,) = super().loss(x, u).values()
            return {"xe": type(term)(term.values, 1e-5)}

    wanted = gradient(built(Faint, SHAPE, **SMALL, wd=0))
    errors = []
    for factor in 1, 2**20:
        model = built(Faint, SHAPE, **SMALL, wd=0, precision="float16")
        model._step.loss_scale.factor.assign(factor)
        errors.append(np.linalg.norm(gradient(model) - wanted) / np.linalg.norm(wanted))
    assert errors[1] < 0.05 < errors[0]


def test_an_overflow_halves_the_scale_and_leaves_the_weights():
    model = built(Supervised, SHAPE, **SMALL, precision="float16")
    before = values(model.classifier.weights)
    model._step.loss_scale.factor.assign(2**24)
    assert not gradient(model).any()
    assert model._step.loss_scale.factor == 2**23
    np.testing.assert_equal(values(model.classifier.weights), before)
    model._step.loss_scale.factor.assign(256)
    assert gradient(model).any()
    assert_allclose(model._step.loss_scale.factor, 256 * 2 ** (1 / 2000))


def test_a_run_resumes_in_another_precision_and_says_which(tiny, capsys):
    Supervised(**tiny).train()
    assert "on CPU, float32" in " ".join(capsys.readouterr().out.split())
    folder = only_run(tiny["train_dir"])
    saved_in(folder / "tf")[-1].unlink()
    assert Supervised(**tiny, precision="float16").train()["last01"] > 90
    assert "Resumed" in capsys.readouterr().out
    starts = json.loads((folder / "args/run.json").read_text())["starts"]
    assert [start["device"] for start in starts] == ["CPU, float32", "CPU, float16"]


@pytest.mark.parametrize(
    ("listed", "visible", "warned"),
    [("GPU 0: A100", "0", True), ("GPU 0: A100", "", False), ("No devices found.", "0", False)],
)
def test_a_card_that_tensorflow_cannot_see(listed, visible, warned, tiny, monkeypatch, capsys):
    tool = tiny["train_dir"].with_name("nvidia-smi")
    tool.write_text(f"#!{shutil.which('sh')}\necho {listed}\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tool.parent), prepend=":")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(
        "libml.training.trainer.Trainer.build", lambda *_: sys.exit()
    )  # It has warned.
    with pytest.raises(SystemExit):
        Supervised(**tiny).train()
    assert ("TensorFlow cannot see" in capsys.readouterr().err) == warned


@pytest.mark.slow
@pytest.mark.parametrize("precision", HALVES)
def test_xla_trains_in_mixed_precision(precision, tiny):
    losses = []
    for wanted in "float32", precision:
        model, feed = prepared(Supervised, **tiny, precision=wanted)
        block = CompiledBlock(model._step, feed.block(0, 1), xla=True)
        losses.append([block(feed.block(s, n), n)["losses/xe"] for s, n in [(0, 1), (1, 31)]])
    assert losses[1][1] < losses[1][0] / 2
    assert losses[1] == pytest.approx(losses[0], rel=0.1)
