"""Pretrained networks, and the user's own."""

from pathlib import Path

import numpy as np
import pytest
from helpers import built, load, prepared, stripes, values
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import save_file

from algorithms.pi_model import PiModel
from algorithms.supervised import Supervised
from libml import UserError
from libml.backend.draws import Draws
from libml.data.forms import to_unit_range
from libml.networks.pretrained import CONVNETS
from libml.networks.timm import timm_weights
from libml.store.checkpoints import saved_in
from libml.training.start import fit_to_labels


@pytest.mark.slow
@pytest.mark.parametrize("arch", CONVNETS)
def test_the_real_weights_give_timms_own_features(arch):
    recorded = np.load(Path(__file__).parents[1] / "oracle/timm_features.npz")
    classifier = built(Supervised, recorded["images"].shape[1:], arch=arch).classifier
    classifier.load_body(timm_weights(arch, ""))
    features = classifier(to_unit_range(recorded["images"]), ema=True).embedding
    assert_allclose(features, recorded[arch], atol=1e-4)


@pytest.mark.slow
@pytest.mark.long
def test_finetuning_learns_and_predicts_with_no_need_of_the_weights(tiny, monkeypatch):
    settings = {name: tiny[name] for name in ("dataset", "train_dir")}
    model = Supervised(**settings, preset="finetune", train_kimg=1, batch=32)
    assert model.train()["last01"] == 100
    monkeypatch.setattr("huggingface_hub.hf_hub_download", pytest.fail)
    assert_array_equal(model.predict(stripes()["x_test"]), stripes()["y_test"])


@pytest.mark.parametrize("classes", [2, 3])
def test_the_fitted_last_layer_already_tells_the_classes_apart(tiny, tmp_path, classes):
    arrays = {k: np.minimum(v, classes - 1) if k[0] == "y" else v for k, v in stripes().items()}
    np.savez(tmp_path / "set.npz", **arrays)
    classifier = built(Supervised, classes=classes, arch="mlp", hidden=256).classifier
    fit_to_labels(classifier, load(tmp_path / "set.npz"), equal=False)
    logits = classifier(to_unit_range(arrays["x_test"]), ema=True).logits
    assert_array_equal(np.argmax(logits, axis=1), arrays["y_test"])


def test_weights_from_a_folder_start_a_run_on_grey_images(tiny, tmp_path):
    kinds = {"kernel": "weight", "gamma": "weight", "beta": "bias"}
    kinds |= {"moving_mean": "running_mean", "moving_variance": "running_var"}
    donor = built(Supervised, arch="resnet18", seed=1).classifier
    wanted = {k: v * 1.1 + 1e-4 for k, v in values(donor.weights | donor.statistics).items()}
    stored = {
        f"{name.split('/')[0]}.{kinds[name.split('/')[1]]}": (
            array.transpose(3, 2, 0, 1).copy() if array.ndim == 4 else array
        )
        for name, array in wanted.items()
        if not name.startswith("dense")
    }
    save_file(stored, tmp_path / "model.safetensors")
    np.savez(tmp_path / "grey.npz", **stripes(shape=(8, 8, 1)))
    tiny |= {"dataset": tmp_path / "grey.npz", "arch": "resnet18", "weights": tmp_path}
    classifier = prepared(Supervised, **tiny)[0].classifier
    for name, array in values(classifier.ema | classifier.statistics).items():
        assert np.array_equal(array, wanted[name]) != name.startswith("dense"), name

    del stored["bn1.bias"]
    save_file(stored, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="another network: bn1/beta"):
        classifier.load_body(timm_weights("resnet18", str(tmp_path)))
    (tmp_path / "model.pth").write_bytes(b"\x80\x04 a pickle")
    with pytest.raises(UserError, match="must be safetensors"):
        timm_weights("resnet18", str(tmp_path / "model.pth"))


@pytest.mark.parametrize("name", ["nested", "Subclassed"])
def test_an_own_network_trains_and_resumes(name, tiny):
    tiny["shift"] = 0.0  # A linear network cannot tell shifted stripes apart.
    whole = PiModel(**tiny, arch=f"own_networks:{name}")
    assert whole.train()["last01"] > 60
    saved_in(whole.folder / "tf")[-1].unlink()
    resumed = PiModel(**tiny, arch=f"own_networks:{name}")
    resumed.train()
    np.testing.assert_equal(values(resumed.state()), values(whole.state()))
    assert whole.sizes.embedding == (3 if name == "nested" else 5)


def test_a_nested_batch_norm_hands_back_its_batchs_own_mean():
    model = built(Supervised, arch="own_networks:nested")
    images = to_unit_range(np.full((2, 8, 8, 3), 255, np.uint8))
    statistics = model.classifier(images, ema=False, draws=Draws(0, 0)).statistics
    expected = model.classifier.weights["0/kernel"].numpy().sum(axis=(0, 1, 2))
    assert_allclose(statistics["4/moving_mean"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("arch", "message"),
    [
        ("absent.module:f", "Cannot import"),
        ("own_networks:absent", "has no attribute 'absent'"),
        ("own_networks:softmax", "Remove its softmax"),
        ("own_networks:too_wide", r"3 logits an image.*\(4,\)"),
        ("builtins:slice", "must return a keras.Model"),
    ],
)
def test_a_wrong_own_network(arch, message):
    with pytest.raises(UserError, match=message):
        built(Supervised, arch=arch)
