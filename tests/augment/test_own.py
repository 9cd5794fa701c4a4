"""A user's NumPy function in `--augment`."""

import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import long_unless, prepared, raw_step
from numpy.testing import assert_allclose, assert_array_equal
from processes import assert_close_runs, outcome

from fewlabels import FixMatch, UserError
from libml.augment.policies import tokens_of
from libml.cli import main
from libml.config.methods import method_names
from libml.training.method import load_method

MODULE = """
import numpy as np

def invert(image, rng):
    image[...] = 255 - image
    return image

def speckle(image, rng):
    return np.where(rng.random(image.shape) < 0.2, 0, image).astype(np.uint8)

def floats(image, rng):
    return image / 255

def halved(image, rng):
    return image[::2]
"""


@pytest.fixture(autouse=True)
def _in_the_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("octave.py").write_text(MODULE)
    yield
    sys.modules.pop("octave", None)


@pytest.mark.parametrize(
    "tokens",
    [
        ["d", "d", "mine:f"],
        ["x:f", "d", "data.mine:f", "rac"],
        ["ra", "race.x:f", "r2_9_50"],
        ["d", "typo", "d"],
        ["d", ""],
    ],
)
def test_dots_part_tokens_but_not_a_packages_name(tokens):
    assert tokens_of(".".join(tokens)) == tokens


def test_the_function_alone_makes_its_view(tiny):
    step = FixMatch(augment="x.x.octave:invert", **tiny).inspect_step()
    assert_allclose(step.u.strong, -step.u.weak, atol=1e-6)
    assert np.ptp(step.u.weak) > 1


def test_views_and_steps_have_their_own_numbers_wherever_blocks_end(tiny):
    augment = "octave:speckle.octave:speckle.octave:speckle"
    _, feed = prepared(FixMatch, augment=augment, **tiny)
    whole, later = feed.block(0, 3), feed.block(2, 1)
    assert_array_equal(whole["u/1"][2], later["u/1"][0])
    dark = [whole[key][step] == 0 for key in ("u/0", "u/1") for step in (0, 1)]
    assert all((dark[0] & other).mean() < 0.06 for other in dark[1:])


@pytest.mark.parametrize(
    "name", [long_unless(name in ("supervised", "mixmatch"), name) for name in method_names()]
)
@pytest.mark.slow
def test_every_method_takes_one_for_every_view(name, tiny):
    method = load_method(name)
    count = max(method().views.labeled + method().views.unlabeled) + 1
    given = {key: value for key, value in tiny.items() if key in method.fields()}
    model, feed = prepared(method, augment=".".join(["octave:invert"] * count), **given)
    raw, step = raw_step(feed, 0), model._step
    x, u, *_ = step.recorded(raw)
    for batch, pixels in (x, raw["x"]), (u, raw["u"]):
        for view in batch.views:
            assert_allclose(view, 1 - pixels.numpy() / 127.5, atol=1e-6)
    assert np.isfinite(step(raw)["losses/total"])


def test_a_run_resumes_from_its_copy_and_an_edit_gives_a_new_run(tiny, tmp_path):
    tiny |= {"augment": "d.d.octave:speckle", "uratio": 1, "confidence": 0}
    whole, paused = FixMatch(**tiny | {"train_dir": tmp_path / "whole"}), FixMatch(**tiny)
    whole.train()
    paused.train(on_report=lambda _: True)
    Path("octave.py").write_text(MODULE.replace("0.2", "0.5"))
    del sys.modules["octave"]
    main(["resume", str(paused.folder)])
    assert outcome(paused.folder) == outcome(whole.folder)
    (edited := FixMatch(**tiny)).train()
    assert edited.folder != paused.folder and outcome(edited.folder) != outcome(whole.folder)
    main(["report", str(whole.folder)])
    assert "Weak: d" in Path("report.html").read_text("utf-8")


@pytest.mark.slow
def test_xla_gives_the_same_run(tiny):
    tiny |= {"augment": "d.d.octave:speckle", "uratio": 1, "confidence": 0}
    models = [FixMatch(xla=xla, rerun=str(xla), **tiny | {"batch": 512}) for xla in (False, True)]
    for model in models:
        model.train()
    assert_close_runs(*(model.folder for model in models))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("octave:floats", "returned float64"),
        ("octave:halved", r"shape \(4, 8, 3\)"),
        ("octave:absent", "has no attribute 'absent'"),
        ("absent:invert", "Cannot import absent:invert of --augment"),
        ("octave:np", "must be a function"),
    ],
)
def test_a_mistake_is_named(name, words, tiny):
    with pytest.raises(UserError, match=words):
        FixMatch(augment=f"d.d.{name}", **tiny).train()
