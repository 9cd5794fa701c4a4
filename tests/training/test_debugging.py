"""`--eager`, `inspect_step`, `on_report` and `--hide_test`."""

import re

import numpy as np
import pytest
from helpers import only_run, values
from numpy.testing import assert_allclose, assert_array_equal
from processes import outcome

from fewlabels import FixMatch, Loss, PseudoLabel, Supervised, UserError, tf
from libml.cli import main
from libml.config.fields import as_flags

SEEN = []


class Headed(PseudoLabel):
    """Its layer is built by the first call of the loss, and has statistics that a call moves."""

    def create_state(self):
        self.head = tf.keras.layers.BatchNormalization()
        self.calls = tf.Variable(0.0, trainable=False)

    def loss(self, x, u):
        self.calls.assign_add(1.0)
        features = self.head(self.embed(x.weak + 0.5), training=True)
        return super().loss(x, u) | {"head": Loss(tf.reduce_mean(features**4, axis=1), 0.01)}


class Peeking(Headed):
    def loss(self, x, u):
        SEEN.append(x.labels.numpy())
        return super().loss(x, u)


class Branching(Supervised):
    def loss(self, x, u):
        return super().loss(x, u) if self.seen > 5 else {}


class Converting(Supervised):
    def loss(self, x, u):
        return {"xe": Loss(np.mean(x.weak))}


class Reading(Supervised):
    def loss(self, x, u):
        return {"xe": Loss(self.seen.numpy())}


def test_eager_runs_plain_python_and_gives_the_graphs_numbers(tiny):
    tiny |= {"batch": 256, "train_kimg": 1, "threshold": 0, "dropout": 0.2}
    graph, eager = Headed(**tiny), Peeking(eager=True, **tiny)
    SEEN.clear()
    assert graph.train() == eager.train()
    assert len(SEEN) == 1 + 4 and set(SEEN[-1]) == {0, 1, 2} and int(eager.calls) == 4
    expected, found = values(graph.state()), values(eager.state())
    for name, array in expected.items():
        assert_allclose(found[name], array, rtol=1e-4, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("method", "text"),
    [
        (Peeking, "SEEN.append(x.labels.numpy())"),
        (Branching, "if self.seen > 5"),
        (Converting, "np.mean(x.weak)"),
        (Reading, "self.seen.numpy()"),
    ],
)
def test_reading_a_traced_tensor_shows_the_line_and_names_the_flag(method, text, tiny, capsys):
    with pytest.raises(SystemExit, match=r"^1$"):
        main(["train", f"{__name__}:{method.__name__}", *as_flags(tiny)])
    first, place, line = capsys.readouterr().err.splitlines()[-3:]
    assert "--eager" in first and re.search(r"test_debugging.py, line \d+", place) and text in line


def test_eager_refuses_xla(tiny):
    with pytest.raises(UserError, match="without --xla"):
        Supervised(eager=True, xla=True, **tiny).train()


@pytest.mark.parametrize("shape", [(8, 8), (8, 1, 8)])
def test_a_loss_refuses_what_broadcasting_makes(shape):
    with pytest.raises(UserError, match=r"(?s)8 by 8.*Loss\(tf.ones\(shape"):
        Loss(tf.ones(shape))
    with pytest.raises(UserError, match="must be a scalar"):
        Loss(tf.ones(8), weight=tf.ones(8))
    for fine in (), (8,), (8, 1), (8, 3), (8, 8, 8, 3):
        assert Loss(tf.ones(fine)).values.shape == fine


def test_inspecting_gives_the_step_that_training_then_takes(tiny):
    tiny |= {"batch": 1024, "train_kimg": 1, "optimizer": "sgd", "momentum": 0, "lr": 0.1}
    model = PseudoLabel(threshold=0, warmup_pos=0, lr_schedule="constant", **tiny)
    step = model.inspect_step()
    assert not tiny["train_dir"].exists() and model.folder is None
    assert step.u.labels is None and step.u.weak.shape == (1024, 8, 8, 3)
    assert isinstance(step.x.index, np.ndarray) and step.terms["pl"].values.shape == (1024,)
    reports = []
    model.train(on_report=reports.append)
    assert reports[0]["losses/pl"] == pytest.approx(step.terms["pl"].values.mean(), rel=1e-5)
    start = np.load(min(model.folder.glob("tf/*.npz")))
    for name, weight in model.classifier.weights.items():
        moved = start[f"classifier/weights/{name}"] - weight.numpy()
        assert_allclose(moved, 0.1 * step.gradients[name], atol=1e-5, err_msg=name)


def test_a_run_pauses_when_asked_is_inspected_there_and_ends_as_if_it_had_not(tiny, tmp_path):
    tiny |= {"train_kimg": 3, "save_kimg": 8, "batch": 128}
    whole, paused, seen = Headed(**tiny | {"train_dir": tmp_path / "whole"}), Headed(**tiny), []
    whole.train(on_report=lambda report: seen.append(report) or "a tracker's handle")
    assert [report["images"] for report in seen] == [1024, 2048, 3072]
    first = paused.inspect_step()
    assert paused.train(on_report=lambda r: r["images"] >= 2048)["last01"] == seen[1]["accuracy"]
    before = values(paused.state())
    later, again = paused.inspect_step(), Headed(**tiny).inspect_step()
    assert not np.array_equal(first.u.index, later.u.index) and int(paused.seen) == 2048
    assert_array_equal(later.terms["xe"].values, again.terms["xe"].values)
    np.testing.assert_equal(values(paused.state()), before)
    paused.train(on_report=seen.append)
    assert seen[3:] == [seen[2]] and outcome(paused.folder) == outcome(whole.folder)


def test_hidden_test_figures_are_recorded_and_not_shown(tiny, capsys):
    seen = []
    scores = FixMatch(hide_test=True, augment="d.d.dc", **tiny).train(on_report=seen.append)
    printed = capsys.readouterr().out
    assert "validation accuracy at the end" in printed and "accuracy/valid" in seen[0]
    assert not re.search(r"test +\d|% test", printed) and "accuracy" not in seen[0]
    assert "last01" in scores and only_run(tiny["train_dir"])
