"""Opening a pile loses nothing and invents nothing, and an estimate is only of what was checked."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from editing import TABLE, answers, save_again, sort_into
from helpers import PILE, TAGS, read_rows, save_pictures
from PIL import Image

from fewlabels import Pile
from libml.cli import main

RECORD = Path("pile_labels/answers.jsonl")


@pytest.fixture
def truth(pile, monkeypatch):
    monkeypatch.setattr("libml.labelling.session._generator", lambda: np.random.default_rng(0))
    return {str(Path(path).absolute()): label for path, label in pile.items()}


def checked(truth, images="pile", **settings):
    pile = Pile(images, "pile_labels", **settings)
    for ask in (lambda: pile.ask(24)), (lambda: pile.check(60)):
        pile.answer({path: truth[path] for path in ask()})
    assert pile.accuracy().estimate > 95
    return pile


def damaged(lines, how):
    return {
        "empty": [],
        "cut": [*lines[:4], lines[4][:30]],
        "no first line": lines[1:],
        "no line": [*lines[:4], *lines[5:]],
        "garbled": [*lines[:4], "\0\0" + lines[4][9:], *lines[5:]],
        "garbled undo": [*lines[:-1], '{"do":"und\n'],
        "no keys": [*lines[:4], '{"do": "answer"}\n', *lines[5:]],
    }[how]


@pytest.mark.parametrize(
    "how",
    ["gone", "empty", "cut", "no first line", "no line", "garbled", "garbled undo", "no keys"],
)
def test_the_table_restores_what_the_record_has_lost(pile, how):
    first = Pile("pile", image_size=28)
    for number, label in enumerate("abab"):
        first.answer({f"pile/00{number}.png": label})
    first.rename("a", "A")
    first.answer({"pile/001.png": "slip", "pile/009.png": "slip"})
    first.undo()
    wanted, lines = answers(first), RECORD.read_text().splitlines(keepends=True)
    RECORD.unlink() if how == "gone" else RECORD.write_text("".join(damaged(lines, how)))
    for _ in "restored", "kept":
        assert answers(again := Pile("pile")) == wanted and again.classes() == first.classes()
    assert '"image_size":28' in RECORD.read_text()
    assert len(list(RECORD.parent.glob("*kept*"))) == (how != "no first line")


def test_a_record_that_is_emptied_while_the_pile_is_open_keeps_old_and_new_answers(pile):
    sort_into("sorted", dict(zip(pile, "abab", strict=False)))
    first = Pile("sorted", "pile_labels", subfolders="classes")
    first.answer({"sorted/a/000.png": "mended"})
    wanted = answers(first) | {"001.png": "new"}
    RECORD.write_text("")
    first.answer({"sorted/b/001.png": "new"})
    assert answers(first) == wanted
    RECORD.write_text("")
    assert (
        answers(Pile("sorted", "pile_labels")) == answers(Pile("sorted", "pile_labels")) == wanted
    )


def test_tags_are_restored_too(tags):
    (pile := Pile("tagged", "pile_labels", tags=True)).answer(dict(list(tags.items())[:20]))
    pile.answer({(path := list(tags)[30]): {TAGS[2]: True}})
    wanted = answers(pile)
    RECORD.write_text("")
    pile = Pile("tagged", "pile_labels")
    assert answers(pile) == wanted and pile.probabilities()[path][TAGS[2]] == 1


def test_a_table_whose_pictures_have_moved_is_kept_if_it_is_the_last_copy(pile):
    Pile("pile").answer({"pile/000.png": "a"})
    rows = read_rows(TABLE)
    RECORD.write_text("")
    Pile(shutil.move("pile", "moved"), "pile_labels")
    assert read_rows("pile_labels/labels_kept_1.csv") == rows


@pytest.mark.parametrize("pool", ["unsorted", "unlabeled"])
def test_folders_beside_an_unsorted_one_give_no_answers(pile, pool):
    sort_into(
        "photos", {path: ["Holiday", "From Anna", pool][n % 3] for n, path in enumerate(pile)}
    )
    assert not answers(Pile("photos"))
    main(["suggest", "photos", "--random", "--count=1", "--output=next.csv", "--folder=other"])
    assert any(row["label"] for row in read_rows("next.csv")) == (pool == "unlabeled")


@pytest.mark.parametrize("also", ["nothing", "a copy", "a new name", "colour", "another size"])
def test_pictures_that_are_saved_again_keep_their_answers_and_the_check(truth, also):
    if also == "colour":
        for path in truth:
            Image.open(path).convert("L").save(path)
    if also == "a copy":
        for path in list(truth):
            truth[shutil.copy(path, path.replace(".png", "b.png"))] = truth[path]
    pile = checked(truth)
    before, accuracy = answers(pile), pile.accuracy()
    for path in (path for path in truth if not path.endswith("b.png")):
        save_again(path)
        if also == "a new name":
            Path(path).rename(path.replace(".png", "x.png"))
    if also == "colour":
        save_pictures(Path("pile"), PILE["x_train"][:1] // 2, ["new.png"])
    for _ in "at once", "later":
        pile = Pile("pile", image_size=28) if also == "another size" else Pile("pile")
        assert {name.replace("x", ""): label for name, label in answers(pile).items()} == before
        assert pile.accuracy() == pytest.approx(accuracy, abs=0.5)


def test_a_blank_picture_inherits_no_answer_and_nor_does_an_old_twin(pile):
    save_again(shutil.copy("pile/000.png", "pile/twin.png"))
    Image.new("RGB", (14, 14)).save("pile/dark.png")
    Pile("pile").answer({"pile/000.png": "a", "pile/dark.png": "b"})
    Image.new("RGB", (20, 20)).save("pile/other.png")
    assert answers(Pile("pile")) == {"000.png": "a", "dark.png": "b"}


def test_class_folders_lose_the_copies_of_deleted_pictures_but_keep_them_aside(truth, tags):
    checked(truth).copy_into("classes")
    Pile("tagged", "other").copy_into("classes")
    original = Path("pile/000.png").read_bytes()
    Path("pile/000.png").unlink()
    Pile("pile").copy_into("classes")
    copies = [path.read_bytes() for path in Path("classes").glob("*/*")]
    assert len(copies) == len(truth) - 1 + len(tags) and original not in copies
    assert [path.read_bytes() for path in Path("pile_labels/removed").glob("*/*")] == [original]


def test_there_is_no_estimate_for_images_that_no_check_has_covered(truth):
    checked(truth)
    others = np.random.default_rng(0).integers(0, 255, (100, 14, 14, 3), np.uint8)
    save_pictures(Path("pile/later"), others[:1], ["0.png"])
    assert 95 < Pile("pile").accuracy().estimate <= 100 * 240 / 241
    save_pictures(Path("pile/later"), others, [f"{n}.png" for n in range(100)])
    estimate, at_least = Pile("pile").accuracy()
    assert math.isnan(estimate) and 60 < at_least < 100 * 240 / 340


def test_a_late_tag_is_told_of_and_ends_the_check(truth, tags, capsys):
    pile = checked(tags, "tagged", tags=True)
    done = answers(pile)
    pile.answer({pile.ask(1)[0]: {"late": True}})
    assert "'late' is not known for 84 images" in capsys.readouterr().err
    assert math.isnan(pile.accuracy().estimate) and pile.accuracy().at_least == 0
    earlier = [Path(path).name in done for path in pile.check(100)]
    assert 0.3 < np.mean(earlier) < 0.7  # As in the whole pile.


def test_text_with_commas_is_several_tags_unless_it_is_a_known_one(tags):
    (pile := Pile("tagged", tags=True)).answer({"tagged/000.png": ["a, b"]})
    pile.answer({"tagged/001.png": "cars, trees", "tagged/002.png": "a, b"})
    assert list(answers(pile).values()) == [["a, b"], ["cars", "trees"], ["a, b"]]


def test_a_tag_that_was_only_switched_on_is_not_guessed_for_every_image(tags):
    pile = Pile("tagged", tags=True)
    pile.answer({path: {tag: True} for path, tag in zip(tags, TAGS, strict=False)})
    assert sum(len(row["label"]) for row in pile.labels()) == len(TAGS)
