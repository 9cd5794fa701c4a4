"""ImageNet's ViT and both towers of SigLIP. test_dinov2.py has what all transformers share."""

from pathlib import Path

import numpy as np
import pytest
from helpers import as_exported, built, made_up_siglip, made_up_vit
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession
from safetensors.numpy import save_file
from test_dinov2 import features

from algorithms.supervised import Supervised
from libml import Predictor, UserError, tf
from libml.cli import main
from libml.diagnostics.contract import Contract
from libml.networks import weights
from libml.networks.pretrained import SIGLIP, TRANSFORMERS
from libml.networks.settings import NetworkSettings

RECORDED = np.load(Path(__file__).parents[1] / "oracle/transformer_features.npz")
MADE_UP = {"vit_base": made_up_vit, SIGLIP: made_up_siglip}


@pytest.fixture(params=MADE_UP)
def other(request, small):
    save_file(MADE_UP[request.param](), "other.safetensors")
    return {"arch": request.param, "weights": "other.safetensors"}


def test_made_up_weights_give_the_features_that_transformers_does(other):
    weights.refuse_further_parts(NetworkSettings(**other))
    for images in "square", "oblong":
        wanted = RECORDED[f"made_up/{other['arch']}/{images}"]
        assert_allclose(features(RECORDED[images], **other), wanted, atol=2e-4)
    with pytest.raises(UserError, match="dinov2_small has no place for"):
        weights.refuse_further_parts(NetworkSettings(**other | {"arch": "dinov2_small"}))
    with pytest.raises(UserError, match=r"multiples of 16 pixels, not 28x28.*--image_size=32"):
        built(Supervised, (28, 28, 3), **other)


def test_so_does_the_tower_for_text(siglip):
    from libml.networks.text import TextTower

    tower = TextTower("siglip")
    assert_allclose(
        tower._network(RECORDED["made_up/tokens"]), RECORDED["made_up/words"], atol=2e-4
    )


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize("arch", MADE_UP)
def test_the_published_weights_do_too(arch):
    assert_allclose(features(RECORDED["whole"], arch=arch), RECORDED[f"{arch}/whole"], atol=1e-3)
    settings = NetworkSettings(arch=arch, weights=f"hf://{TRANSFORMERS[arch].repository}")
    assert weights.backbone_of(settings)["sha256"] == TRANSFORMERS[arch].sha256
    weights.refuse_further_parts(settings)
    megabytes = weights.located(arch, "").stat().st_size / 1e6
    assert round(megabytes) == TRANSFORMERS[arch].megabytes


@pytest.mark.slow
@pytest.mark.long
def test_so_do_the_published_tokenizer_and_words():
    from libml.networks.text import TextTower

    tower, texts = TextTower(""), RECORDED["texts"].tolist()
    assert_array_equal([tower.tokens(text) for text in texts], RECORDED["tokens"])
    assert_allclose([tower.embedding(text) for text in texts[:2]], RECORDED["words"], atol=1e-3)


@pytest.mark.slow
@pytest.mark.long
def test_each_adapts_and_exports_and_suits_a_gpu(other, tiny, tmp_path):
    place = {name: tiny[name] for name in ("dataset", "train_dir")}
    length = {"image_size": 32, "patches": 2, "train_kimg": 1, "batch": 128}
    model = Supervised(preset="adapt", fall_back=False, **other, **place, **length)
    assert model.train()["last01"] > 90
    assert any(v.numpy().any() for name, v in model.state().items() if ".up/" in name)
    wanted = as_exported(Predictor(model.folder), images := RECORDED["square"])
    for output in "model.keras", "model.onnx":
        main(["export", str(model.folder), f"--output={output}"])
    (onnx,) = InferenceSession("model.onnx").run(None, {"images": images})
    for found in tf.keras.models.load_model("model.keras")(images), onnx:
        assert_allclose(found, wanted, atol=1e-4)
    Contract(Supervised, tmp_path, other | {"image_size": 32, "lora": 2}).suits_a_gpu()


def test_a_download_is_announced_with_its_size_and_explained_when_offline(monkeypatch, capsys):
    def offline(*_, local_files_only=False, **__):
        if not local_files_only:
            assert (
                "siglip-base-patch16-224 from huggingface.co, once: 813 MB"
                in capsys.readouterr().err
            )
        raise FileNotFoundError("no connection")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(
        UserError, match=r"offline, get .*/7fd15f.*813 MB.*--names_weights: no conn"
    ):
        weights.located(SIGLIP, "")
