"""DINOv2: its features, and how a run keeps track of weights that it does not store."""

import hashlib
import json
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from helpers import as_exported, built, made_up, stripes
from numpy.testing import assert_allclose
from onnxruntime import InferenceSession
from processes import FEWLABELS
from safetensors.numpy import save_file

from algorithms.supervised import Supervised
from algorithms.vat import VAT
from libml import Predictor, UserError, tf
from libml.cli import main
from libml.data.forms import to_unit_range
from libml.data.images import conform
from libml.diagnostics.contract import Contract
from libml.networks import weights
from libml.networks.backbone import Backbone
from libml.networks.pretrained import TRANSFORMERS
from libml.store.checkpoints import Checkpoint

RECORDED = Path(__file__).parents[1] / "oracle/dinov2_features.npz"
IMAGES = np.stack([conform(image, (14, 14, 3)) for image in stripes()["x_test"]])


@pytest.fixture
def run(small, tiny):
    place = {name: tiny[name] for name in ("dataset", "train_dir")}
    return small | place | {"image_size": 14, "train_kimg": 1, "batch": 256, "augment": "x"}


def features(images, xla=False, **settings):
    classifier = built(Supervised, images.shape[1:], **settings).classifier
    embed = tf.function(lambda x: classifier(x, ema=True).embedding, jit_compile=xla)
    return np.split(embed(to_unit_range(images)).numpy(), 5, axis=1)[0]  # The class token.


@pytest.mark.parametrize("images", ["square", "oblong"])
def test_made_up_weights_give_the_features_that_transformers_does(images, small):
    recorded = np.load(RECORDED)
    assert_allclose(features(recorded[images], **small), recorded[f"made_up/{images}"], atol=1e-4)


def test_litert_gives_the_same_features_and_is_made_once(small, monkeypatch):
    recorded, settings = np.load(RECORDED), weights.NetworkSettings(frozen=True, **small)
    for _ in "converted", "from the cache":
        found = np.stack(
            [*Backbone(settings, recorded["oblong"].shape[1:], "c").embedded(recorded["oblong"])]
        )
        assert_allclose(np.split(found, 5, axis=1)[0], recorded["made_up/oblong"], atol=1e-4)
        monkeypatch.setattr("libml.networks.backbone.converted", None)


def test_bfloat16_weights_are_read_in_a_process_without_tensorflow(small):
    rounded = {name: array.astype(ml_dtypes.bfloat16) for name, array in made_up(0).items()}
    save_file(rounded, "first/model.safetensors")
    Path("s.toml").write_text(
        "[flags]\nmethod = 'supervised'\ndataset = 'digits'\npreset = 'frozen'\nimage_size = 14\n"
        "weights = 'first'\n"
    )
    done = subprocess.run([FEWLABELS, "sweep", "s.toml", "--prefetch"], capture_output=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "arch", ["dinov2_small", pytest.param("dinov2_base", marks=pytest.mark.long)]
)
def test_the_published_weights_do_too_and_nearly_so_in_mixed_precision(arch):
    recorded = np.load(RECORDED)
    images, wanted = recorded["oblong"], recorded[f"{arch}/oblong"]
    assert_allclose(features(images, arch=arch), wanted, atol=1e-3)
    for precision in "bfloat16", "float16":
        error = features(images, xla=True, arch=arch, precision=precision) - wanted
        assert 1e-4 < np.linalg.norm(error) / np.linalg.norm(wanted) < 0.05
    settings = weights.NetworkSettings(arch=arch)
    assert weights.backbone_of(settings)["sha256"] == TRANSFORMERS[arch].sha256


def test_checkpoints_leave_the_backbone_out_and_exports_hold_it(run):
    """test_adapt.py has the same for a backbone that is in the step."""
    model = Supervised(**run, frozen=True)
    assert model.train()["last01"] == 100
    assert max(a.size for a in Checkpoint.find(str(model.folder)).arrays.values()) < 128 * 128
    wanted = as_exported(Predictor(model.folder), IMAGES)
    for output in "model.keras", "model.tflite", "model.onnx", "saved":
        main(["export", str(model.folder), f"--output={output}"])
    Path("first/model.safetensors").unlink()
    (lite,) = Interpreter("model.tflite").get_signature_runner()(images=IMAGES).values()
    saved = tf.saved_model.load("saved")
    (onnx,) = InferenceSession("model.onnx").run(None, {"images": IMAGES})
    keras = tf.keras.models.load_model("model.keras")
    for found in keras(IMAGES), lite, onnx, saved.serve(IMAGES):
        assert_allclose(found, wanted, atol=1e-4)


def test_other_weights_at_the_same_path_are_another_run(run, tiny, capsys):
    first, second = Supervised(**run), Supervised(**run)
    first.train()
    save_file(made_up(1), "first/model.safetensors")
    second.train()
    assert first.folder != second.folder
    with pytest.raises(UserError, match="is gone or has changed"):
        Predictor(first.folder)
    capsys.readouterr()
    main(["table", str(tiny["train_dir"]), "--format=json"])
    rows = json.loads(capsys.readouterr().out)
    assert [("weights_hash=" in row["settings"], row["runs"]) for row in rows] == [(True, 1)] * 2


def test_a_run_finds_its_weights_from_another_folder_or_at_the_hub(run, tmp_path, monkeypatch):
    model = Supervised(**run)
    model.train()
    wanted = Predictor(model.folder).probabilities(IMAGES)
    monkeypatch.chdir(model.folder)
    assert_allclose(Predictor(".").probabilities(IMAGES), wanted)

    moved = (tmp_path / "first").rename(tmp_path / "hub") / "model.safetensors"
    with pytest.raises(UserError, match="is gone or has changed"):
        Predictor(".")
    pinned = {"repository": "a/b", "revision": "abc"}
    pinned["sha256"] = hashlib.sha256(moved.read_bytes()).hexdigest()
    own = TRANSFORMERS["dinov2_small"]._replace(**pinned)
    monkeypatch.setitem(TRANSFORMERS, "dinov2_small", own)
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download",
        lambda repository, _, revision, **__: {("a/b", "abc"): moved}[repository, revision],
    )
    assert_allclose(Predictor(".").probabilities(IMAGES), wanted)


def test_it_suits_a_gpu_also_with_a_gradient_for_the_images(small, tmp_path):
    Contract(VAT, tmp_path, small | {"image_size": 28}).suits_a_gpu()


def test_mistakes_are_named(small, monkeypatch):
    with pytest.raises(UserError, match=r"multiples of 14 pixels, not 96x96.*--image_size=98"):
        built(Supervised, (96, 96, 3), **small)
    save_file({"conv1.weight": np.zeros(3, "f4")}, "first/model.safetensors")
    with pytest.raises(UserError, match="--weights are those of another network"):
        built(Supervised, (14, 14, 1), **small)

    def offline(*_, **__):
        raise FileNotFoundError("no connection")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(UserError, match=r"dinov2-small/resolve/ed25f3a.*its folder as --weights"):
        built(Supervised, (14, 14, 3), arch="dinov2_small")
