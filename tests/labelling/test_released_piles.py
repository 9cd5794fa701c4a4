"""The piles and tables that each release stored open whole."""

import json
import shutil
from pathlib import Path

import pytest
from editing import answers, edited, save_again
from helpers import load

from fewlabels import Pile

RELEASES = Path(__file__).parents[1] / "releases"
PICTURES = "../b7be678/pictures"
IMAGES = {"classes": "given.csv", "tags": PICTURES}
every_pile = pytest.mark.parametrize("kind", IMAGES)


@pytest.fixture(params=sorted(RELEASES.glob("*/piles.json")), ids=lambda path: path.parent.name)
def recorded(request, small, tmp_path, monkeypatch):
    shutil.copytree(RELEASES / "b7be678/pictures", tmp_path / "b7be678/pictures")
    monkeypatch.chdir(shutil.copytree(request.param.parent, tmp_path / "copy"))
    shutil.copytree(tmp_path / "first", "first")
    return json.loads(request.param.read_text("utf-8"))


@every_pile
def test_it_has_its_answers_its_check_and_its_history(recorded, kind):
    wanted, record = recorded[kind], Path(kind, "answers.jsonl")
    assert load(f"{kind}/labels.csv", tags=kind == "tags").source.digest == wanted["digest"]
    before = record.read_bytes()
    for _ in "at first", "again":
        assert answers(pile := Pile(IMAGES[kind], kind)) == wanted["answers"]
        assert pile.classes() == wanted["classes"] and len(pile.labels()) == wanted["rows"]
        assert pile.accuracy().at_least == pytest.approx(wanted["at_least"])
    assert record.read_bytes().startswith(before.replace(b'{"format":1}', b'{"format":2}'))
    assert not list(Path(kind).glob("labels_*"))
    assert pile.undo() and len(answers(pile)) == len(wanted["answers"]) - 20


@every_pile
def test_its_table_restores_an_emptied_record_or_starts_another_pile(recorded, kind):
    settings = {"tags": kind == "tags", "weights": "first", "image_size": 28}
    assert answers(Pile(f"{kind}/labels.csv", "new", **settings)) == recorded[kind]["answers"]
    Path(kind, "answers.jsonl").write_text("")
    assert answers(Pile(IMAGES[kind], kind, **settings)) == recorded[kind]["answers"]


@every_pile
def test_its_pictures_may_have_been_saved_again(recorded, kind):
    for path in Path(PICTURES).iterdir():
        save_again(path)
    assert answers(Pile(IMAGES[kind], kind)) == recorded[kind]["answers"]


def test_an_edited_table_with_no_stamps_reverts_nothing(recorded, capsys):
    mine = edited("classes/labels.csv", {"02.png": "new"}, "classes/mine.csv")
    Pile("given.csv", "classes").answer({f"{PICTURES}/04.png": "b"})
    assert answers(Pile(mine)) == recorded["classes"]["answers"] | {"02.png": "new", "04.png": "b"}
    assert "such as that of 04.png, were changed in the pile" in capsys.readouterr().err
