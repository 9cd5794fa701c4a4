"""The package as users install it, run outside the checkout, and the accuracy that it promises."""

import json
import site
import statistics
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from processes import started

from algorithms.fixmatch import FixMatch
from algorithms.supervised import Supervised
from fewlabels import Pile

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_installed_package_trains_and_labels(tmp_path, pile, page):
    """From git, by way of a wheel, as pip does it."""
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", f"git+{ROOT.as_uri()}", cwd=tmp_path)
    (package,) = tmp_path.glob("*.whl")
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", venv, cwd=tmp_path)
    run(venv / "bin/pip", "install", "--no-deps", package, cwd=tmp_path)
    # Borrow the dependencies. A folder named in a .pth file does not bring the editable install.
    packages = Path(sysconfig.get_path("purelib", vars={"base": venv}))
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    where = run(venv / "bin/python", "-c", "import libml; print(libml.__file__)", cwd=tmp_path)
    assert Path(where).is_relative_to(venv)

    flags = "--dataset=digits.1@40-0", "--preset=quick", "--train_kimg=4"
    run(venv / "bin/fewlabels", "train", "pseudo_label", *flags, cwd=tmp_path)
    (row,) = json.loads(run(venv / "bin/fewlabels", "table", ".", "--format=json", cwd=tmp_path))
    assert row["last01"] > 50

    Pile("pile", weights="first", quantize=False)  # Its features need no network now.
    with started(venv / "bin/fewlabels", "label", "pile", "--noopen", "--port=0") as process:
        page.goto(process.stdout.readline().split()[1])
        page.wait_for_selector(".cursor")
        page.keyboard.type("rose\n")
        page.wait_for_function("() => isIdle()")
        assert page.inner_text("#standing").startswith("1 answer.")


@pytest.mark.parametrize("splits", [[2], pytest.param([1, 2, 3], marks=pytest.mark.long)], ids=str)
def test_quick_fixmatch_on_digits_reaches_94_percent_and_beats_labels_only(splits, tmp_path):
    def mean_accuracy(method):
        runs = [
            method(dataset=f"digits.{split}@40-0", preset="quick", train_dir=tmp_path)
            for split in splits
        ]
        return statistics.mean(model.train()["last01"] for model in runs)

    fixmatch = mean_accuracy(FixMatch)
    assert fixmatch >= 94
    assert fixmatch > mean_accuracy(Supervised) + 5
