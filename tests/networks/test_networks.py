import numpy as np
import pytest
from helpers import batch, built, stripes, update, values
from numpy.testing import assert_allclose, assert_array_equal
from processes import ended, forked

from algorithms.pi_model import PiModel
from algorithms.supervised import Supervised
from libml import UserError
from libml.backend.draws import Draws
from libml.networks.building import build_network
from libml.networks.layers import ConvBeforeNorm, Dropout, LeakyReLU
from libml.networks.settings import NetworkSettings
from libml.training.step.averages import decay_at

SMALL = {"filters": 4, "repeat": 1, "batch": 4}
IMAGES = stripes()["x_train"][:4]
X = {"labels": [0, 1, 2, 0]}


@pytest.mark.parametrize(
    ("arch", "count"), [("resnet", 1_469_642), ("cnn13", 197_290), ("shake", 2_923_130)]
)
def test_default_networks_have_the_originals_size(arch, count):
    network = build_network(NetworkSettings(arch=arch), (32, 32, 3), 10, seed=0).model
    assert sum(np.prod(weight.shape) for weight in network.trainable_weights) == count


@pytest.mark.parametrize("arch", ["resnet", "lean", "cnn13", "shake"])
def test_odd_oblong_grey_images(arch):
    network = build_network(NetworkSettings(arch=arch, filters=3), (13, 21, 1), 5, seed=0)
    logits, _ = network.model(np.ones((2, 13, 21, 1), np.float32), training=True)
    assert logits.shape == (2, 5)


@pytest.mark.parametrize("channels", [1, 3])
def test_the_lean_networks_stem_loses_nothing_and_is_not_trained(channels):
    model = built(Supervised, shape=(16, 16, channels), arch="lean", **SMALL)
    stem = model.classifier.description.model.get_layer("stem")
    images = np.random.RandomState(0).randint(256, size=(4, 16, 16, channels)).astype(np.uint8)
    update(model, batch(images, **X), batch())
    basis = stem.kernel.numpy().reshape(4 * channels, -1)
    assert_allclose(basis.T @ basis, np.eye(4 * channels), atol=1e-6)
    assert_allclose(basis[:, 0], (4 * channels) ** -0.5, atol=1e-6)  # The patch's brightness.
    assert stem.output.shape[1:] == (8, 8, 4 * channels)


def test_images_too_small_for_cnn13():
    with pytest.raises(UserError, match="at least 12 pixels"):
        build_network(NetworkSettings(arch="cnn13"), (8, 8, 1), 5, seed=0)


def test_initial_kernels_follow_the_seed_and_scale_with_their_outputs():
    def kernels(seed):
        return values(built(Supervised, seed=seed, repeat=1, scales=2).classifier.weights)

    first = kernels(1)
    np.testing.assert_equal(first, kernels(1))
    assert not np.array_equal(first["stem/kernel"], kernels(2)["stem/kernel"])
    assert first["stage2_block1_conv1/kernel"].std() == pytest.approx((2 / 9 / 64) ** 0.5, rel=0.03)


@pytest.mark.parametrize("noise", [{"dropout": 0.5}, {"arch": "shake"}], ids=str)
def test_noise_differs_between_passes_and_steps_and_is_repeatable(noise):
    model = built(PiModel, **SMALL, **noise)
    x = batch(IMAGES, **X)

    def logits(step):
        return model.classifier(x.views[0], ema=False, draws=Draws(0, step)).logits

    assert_array_equal(logits(0), logits(0))
    assert not np.array_equal(logits(0), logits(1))
    assert update(model, x, batch(IMAGES, IMAGES))["losses/pm"] > 1e-6


@pytest.mark.parametrize("arch", ["resnet", "shake"])
def test_our_layers_give_the_gradient_of_kerass_own(arch, monkeypatch):
    def gradients():
        model = built(Supervised, **SMALL, arch=arch, scales=3)
        update(model, batch(IMAGES, **X), batch())
        return values(model._step.solver.velocity)

    ours = gradients()
    for layer in LeakyReLU, ConvBeforeNorm:
        monkeypatch.delattr(layer, "call")
    for name, wanted in gradients().items():
        assert_allclose(ours[name], wanted, atol=1e-6, err_msg=name)


def test_dropout_drops_its_share_and_keeps_the_mean():
    kept = Dropout(0.25, seed=0)(np.ones((100, 100), np.float32), training=True).numpy()
    assert_allclose(np.unique(kept), [0, 4 / 3])
    assert kept.mean() == pytest.approx(1, abs=0.02)


def test_corrected_averages_forget_their_initial_values_at_once():
    model = built(Supervised, **SMALL)
    classifier, x = model.classifier, batch(IMAGES, **X)
    statistics = classifier(x.views[0], ema=False, draws=Draws(0, 0)).statistics
    update(model, x, batch())
    assert statistics.keys() == classifier.statistics.keys()
    for name, value in statistics.items():
        assert_allclose(classifier.statistics[name], value, atol=1e-6)
    for name, weight in classifier.weights.items():
        assert_allclose(classifier.ema[name], weight, atol=1e-6)


@pytest.mark.parametrize(("step", "decay"), [(0, 0), (1, 0.1), (891, 0.99), (9000, 0.999)])
def test_corrected_decay_rises_to_the_setting(step, decay):
    assert float(decay_at(step, 0.999, corrected=True)) == pytest.approx(decay)


NARROW = """
import numpy as np
from libml import tf

for channels in 1, 4, 7, 8, 16:
    images = tf.constant(np.random.default_rng(0).normal(size=(3, 8, 7, channels)), tf.float32)
    layer = tf.keras.layers.Conv2D(4, 1, 2, "same", use_bias=False)

    def gradients():
        with tf.GradientTape() as tape:
            tape.watch(images)
            total = tf.reduce_sum(layer(images))
        return tape.gradient(total, [layer.kernel, images])

    for of_kernel, of_images in gradients(), tf.function(gradients)():
        expected = images.numpy()[:, ::2, ::2].sum(axis=(0, 1, 2))[:, None].repeat(4, axis=1)
        np.testing.assert_allclose(of_kernel[0, 0], expected, atol=1e-4)
        expected = np.zeros(images.shape)
        expected[:, ::2, ::2] = layer.kernel.numpy()[0, 0].sum(axis=1)
        np.testing.assert_allclose(of_images, expected, atol=1e-4)
"""


def test_the_gradient_of_anyones_strided_1x1_convolution_on_avx2():
    with forked(NARROW, ONEDNN_MAX_CPU_ISA="AVX2") as process:
        status, output = ended(process)
    assert status == 0, output
