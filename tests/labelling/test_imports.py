"""An import takes only what was edited, as one step that can be undone."""

import shutil
from pathlib import Path

import pytest
from editing import TABLE, answers, edited, sort_into
from helpers import TAGS, load, read_rows, write_rows
from test_sent import answered

from fewlabels import Pile, UserError
from libml.cli import main

FIRST = {"000.png": "a", "001.png": "a", "002.png": "b", "003.png": "b"}


@pytest.fixture
def begun(pile):
    (begun := Pile("pile")).answer({f"pile/{name}": label for name, label in FIRST.items()})
    return begun


@pytest.fixture
def sorted_folder(pile):
    sort_into("sorted", {path: "ab"[n % 2] for n, path in enumerate(list(pile)[:40])})
    return Pile("sorted", "pile_labels", subfolders="classes")


def test_an_old_table_reverts_no_correction_and_undo_takes_back_just_the_import(begun):
    mine = edited(TABLE, {"000.png": "c", "010.png": "b"}, "pile_labels/mine.csv")
    begun.answer({"pile/001.png": "b"})
    corrected = FIRST | {"001.png": "b"}
    assert answers(Pile(mine)) == corrected | {"000.png": "c", "010.png": "b"}
    assert begun.undo() and answers(begun) == corrected
    assert answers(Pile(shutil.copy(mine, "pile_labels/again.csv"))) == corrected
    assert begun.redo() and answers(begun)["000.png"] == "c"


def test_a_spreadsheet_saves_an_old_version_over_the_table(begun, capsys):
    rows = read_rows(edited(TABLE, {"000.png": "c"}, "open_in_a_spreadsheet.csv"))
    begun.answer({"pile/001.png": "b"})
    begun.rename("b", "B")
    write_rows(TABLE, sorted(rows, key=lambda row: row["confidence"]))
    capsys.readouterr()
    wanted = {"000.png": "c", "001.png": "B", "002.png": "B", "003.png": "B"}
    assert answers(Pile(TABLE)) == wanted and "To take in" not in capsys.readouterr().err


def test_every_kind_of_edit_counts_and_a_renamed_class_is_followed(begun):
    guess = next(row["label"] for row in read_rows(TABLE) if row["path"].endswith("011.png"))
    changes = {"000.png": {"label": ""}, "001.png": {"source": "model"}, "002.png": "a"}
    changes |= {"010.png": {"label": "typed"}, "011.png": {"source": "person"}}
    mine = edited(TABLE, changes, "pile_labels/mine.csv")
    assert len(load(mine).labeled) == 4  # Training reads those edits in the same way.
    begun.rename("a", "A")
    wanted = {"002.png": "A", "003.png": "b", "010.png": "typed"}
    assert answers(Pile(mine)) == wanted | {"011.png": guess.replace("a", "A")}


def test_rows_whose_files_were_renumbered_give_no_answers_to_other_pictures(begun, capsys):
    mine = edited(TABLE, {"010.png": "c"}, "pile_labels/mine.csv")
    Path("pile/000.png").unlink()
    for number in range(1, 240):
        Path(f"pile/{number:03}.png").rename(f"pile/{number - 1:03}.png")
    assert answers(Pile(mine)) == {"000.png": "a", "001.png": "b", "002.png": "b"}
    assert "5 files, such as" in capsys.readouterr().err


def test_a_name_that_was_merged_away_can_be_typed_again(begun):
    begun.merge("a", "b")
    assert answers(Pile(edited(TABLE, {"000.png": "a"})))["000.png"] == "a"


def test_an_edit_back_to_the_folders_own_label_counts(sorted_folder):
    sorted_folder.answer({"sorted/a/000.png": "b"})
    assert answers(Pile(edited(TABLE, {"000.png": "a"})))["000.png"] == "a"


def test_mended_labels_outlast_an_import_and_a_move_of_the_sorted_folder(sorted_folder):
    sorted_folder.answer(dict.fromkeys(sorted(Path("sorted/a").iterdir())[:15], "b"))
    mended = answers(sorted_folder) | {"001.png": "c"}
    write_rows("other.csv", [{"path": "sorted/a/000.png", "label": "b"}])
    Pile("other.csv", "pile_labels")
    Pile("sorted", "pile_labels")
    Pile(edited(TABLE, {"001.png": "c"}))
    assert answers(Pile("sorted", "pile_labels")) == mended
    assert answers(Pile(shutil.move("sorted", "moved"), "pile_labels")) == mended
    for old, new in "bd", "db":  # Moving a file is an edit, also back to where it was.
        Path("moved", new).mkdir(exist_ok=True)
        Path("moved", old, "003.png").rename(Path("moved", new, "003.png"))
        shutil.rmtree("moved/d") if new == "b" else None
        assert answers(Pile("moved", "pile_labels")) == mended | {"003.png": new}


def test_a_folders_labels_are_one_step_that_stays_undone(sorted_folder):
    assert len(answers(sorted_folder)) == 40
    assert sorted_folder.undo() and not answers(Pile("sorted", "pile_labels"))


def test_a_name_that_a_spreadsheet_has_changed_makes_no_answers(pile):
    (first := Pile("pile")).answer({"pile/000.png": "007"})
    names = [Path(row["path"]).name for row in read_rows(TABLE) if row["label"] == "007"]
    mine = edited(TABLE, {name: {"label": "7"} for name in names}, "pile_labels/mine.csv")
    with pytest.raises(UserError, match="rows of one class now say '7'"):
        Pile(mine)
    assert answers(first) == {"000.png": "007"}


@pytest.mark.parametrize("column", ["source", "confidence"])
def test_a_table_that_has_lost_a_column_or_its_cells_makes_no_answers(begun, column):
    rows = read_rows(TABLE)
    for change in {column: ""}, {}:
        kept = [{k: v for k, v in row.items() if k != column} | change for row in rows]
        write_rows("pile_labels/mine.csv", kept)
        assert answers(Pile("pile_labels/mine.csv")) == FIRST


def test_a_slip_in_the_source_is_named_and_one_in_the_spaces_is_mended(begun):
    with pytest.raises(UserError, match=r"source is 'modle'"):
        Pile(edited(TABLE, {"010.png": {"source": "modle"}}, "pile_labels/mine.csv"))
    begun.rename("a", "red deer")
    assert answers(Pile(edited(TABLE, {"010.png": "red\xa0deer"})))["010.png"] == "red deer"


def test_an_edit_to_one_copys_row_wins_over_the_others(begun):
    shutil.copy("pile/000.png", "pile/copy.png")
    Pile("pile")
    found = answers(Pile(edited(TABLE, {"copy.png": "c"})))
    assert found["000.png"] == found["copy.png"] == "c"


def test_only_the_edited_rows_of_a_table_of_tags_count(tags):
    paths, (cat, blue, red) = list(tags), TAGS
    (pile := Pile("tagged", "pile_labels", tags=True)).answer({p: tags[p] for p in paths[:20]})
    pile.answer({paths[30]: {red: True}, paths[31]: {red: True}})
    changes = {"000.png": f"{blue}; {red}", "030.png": {"said(red)": "0"}}
    mine = edited(TABLE, changes, "pile_labels/mine.csv")
    pile.answer({paths[1]: [cat, red], paths[31]: {red: False}})
    before = answers(pile)
    assert answers(Pile(mine)) == before | {"000.png": [blue, red]}
    assert [pile.probabilities()[path][red] for path in paths[30:32]] == [0, 0]


def suggest(data, output, *flags):
    main(["suggest", data, "--count=5", f"--output={output}", *flags])
    return {Path(row["path"]).name: row for row in read_rows(output)}


def labelled(rows):
    return {name: row["label"] for name, row in rows.items() if row["label"]}


def test_suggest_and_its_page_share_the_piles_record(begun):
    one = suggest("pile", "one.csv", "--page=one.html")
    assert labelled(one) == FIRST
    Path("downloads").mkdir()
    write_rows("downloads/saved.csv", rows := answered("one.html"))
    begun.answer({"pile/000.png": "c"})
    wanted = FIRST | {"000.png": "c"} | {row["path"]: row["label"] for row in rows}
    assert labelled(suggest("downloads/saved.csv", "two.csv")) == wanted == answers(begun)
    assert {Path(r["path"]).name for r in read_rows(TABLE) if r["source"] == "person"} == {*wanted}
    del wanted["002.png"]
    assert answers(Pile(edited("two.csv", {"002.png": ""}))) == wanted
    assert [path.name for path in Path().glob("*_labels")] == ["pile_labels"]


def test_a_checked_sample_stays_out_of_training_whatever_the_next_round_starts_from(begun):
    sample = list(suggest("pile", "check.csv", "--random"))[:5]
    suggest(edited("check.csv", dict.fromkeys(sample[:4], "a")), "two.csv")
    rows = suggest("pile", "three.csv")
    assert {name for name, row in rows.items() if row["split"] == "check"} == set(sample)
    assert (len(load("three.csv").labeled), len(load("three.csv").valid)) == (4, 4)


def test_a_copy_of_a_test_image_gets_no_label_from_it(pile):
    shutil.copy("pile/000.png", "pile/copy.png")
    rows = [{"path": path, "label": "", "split": ""} for path in [*pile, "pile/copy.png"]]
    write_rows("t.csv", [rows[0] | {"label": "a", "split": "test"}, *rows[1:]])
    assert labelled(suggest("t.csv", "next.csv", "--random")) == {"000.png": "a"}


def test_a_piles_folder_among_the_data_is_no_class(pile, monkeypatch):
    sort_into("sorted", dict(zip(pile, "abab", strict=False)))
    monkeypatch.chdir("sorted")
    write_rows("../t.csv", [{"path": path} for path in pile])
    suggest("../t.csv", "../next.csv", "--random")
    assert Path("t_labels").exists() and load(".").source.classes == ["a", "b"]
