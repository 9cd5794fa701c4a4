"""What a run decides by its data: mirroring, the image size, and the remedy for uneven classes."""

import json

import numpy as np
import pytest
from helpers import load, save_pictures, stripes

from algorithms.fixmatch import FixMatch
from algorithms.supervised import Supervised
from libml.augment.views import AugmentSettings
from libml.cli import main
from libml.config.methods import method_names
from libml.training.method import load_method
from libml.training.run import trainer_of


def test_left_and_right_are_told_apart_by_default(tmp_path):
    labels = np.arange(80) % 2
    images = np.random.default_rng(0).integers(0, 60, (80, 8, 8), np.uint8)
    images[labels == 0, :, :4] += 150
    images[labels == 1, :, 4:] += 150
    arrays = {"x_train": images[:40], "y_train": labels[:40], "x_test": images[40:]}
    settings = {"arch": "mlp", "hidden": 16, "train_kimg": 2, "train_dir": tmp_path}
    assert Supervised(**settings).train(**arrays, y_test=labels[40:])["last01"] == 100
    assert Supervised(**settings, flip=True).train(**arrays, y_test=labels[40:])["last01"] < 80


@pytest.mark.parametrize(("name", "wanted"), [("cifar10", True), ("stl10", True), ("svhn", False)])
def test_the_papers_data_is_mirrored_as_in_the_papers(name, wanted):
    settings = [AugmentSettings(augment="d", flip=flip) for flip in (None, wanted, not wanted)]
    by_default, same, other = (one.policies(name) for one in settings)
    assert by_default == same != other


def test_the_token_that_only_mirrors_asks_for_it():
    by_default, same = (AugmentSettings(augment="m", flip=flip) for flip in (None, True))
    assert by_default.policies("photos") == same.policies("photos")


@pytest.mark.parametrize(
    ("sizes", "wanted"),
    [
        ([(128, 128)] * 5 + [(127, 128)], (128, 128)),
        ([(40, 60)] * 4 + [(900, 700)] * 2, (40, 60)),
        ([(100 + n, 100 - n) for n in range(6)], (102, 97)),
        ([(20 << n, 30 * n + 9) for n in range(6)], (64, 64)),
    ],
)
def test_a_few_odd_files_do_not_decide_the_size(sizes, wanted, tmp_path):
    images = [np.full((*size, 1), 40 * n, np.uint8) for n, size in enumerate(sizes)]
    save_pictures(tmp_path, images, [f"{'ab'[n % 2]}/{n}.png" for n in range(6)])
    assert load(tmp_path).shape == (*wanted, 1)


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "uneven.npz"
    np.savez(path, **stripes() | {"y_train": np.repeat([0, 1, 2, -1], [30, 8, 3, 49])})
    return str(path)


def remedy(method, dataset, **settings):
    (trainer := trainer_of(method(dataset=dataset, **settings))).images()
    step = trainer.settings.step
    return step.training.balance_classes, step.imbalance.imbalance


@pytest.mark.parametrize("name", sorted(set(method_names()) - {"autoencoder", "supervised"}))
def test_uneven_labels_switch_the_whole_remedy_on(name, uneven, stripes_npz):
    assert remedy(load_method(name), uneven) == (True, "abc")
    assert remedy(load_method(name), stripes_npz) == (False, "no")


@pytest.mark.parametrize(
    ("method", "given", "wanted"),
    [
        (Supervised, {}, (False, "adjust")),
        (Supervised, {"preset": "frozen"}, (False, "no")),
        (FixMatch, {"preset": "frozen"}, (True, "no")),
        (FixMatch, {"preset": "adapt"}, (True, "no")),
        (FixMatch, {"preset": "laine2017"}, (False, "no")),
        (FixMatch, {"imbalance": "no"}, (False, "no")),
        (FixMatch, {"imbalance": "simpro"}, (False, "simpro")),
        (FixMatch, {"balance_classes": False}, (False, "abc")),
    ],
)
def test_flags_and_presets_have_the_last_word(method, given, wanted, uneven):
    assert remedy(method, uneven, **given) == wanted


def test_a_sweeps_table_knows_a_run_that_got_the_remedy(uneven, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    flags = f"method = 'pi_model'\ndataset = '{uneven}'\narch = 'mlp'\nhidden = 4\ntrain_kimg = 1"
    (tmp_path / "s.toml").write_text(f"[flags]\n{flags}\n[grid]\nimbalance = ['auto', 'no']")
    main(["sweep", "s.toml", "--index=0"])
    assert "--balance_classes; --imbalance=abc" in " ".join(capsys.readouterr().out.split())
    main(["table", "s.toml", "--format=json"])
    rows = json.loads(capsys.readouterr().out)
    assert {("imbalance=no" in row["settings"], row["runs"]) for row in rows} == {(0, 1), (1, 0)}
