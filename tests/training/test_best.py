"""The checkpoint that is best on the validation images."""

import json

import pytest
from helpers import evaluated

from fewlabels import Supervised
from libml.cli import main
from libml.store.checkpoints import Checkpoint
from libml.training.evaluation import Evaluator


def test_validation_chooses_it_and_it_outlasts_later_checkpoints(tiny, monkeypatch, capsys):
    scores, real = iter([(50, 10), (70, 20), (70, 30), (60, 99), (40, 40)]), []
    usual = Evaluator.__call__

    def scripted(self, *given):
        real.append(usual(self, *given))
        return real[-1] | dict(zip(("accuracy/valid", "accuracy"), next(scores), strict=True))

    monkeypatch.setattr(Evaluator, "__call__", scripted)
    (model := Supervised(**tiny | {"train_kimg": 5, "save_kimg": 5, "keep_ckpt": 1})).train()
    (best,) = (model.folder / "best").iterdir()
    assert best.name == "model.ckpt-0000003072.npz" and len(Checkpoint.read(best).reports) == 3
    assert evaluated(best)["test"] == pytest.approx(real[2]["accuracy"], abs=0.01)
    capsys.readouterr()
    main(["table", str(model.folder), "--best", "--format=json"])
    (row,) = json.loads(capsys.readouterr().out)
    assert (row["test_at_best_valid"], row["last01"]) == (30, 40)

    max(model.folder.glob("tf/*.npz")).write_text("Only the best one is read.")
    main(["export", str(model.folder), "--best", f"--output={model.folder}/best.keras"])
    assert (model.folder / "best.keras").exists()


def test_a_best_that_a_resumed_run_never_reaches_is_dropped(tiny, monkeypatch):
    scores = iter([80, 10, 20, 90, RuntimeError("Killed"), 20, 20])

    def scripted(*_):
        if isinstance(score := next(scores), Exception):
            raise score
        return {"accuracy/valid": score, "accuracy/balanced/valid": score}

    monkeypatch.setattr(Evaluator, "__call__", scripted)
    model = Supervised(**tiny | {"train_kimg": 5, "save_kimg": 3})
    with pytest.raises(RuntimeError, match="Killed"):
        model.train()
    assert [path.stem[-4:] for path in sorted(tiny["train_dir"].glob("*/best/*"))] == [
        "1024",
        "4096",
    ]
    model.train()
    assert [path.stem[-4:] for path in (model.folder / "best").iterdir()] == ["1024"]


def test_without_validation_images_there_is_none(tiny, capsys):
    (model := Supervised(**tiny | {"dataset": tiny["dataset"].replace("@12-6", "@12-0")})).train()
    for command in ["table"], ["evaluate"]:
        with pytest.raises(SystemExit):
            main([*command, str(model.folder), "--best"])
        assert "validation" in capsys.readouterr().err
