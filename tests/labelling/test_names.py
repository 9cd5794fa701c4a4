"""Classes that have names and no labels, and the search by words."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import NAMES, read_rows, write_rows

from fewlabels import Pile, Predictor, UserError
from libml.cli import main
from libml.data.class_names import read_names, text_for
from libml.networks import weights

TRAIN = ["train", "label_spreading", "--preset=frozen", "--train_dir=runs"]
LOCATED = weights.located


def labels(pile):
    return {row["path"]: row["label"] for row in pile.labels()}


def test_a_pile_has_guesses_before_any_answer_and_keeps_its_names(knowing):
    pile = Pile("pile", names=NAMES)
    assert labels(pile) == knowing and pile.classes() == list(NAMES)
    assert {row["source"] for row in pile.labels()} == {"model"}
    assert np.isnan(pile.accuracy().estimate) and pile.accuracy().at_least == 0
    assert pile.ask(5) == Pile("pile", "without").ask(5)
    assert labels(Pile("pile")) == knowing
    assert Predictor(pile.train()).predict(list(knowing)).tolist() == list(knowing.values())
    pile.answer({path: knowing[path] for path in pile.check(80)})
    assert pile.accuracy().at_least > 95
    assert Pile("pile", "other", names=NAMES) and not Pile("pile", "other", names=[]).classes()


def test_a_description_stands_in_for_a_name_and_outlasts_a_change_of_it(knowing):
    pile = Pile("pile", names=(names := {"a": "rows", "b": "columns", "plain": ""}))
    pile.rename("a", "A")
    wanted = {path: {"rows": "A", "columns": "b"}.get(one, one) for path, one in knowing.items()}
    assert labels(pile) == labels(Pile("pile", names=names)) == wanted
    pile.merge("b", "plain")
    assert pile.classes() == ["A", "plain"]
    pile.remove("A")
    assert pile.classes() == ["plain"] and pile.undo() and pile.undo() and labels(pile) == wanted


@pytest.mark.parametrize("names", [NAMES[1:] + NAMES[:1], ("x", "y", "z")])
def test_answers_overrule_names_that_mislead_or_mean_nothing(knowing, names):
    truth = {path: names[NAMES.index(one)] for path, one in knowing.items()}
    pile = Pile("pile", names=names)
    assert labels(pile) != truth
    pile.answer({path: one for one, path in {v: k for k, v in truth.items()}.items()})
    assert labels(pile) == truth


def test_a_class_keeps_its_images_while_only_others_have_answers(knowing):
    pile = Pile("pile", names=NAMES)
    pile.answer(dict([pair for pair in knowing.items() if pair[1] != "plain"][:10]))
    assert labels(pile) == knowing


def test_training_needs_no_label_and_every_command_takes_its_run(knowing, capsys):
    main([*TRAIN, "--dataset=pile", "--names=rows, columns, plain"])
    assert "no image has a label" in capsys.readouterr().out
    main(["predict", "runs", str(Path("pile").absolute()), "--output=all.csv"])
    assert {row["path"]: row["label"] for row in read_rows("all.csv")} == knowing
    write_rows("truth.csv", [{"path": k, "label": v} for k, v in knowing.items()])
    main(["evaluate", "runs", "truth.csv"])
    main(["report", "runs"])
    main(["table", "runs"])
    said = capsys.readouterr().out
    assert "100.0%" in said and "baseline" not in said
    assert "by predicted class" in Path("report.html").read_text()
    with pytest.raises(SystemExit):
        main(["evaluate", "runs"])
    assert "no labelled images" in capsys.readouterr().err


def test_training_joins_names_and_some_labels(knowing, capsys):
    some = [{"path": k, "label": v.title()} for k, v in knowing.items() if v != "plain"][:8]
    write_rows("some.csv", some)
    main(
        [
            *TRAIN,
            "--dataset=some.csv",
            "--unlisted",
            '--names={"rows": "rows", "columns": "columns", "plain": ""}',
        ]
    )
    assert "by cross-validation over 8" in " ".join(capsys.readouterr().out.split())
    found = Predictor("runs").predict(list(knowing)).tolist()
    assert found == [one if one == "plain" else one.title() for one in knowing.values()]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("fixmatch --preset=frozen --names=a,b", "fixmatch cannot use --names.*label_spreading"),
        ("supervised --preset=frozen --tags", "supervised cannot use --tags.*label_spreading"),
        ("label_spreading --names=a,b", "frozen features and no steps"),
        ("label_spreading --preset=frozen --train_kimg=1 --tags", "frozen features and no steps"),
        ("label_spreading --preset=frozen --names=a,b --class_sizes=equal", "--class_sizes"),
        ("label_spreading --preset=frozen --names=a,b --tags", "one class an image"),
        ("label_spreading --preset=frozen --names=a", "at least two"),
        ("label_spreading --preset=frozen --names=a,A", "twice"),
        ("label_spreading --preset=frozen --names=gone.txt", "Cannot read the names"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(pile, flags, cause, capsys):
    with pytest.raises(SystemExit):
        main(["train", *flags.split(), "--dataset=pile", "--train_dir=runs"])
    assert re.search(cause, capsys.readouterr().err) and not Path("runs").exists()


def test_a_search_ranks_by_the_words(knowing):
    pile = Pile("pile")
    assert [knowing[path] for path in pile.search("columns", 80)] == ["columns"] * 80
    assert sorted(pile.search("rows", 1000)) == sorted(knowing) and pile.search("rows", 0) == []
    with pytest.raises(UserError, match="in words"):
        pile.search(" ")


def test_siglip_is_read_only_when_it_is_used_and_its_work_is_cached(pile, siglip, tmp_path, capsys):
    shutil.move("siglip", "away")
    (opened := Pile("pile", cache_dir=tmp_path / "cache")).answer(dict(list(pile.items())[:3]))
    shutil.move("away", "siglip")
    first = opened.search("a fox", 5)
    assert "240 images through siglip_base" in capsys.readouterr().out
    assert Pile("pile", cache_dir=tmp_path / "cache").search(" a  fox", 5) == first
    assert "through siglip_base" not in capsys.readouterr().out
    assert len(opened.search("a dog", 5)) == 5 and "1 text through" in capsys.readouterr().out


def test_offline_the_size_and_the_way_out_are_named_and_the_pile_still_opens(
    pile, monkeypatch, capsys
):
    def download(*_, local_files_only=False, **__):
        raise FileNotFoundError if local_files_only else ConnectionError("no route")

    local = weights.located
    monkeypatch.setattr(weights, "located", lambda a, *b: (LOCATED if "sig" in a else local)(a, *b))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(UserError, match=r"offline.*813 MB.*--names_weights"):
        Pile("pile", names=NAMES)
    assert "once: 813 MB" in capsys.readouterr().err and Pile("pile").classes() == []


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("", "rose: a red, thorny flower\nsea lake"),
        ("", '{"rose": "a red, thorny flower", "sea lake": null}'),
        ("n.txt", "\ufeffrose:  a red, thorny flower\r\n\r\n sea lake,\r\n"),
        ("n.txt", "rose\ta red, thorny flower\nsea lake\t\n"),
        ("n.csv", 'name,description\nrose,"a red, thorny flower"\nsea lake,\n'),
        ("n.csv", "My classes\n\nid;Description;Name\n1;a red, thorny flower;rose\n2;;sea lake"),
        ("n.csv", "rose;a red, thorny flower\nsea lake;\n"),
    ],
)
def test_names_are_read_as_people_write_them(tmp_path, file, text):
    if file:
        (tmp_path / file).write_bytes(text.encode())
    found = read_names(str(tmp_path / file) if file else text)
    assert found == {"rose": "a red, thorny flower", "sea lake": ""}


def test_a_folders_name_becomes_words():
    assert text_for("01_SeaLake", "") == "a photo of a Sea Lake."
    assert text_for("x", "two roses") == "a photo of two roses."
