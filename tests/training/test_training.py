"""Whole runs on a tiny network: what they write, and how they stop."""

import json

import numpy as np
import pytest
from helpers import evaluated, name_of_run, only_run, prepared, stripes, values

from algorithms.pseudo_label import PseudoLabel
from algorithms.supervised import Supervised
from libml import Loss, UserError, launch, tf
from libml.backend.variables import Stateful, variables_in
from libml.backend.workers import Workers
from libml.cli import main
from libml.inference.saved_run import SavedRun
from libml.store.checkpoints import Checkpoint, saved_in
from libml.store.records import medians
from libml.sweeps.results import find_results
from libml.training.evaluation import Evaluator
from libml.training.method import load_method
from libml.training.run import trainer_of
from libml.training.step.length import LengthSettings
from libml.utils import console


@pytest.fixture(scope="module")
def finished(stripes_npz, tmp_path_factory):
    """A run of 103 steps, with a batch size that divides no period."""
    settings = {
        "dataset": f"{stripes_npz}.1@12-9",
        "train_dir": tmp_path_factory.mktemp("runs"),
        **{"filters": 4, "repeat": 1, "scales": 1, "whiten": True, "batch": 50},
        **{"train_kimg": 5, "report_kimg": 2, "save_kimg": 1, "keep_ckpt": 2},
    }
    PseudoLabel(**settings).train()
    return settings, only_run(settings["train_dir"])


def test_a_short_run_reports_its_true_accuracy_on_time_and_at_the_end(finished):
    _, folder = finished
    reports = json.loads((folder / "stats/reports.json").read_text())
    assert [report["images"] for report in reports] == [2050, 4100, 5150]
    assert reports[-1]["accuracy"] == reports[-1]["accuracy/raw"] == 100
    assert [path.name for path in saved_in(folder / "tf")] == [
        "model.ckpt-0000004100.npz",
        "model.ckpt-0000005150.npz",
    ]
    assert json.loads((folder / "args/args.json").read_text())["threshold"] == 0.95
    assert folder.name.startswith("stripes.1@12-9_pseudo_label_")


def test_tensorboard_has_the_originals_tags(finished):
    (path,) = (finished[1] / "tf").glob("events.*")
    events = tf.compat.v1.train.summary_iterator(str(path))
    last = {v.tag: v for event in events if event.step == 5150 for v in event.summary.value}
    assert last.keys() >= {
        *(f"accuracy{a}{b}" for a in ("", "/raw") for b in ("", "/valid", "/train_labeled")),
        *("losses/xe", "losses/pl", "losses/wd", "monitors/lr", "global_step/sec"),
    }
    rate = 0.03 * np.cos(7 * np.pi / 16 * 5100 / 5120)
    assert tf.make_ndarray(last["monitors/lr"].tensor) == pytest.approx(rate, rel=1e-5)


def test_stop_kimg_ends_a_run_part_way_through_its_schedules(finished, tmp_path):
    settings, folder = finished
    stopped = PseudoLabel(**settings | {"train_dir": tmp_path, "stop_kimg": 2})
    stopped.train()
    reports = [json.loads((f / "stats/reports.json").read_text()) for f in (stopped.folder, folder)]
    assert reports[0] == reports[1][:1]
    assert stopped.folder.name != folder.name
    assert [result.status for result in find_results([tmp_path])] == [""]
    assert LengthSettings(train_kimg=1, stop_kimg=2).last_step(pool=9) == 16


def test_a_finished_run_trains_no_further(finished, capsys):
    settings, folder = finished
    before = (folder / "stats/reports.json").read_text()
    assert PseudoLabel(**settings).train()["last01"] == 100
    assert "Finished  by an earlier start" in capsys.readouterr().out
    assert (folder / "stats/reports.json").read_text() == before


def test_eval_ckpt_needs_no_other_flag_and_gives_the_logged_accuracy(tiny, capsys):
    # --repeat goes back from the preset's value to the default, which must not be lost.
    Supervised(**tiny | {"train_kimg": 1, "lr": 0.001, "preset": "quick", "repeat": 4}).train()
    folder = only_run(tiny["train_dir"])
    (report,) = json.loads((folder / "stats/reports.json").read_text())
    assert report["accuracy"] < 100
    for path in folder, folder / "tf/model.ckpt-0000001024":
        capsys.readouterr()
        launch(Supervised, [f"--eval_ckpt={path}"])
        raw, ema = capsys.readouterr().out.splitlines()[-2:]
        assert raw.split()[-2:] == ["test", f"{report['accuracy/raw']:.2f}"]
        assert ema.split()[-2:] == ["test", f"{report['accuracy']:.2f}"]


def test_any_method_evaluates_any_checkpoint(finished, capsys):
    launch(load_method("remixmatch"), [f"--eval_ckpt={finished[1]}"])
    assert (said := capsys.readouterr().out).split()[-2:] == ["test", "100.00"]
    main(["evaluate", str(finished[1])])
    assert capsys.readouterr().out == said


def test_one_object_trains_twice_and_its_own_variables_are_trained(tiny):
    model = load_method("autoencoder")(**tiny, hidden=8)
    model.train()
    first = values(model.state())
    assert first["decoder_bias"].all()
    model.train()
    np.testing.assert_equal(values(model.state()), first)


def test_evaluation_counts_every_test_image_once(finished, tmp_path):
    """More images than a batch holds, with known wrong labels at both ends."""
    arrays = stripes(test=2100)
    wrong = [0, 1, 2099]
    arrays["y_test"][wrong] = (arrays["y_test"][wrong] + 1) % 3
    np.savez(tmp_path / "more.npz", **arrays)
    settings, folder = finished
    scores = evaluated(folder, f"--dataset={tmp_path}/more.npz")
    assert scores == {"labelled": 100, "test": round(100 * 2097 / 2100, 2)}
    trainer = trainer_of(PseudoLabel(**settings | {"dataset": tmp_path / "more.npz"}))
    classifier = SavedRun(folder).classifier
    in_training = Evaluator.of(classifier, trainer.load(), False, Workers())()
    assert in_training["accuracy"] == pytest.approx(100 * 2097 / 2100)


def test_a_run_is_not_continued_under_an_edited_default(finished, monkeypatch):
    monkeypatch.setattr(PseudoLabel, "threshold", 0.5)
    assert name_of_run(PseudoLabel(**finished[0])) != only_run(finished[0]["train_dir"]).name
    same = PseudoLabel(**finished[0], threshold=0.95)
    assert name_of_run(same) == only_run(finished[0]["train_dir"]).name


def test_a_checkpoint_of_another_network_or_other_classes_is_refused(finished, tmp_path, capsys):
    settings, folder = finished
    renamed = {key: array + (key[0] == "y") for key, array in stripes().items()}
    np.savez(tmp_path / "renamed.npz", **renamed)
    with pytest.raises(SystemExit, match="1"):
        evaluated(folder, f"--dataset={tmp_path}/renamed.npz")
    assert "other classes" in capsys.readouterr().err
    with pytest.raises(UserError, match="does not fit these settings"):
        prepared(PseudoLabel, **settings | {"filters": 8, "start_from": folder})


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-100], lambda b: b[:999] + b"xx" + b[1001:], lambda b: b""]
)
def test_a_damaged_checkpoint_is_named(finished, tmp_path, damage):
    path = tmp_path / "model.ckpt-0000000001.npz"
    path.write_bytes(damage(saved_in(finished[1] / "tf")[-1].read_bytes()))
    with pytest.raises(UserError, match=path.name):
        Checkpoint.find(str(tmp_path))


class Exploding(Supervised):
    def loss(self, x, u):
        return super().loss(x, u) | {"bomb": Loss(tf.where(self.seen >= 20 * 64, np.nan, 0.0))}


class Poisoned(Supervised):
    """In the last step the loss is finite, and its gradient is not."""

    def loss(self, x, u):
        bias = self.classifier.weights["dense/bias"]
        zero = bias - tf.stop_gradient(bias)
        return super().loss(x, u) | {
            "root": Loss(tf.sqrt(zero + tf.cast(self.seen < 31 * 64, tf.float32)))
        }


@pytest.mark.parametrize(
    ("method", "message"),
    [(Exploding, "step 21: losses/bomb is nan"), (Poisoned, "step 32: .*bias is not finite")],
)
def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(method, message, tiny):
    with pytest.raises(UserError, match=message):
        method(**tiny).train()
    last = Checkpoint.find(str(only_run(tiny["train_dir"])))
    assert last.arrays["seen"] == 1024
    assert all(np.isfinite(array).all() for array in last.arrays.values())


def test_an_unwritable_train_dir(tiny):
    tiny["train_dir"].write_text("a file")
    with pytest.raises(UserError, match="Cannot create the run folder"):
        Supervised(**tiny).train()


def test_folder_names_tell_experiments_apart_and_nothing_else(tiny, stripes_npz, tmp_path):
    def name(method=PseudoLabel, **changes):
        return name_of_run(method(**tiny | changes))

    (tmp_path / "copy").mkdir()
    np.savez_compressed(tmp_path / "copy/stripes.npz", **stripes())
    arrays = stripes()
    arrays["x_train"][0, 0, 0, 0] ^= 1
    np.savez(tmp_path / "stripes.npz", **arrays)

    same = [
        name(xla=True, save_kimg=7, keep_ckpt=1, train_dir="elsewhere"),
        name(consistency_weight=1, beta1=0.5),
        name(dataset=f"{tmp_path}/copy/stripes.npz.1@12-6"),
    ]
    assert set(same) == {name()}
    others = [
        name(train_kimg=3),
        name(whiten=True),
        name(seed=1),
        name(corrupt_labels=0.5),
        name(image_size=12),
        name(Supervised),
        name(dataset=f"{stripes_npz}.2@12-6"),
        name(dataset=f"{tmp_path}/stripes.npz.1@12-6"),
    ]
    assert len({other[-10:] for other in [name(), *others]}) == 9


def test_state_is_found_wherever_a_method_keeps_it():
    holder, part = Stateful(), Stateful()
    holder._alias = part.rates = tf.Variable(0.0)
    holder.parts, part.owner = {"a": [part]}, holder
    holder.head = tf.keras.layers.Dense(2)
    holder.head.build((1, 3))
    assert variables_in(holder).keys() == {"parts/a/0/rates", "head/0/kernel", "head/1/bias"}


def test_medians():
    assert medians(range(30)) == {"last01": 29, "last10": 24.5, "last20": 19.5, "last50": 14.5}


def test_a_batch_longer_than_a_period_still_advances():
    assert LengthSettings(batch=3000, train_kimg=9).next_due(1, period_kimg=1) == 2


@pytest.mark.parametrize(("total", "warned"), [(64 << 20, True), (64 << 10, False)])
def test_a_run_of_days_says_so_once_and_logs_plain_lines(total, warned, monkeypatch, capsys):
    progress = console.ProgressBar(0, total)
    for step in range(1, 40):
        monkeypatch.setattr(console.time, "monotonic", lambda step=step: 100 + 2.0 * step)
        progress.advance(64 * step)
    out, err = capsys.readouterr()
    assert out.count("about 24.3 days on this machine. A smaller --train_kimg") == warned
    assert out.count("32 labelled images/s") == 2
    assert "\r" not in out + err
