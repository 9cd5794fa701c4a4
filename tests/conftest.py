import gc
import hashlib
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    CLASSES,
    NAMES,
    PILE,
    TAGS,
    made_up,
    made_up_siglip,
    save_pictures,
    stripes,
    tagged,
)
from safetensors.numpy import save_file
from sentencepiece import SentencePieceTrainer
from threadpoolctl import threadpool_limits

from libml import tf
from libml.networks import weights
from libml.networks.pretrained import TRANSFORMERS
from libml.networks.siglip import Siglip

# The tests hold the CPU to its own bits, so they hide any GPU before TensorFlow looks for it.
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
# Their tensors are tiny, and each core has a test of its own.
os.environ |= dict.fromkeys(["TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS"], "1")
# A shell's background job ignores Ctrl-C, and would pass that on to the commands under test.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _few_collections():
    """Tracing makes very many objects, and each full collection would walk all the imports'."""
    tf.keras  # noqa: B018 (loads TensorFlow quietly)
    threadpool_limits(1)
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture(scope="session", autouse=True)
def _private_folders(tmp_path_factory):
    """No test reads or writes the user's own data or caches, or joins the user's cluster."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TFDS_DATA_DIR", str(tmp_path_factory.mktemp("tfds")))
        patch.setattr("libml.networks.settings.prefers_int8", lambda: False)  # On every processor.
        for name in list(os.environ):
            if name.startswith(("ML_DATA", "TF_CONFIG", "SLURM_", "SBATCH_", "SRUN_")):
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def stripes_npz(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "stripes.npz"
    np.savez(path, **stripes())
    return path


@pytest.fixture
def tiny(stripes_npz, tmp_path):
    """Settings for a run of 32 steps that takes a second or two."""
    return {
        "dataset": f"{stripes_npz}.1@12-6",
        "train_dir": tmp_path / "runs",
        "filters": 4,
        "repeat": 1,
        "scales": 1,
        "batch": 64,
        "train_kimg": 2,
        "report_kimg": 1,
        "save_kimg": 1,
    }


@pytest.fixture
def small(tmp_path, monkeypatch):
    """The settings of a small DINOv2, whose weights are in the folder `first`."""
    tf.keras  # noqa: B018 (loads TensorFlow quietly)
    for arch, published in TRANSFORMERS.items():
        monkeypatch.setitem(TRANSFORMERS, arch, published._replace(width=128, blocks=2))
    monkeypatch.chdir(tmp_path)
    Path("first").mkdir()
    save_file(made_up(0), "first/model.safetensors")
    return {"arch": "dinov2_small", "weights": "first"}


@pytest.fixture
def siglip(small, monkeypatch):
    """A small SigLIP in the folder `siglip`, whose tokens are letters."""
    Path("siglip").mkdir()
    save_file(made_up_siglip(), "siglip/model.safetensors")
    letters = {"vocab_size": 30, "model_type": "char", "bos_id": -1, "eos_id": 1, "minloglevel": 2}
    text = iter(["the quick brown fox jumps over a lazy dog"])
    SentencePieceTrainer.train(sentence_iterator=text, model_prefix="siglip/spiece", **letters)
    own = TRANSFORMERS["siglip_base"]
    sha256 = hashlib.sha256(Path("siglip/model.safetensors").read_bytes()).hexdigest()
    own = own._replace(family=own.family._replace(sides=(32,)), sha256=sha256)
    monkeypatch.setitem(TRANSFORMERS, "siglip_base", own)


@pytest.fixture
def pile(small, monkeypatch):
    """A folder with no labels, and a small backbone that every command uses."""
    save_pictures(
        Path("pile"), PILE["x_train"], [f"{i:03}.png" for i in range(len(PILE["x_train"]))]
    )
    own, usual = TRANSFORMERS["dinov2_small"], weights.located
    own = own._replace(family=own.family._replace(sides=(14,)))
    monkeypatch.setitem(TRANSFORMERS, "dinov2_small", own)
    places = {"dinov2_small": "first", "siglip_base": "siglip"}

    def located(arch, _, *name):
        return usual(arch, str(Path(places[arch]).absolute()), *name)

    monkeypatch.setattr(weights, "located", located)
    return {f"pile/{i:03}.png": CLASSES[label] for i, label in enumerate(PILE["y_train"])}


@pytest.fixture
def knowing(pile, siglip, monkeypatch):
    """The pile by its NAMES, with a SigLIP that knows those words and no others."""

    def images(self, places):
        pixels = np.array([self._source.image(row) for row in self._rows[places]], np.float32)
        rows, columns = (np.ptp(pixels.mean(axis=(k, 3)), axis=1) > 100 for k in (2, 1))
        return np.column_stack([rows, columns, ~(rows | columns)]).astype(np.float32)

    def texts(_, texts):
        return np.array([[name in text for name in NAMES] for text in texts], np.float32)

    monkeypatch.setattr(Siglip, "images", images)
    monkeypatch.setattr(Siglip, "texts", texts)
    return {str(Path(path).absolute()): NAMES[CLASSES.index(one)] for path, one in pile.items()}


@pytest.fixture
def tags(pile):
    """The folder `tagged`, with each path's TAGS."""
    images, marks = tagged()
    save_pictures(Path("tagged"), images, names := [f"{i:03}.png" for i in range(len(images))])
    paths = (str(Path("tagged", name).absolute()) for name in names)
    return {path: np.compress(own, TAGS).tolist() for path, own in zip(paths, marks, strict=True)}


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)  # Like every other wait. A busy machine can need over 5 s.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """A tab in which no script may fail, open an alert, or ask another machine for anything."""
    context, events = browser.new_context(viewport={"width": 1100, "height": 700}), []
    local = "file:", "data:", "http://127.0.0.1:", "http://localhost:"
    context.on("weberror", lambda error: events.append(error.error))
    context.on(
        "dialog",
        lambda dialog: dialog.accept() or dialog.type == "beforeunload" or events.append(dialog),
    )
    context.on(
        "request", lambda request: request.url.startswith(local) or events.append(request.url)
    )
    # `driving.pause` moves this clock on, so that a test need not take a person's time.
    context.add_init_script(
        "{ const real = performance.now.bind(performance); window.skipped = 0;"
        "performance.now = () => real() + skipped; }"
    )
    yield context.new_page()
    context.close()
    assert not events
