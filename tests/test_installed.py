"""The package as users install it, run outside the checkout, and the accuracy that it promises."""

import json
import statistics

import pytest
from processes import installed, run, started

from algorithms.fixmatch import FixMatch
from algorithms.supervised import Supervised
from fewlabels import Pile

pytestmark = pytest.mark.slow


def test_installed_package_trains_and_labels(tmp_path, pile, page):
    venv = installed(tmp_path)
    flags = "--dataset=digits.1@40-0", "--preset=quick", "--train_kimg=4"
    run(venv / "bin/fewlabels", "train", "pseudo_label", *flags, cwd=tmp_path)
    (row,) = json.loads(run(venv / "bin/fewlabels", "table", ".", "--format=json", cwd=tmp_path))
    assert row["last01"] > 50

    Pile("pile", weights="first", quantize=False)  # Its features need no network now.
    with started(venv / "bin/fewlabels", "label", "pile", "--noopen", "--port=0") as process:
        page.goto(process.stdout.readline().split()[1])
        page.wait_for_selector(".cursor")
        page.wait_for_function("() => document.querySelector('.cursor img').naturalWidth")
        page.wait_for_timeout(1000)  # It takes no answer for an image that has only just come.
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
