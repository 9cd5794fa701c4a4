"""What a run says while it trains: pseudo-labels, balanced accuracy, and no test set."""

import json
import math

import numpy as np
import pytest
from helpers import built, load, stripes, values

from algorithms.pseudo_label import PseudoLabel
from algorithms.temporal_ensembling import TemporalEnsembling
from libml import Guesses, UserError, tf
from libml.backend.workers import Workers
from libml.cli import main
from libml.training.evaluation import Evaluator
from libml.training.pseudo_labels import PseudoLabelReport
from libml.training.step.recent_guesses import RecentGuesses


def reviewed(data, *steps):
    recent = RecentGuesses()
    for index, probabilities, weights in steps:
        guesses = Guesses(tf.constant(probabilities, tf.float32), tf.constant(weights, tf.float32))
        recent.add(guesses, tf.constant(index, tf.int32))
    return PseudoLabelReport(recent, data, ())


def test_the_figures_by_hand(tmp_path):
    labels = np.array([0, 1, 2, 0, 1, 2, -1] + [-1] * 83)
    np.savez(tmp_path / "set.npz", **stripes() | {"y_train": labels})
    data = load(f"{tmp_path}/set.npz.0@3-0")  # Rows 3 to 5 have a label that training lacks.
    guesses = [[0, 0, 1], [1, 0, 0], [1, 0, 0], [0.25, 0.25, 0.5], [0, 1, 0]]
    review = reviewed(data, ([0, 3, 4, 5, 6], guesses, [1, 1, 1, 0, 1]))
    assert review.scalars() == pytest.approx(
        {
            "pseudo_labels/used": 80,
            "pseudo_labels/classes": 2**1.5,
            "pseudo_labels/entropy": 1.5 * math.log(2) / 5,
            "pseudo_labels/accuracy": 200 / 3,
            "pseudo_labels/accuracy_used": 50,
        }
    )


@pytest.mark.parametrize(
    ("classes", "weight", "warning"),
    [([0, 1, 2], 1, ""), ([2] * 9 + [0], 1, "90% are '2'"), ([0, 1, 2], 0, "No pseudo-label")],
)
def test_only_recent_guesses_count_and_a_fault_is_told_twice(
    stripes_npz, capsys, classes, weight, warning
):
    def step(classes, weight):
        return np.zeros(5000), np.eye(3)[np.resize(classes, 5000)], np.full(5000, weight)

    review = reviewed(load(stripes_npz), step([1], 1), step(classes, weight))
    for last in False, False, True:
        review.warn(review.scalars(), last)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 2 * bool(warning)
    assert all(warning in line for line in lines)


def test_hidden_labels_reach_the_log_and_not_the_weights(tiny, tmp_path):
    outcomes = []
    for turn in 0, 1:
        arrays = stripes()
        arrays["y_train"][:3], arrays["x_train"][:3] = (
            [0, 1, 2],
            arrays["x_test"][np.argsort(arrays["y_test"])[::10]],
        )
        arrays["y_train"][3:] = (arrays["y_train"][3:] + turn) % 3
        np.savez(tmp_path / "set.npz", **arrays)
        model = PseudoLabel(**tiny | {"dataset": f"{tmp_path}/set.npz.0@3-0"}, threshold=0.5)
        model.train()
        last = json.loads((model.folder / "stats/reports.json").read_text())[-1]
        outcomes.append((values(model.state()), last["pseudo_labels/accuracy"]))
    np.testing.assert_equal(outcomes[0][0], outcomes[1][0])
    assert outcomes[0][1] > 60 > outcomes[1][1]


def test_balanced_accuracy_and_a_class_that_training_lacks(tmp_path):
    np.savez(tmp_path / "set.npz", **stripes() | {"y_test": np.repeat([0, 1, 7], [24, 3, 3])})
    always_0 = Evaluator(lambda _: np.zeros((2, 8), int), 8, load(tmp_path / "set.npz"), Workers())
    assert always_0()["accuracy"] == 80
    assert always_0()["accuracy/balanced"] == pytest.approx(100 / 3)


def test_before_the_end_the_raw_weights_see_a_sample_and_the_average_sees_all(tmp_path):
    np.savez(tmp_path / "set.npz", **stripes(8, 3072) | {"y_test": np.repeat([0, 1], [2304, 768])})
    through_both = []

    def both(images):
        through_both.append(len(images))
        return np.repeat([[0], [1]], len(images), axis=1)

    pair = both, lambda images: np.zeros((2, len(images)), int)
    evaluate = Evaluator(both, 8, load(tmp_path / "set.npz"), Workers(), lambda: pair)
    early = evaluate(last=False)
    assert sum(through_both) == 8 + 1024
    assert early["accuracy"] == 75 and early["accuracy/raw"] == pytest.approx(25, abs=3)
    assert evaluate()["accuracy/raw"] == 25


def test_with_no_test_images_there_is_no_test_accuracy_anywhere(tiny, capsys):
    arrays = stripes()
    del tiny["dataset"]
    model = PseudoLabel(**tiny)
    assert model.train(x_train=arrays["x_train"], y_train=arrays["y_train"]) == {}
    assert "Result    no test images, so no test accuracy\n" in capsys.readouterr().out
    assert json.loads((model.folder / "stats/accuracy.json").read_text()) == {}
    assert '"accuracy":' not in (model.folder / "stats/reports.json").read_text()
    main(["table", str(model.folder), "--format=json"])
    (row,) = json.loads(capsys.readouterr().out)
    assert (row["note"], row["last01"]) == ("no test images", None)
    main(["report", str(model.folder), f"--output={model.folder}/report.html"])
    assert "There are no test or validation images" in (model.folder / "report.html").read_text()


def test_too_much_per_example_state_is_refused():
    with pytest.raises(UserError, match="100,000 images and 30,000 classes"):
        built(TemporalEnsembling, (1, 1, 1), 30_000, 100_000, arch="mlp", hidden=1)
