"""What a table's cells mean: no label, lists, numbers, predictions, and rows that are held out."""

import json

import pytest
from helpers import load
from shapes import CLASSES, ROWS, TRUTH, found, held_out, only, pictures, table

from libml import UserError


@pytest.fixture(autouse=True)
def _pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pictures()


def labelled(label, column="label"):
    return table(f"path,{column}", lambda n, c: [f"p{n}.png", label(n, c)])


def beside(header, cells):
    return table(f"path,label,{header}", lambda n, c: [f"p{n}.png", c, *cells(n)])


@pytest.mark.parametrize(
    "word", ["NA", "nan", "NaN", "NULL", "N/A", "<NA>", "?", "Unlabelled", "[]", "\\N"]
)
def test_a_word_for_missing_is_no_label(word):
    assert found(labelled(lambda n, c: c if n < 6 else word)) == only(6)
    assert f"{word} means no label" in load("t.csv").source.remark
    assert found("t.csv", decoder="format2")[11] == word


@pytest.mark.parametrize(
    ("word", "classes"),
    [("None", CLASSES), ("-", CLASSES), ("-1", "012"), ("NA", ["EU", "AS", "AF"]), ("?", "ABC")],
)
def test_a_word_that_may_be_a_class_is_asked_about(word, classes):
    labelled(lambda n, _: classes[n % 3] if n < 6 else word)
    with pytest.raises(UserError, match=r"Line 8 .*could be a class or no label.*--missing="):
        load("t.csv")
    assert (found("t.csv", missing=word)[11], found("t.csv", missing="")[11]) == ("", word)


def test_none_is_a_class_where_empty_cells_mean_no_label():
    assert found(labelled(lambda n, c: [c, "None", ""][n // 4]))[5] == "None"


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["0", "1", "0.0", "1.00"], ["0", "1"]),
        (["0.0", "1.0", "NA", ""], ["0", "1"]),
        (["1", "1,0", "2", "007", "7"], ["1", "2", "007", "7"]),
        (["1.0", "1.5", "1.10", "1.1"], ["1.0", "1.1", "1.10", "1.5"]),
        (['["ant"]', "['ant']", "ant", "[odd]"], ["[odd]", "ant"]),
        (["golden retriever", "labrador retriever", "terrier", "bull terrier"], None),
        (["tomato early blight", "tomato late blight", "potato early blight"], None),
        (["good", "very good", "bad", "very bad"], None),
        (["tench, Tinca tinca", "goldfish, Carassius auratus", "A+", "B+"], None),
    ],
)
def test_the_classes_of_some_cells(cells, classes):
    labelled(lambda n, _: cells[n % len(cells)])
    assert load("t.csv").source.classes == (classes or sorted(cells))


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("label", ["ant", "cat", "ant|bee"]),
        ("label", ["ant", "cat", "cat + bee"]),
        ("label", ["ant", "cat", "ant cat"]),
        ("label", ["ant", json.dumps(["ant", "bee"])]),
        ("label", ["clear wood", "clear wood river", "haze wood", "haze wood river", "cloudy"]),
        ("tags", ["ant;bee", "cat"]),
    ],
)
def test_lists_of_tags_are_refused_unless_they_are_meant_as_classes(column, cells):
    labelled(lambda n, _: cells[n % len(cells)], column)
    with pytest.raises(UserError, match=r"several labels.*--one_label"):
        load("t.csv")
    assert len(load("t.csv", one_label=True).source.classes) == len(cells)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("phase", lambda n: ["test" if n > 8 else "train"]),
        (
            "Usage",
            lambda n: [["Training", "PublicTest", "PrivateTest"][max(n - 8, 0) and 1 + n % 2]],
        ),
        ("anything", lambda n: ["Test" * (n > 8)]),
        ("is_test", lambda n: [n > 8]),
        ("is_training_image", lambda n: [int(n < 9)]),
        ("holdout", lambda n: ["yes" if n > 8 else "no"]),
    ],
)
def test_a_column_of_any_name_holds_rows_out(header, cells):
    assert found(beside(header, cells)) == held_out(9)
    assert found("t.csv", split_column="none") == found("t.csv", decoder="format2") == TRUTH


def test_several_columns_of_marks():
    beside("is_train,is_val", lambda n: [n < 6, n > 8])
    assert found("t.csv") == held_out(6) | {n: f"valid {c}" for n, c in ROWS[9:]}


@pytest.mark.parametrize(
    ("header", "cells", "flag"),
    [
        ("partition", lambda n: [2 * (n > 8)], "partition=2"),
        ("use", lambda n: [["train", "train", "dev", "test"][n // 3]], "use=test"),
        ("teil", lambda n: ["test" if n > 8 else "lernen"], "teil=test"),
        ("one,two", lambda n: ["test" * (n < 3), "test" * (n > 8)], "two"),
    ],
)
def test_an_unclear_split_is_refused_and_its_flag_settles_it(header, cells, flag):
    with pytest.raises(UserError, match="--split_column"):
        load(beside(header, cells))
    assert found("t.csv", split_column=flag) == held_out(9)


def test_a_class_called_train_or_a_verdict_of_valid_holds_nothing_out():
    assert found(beside("quality", lambda n: ["valid"])) == TRUTH
    table("path,car,train", lambda n, _: [f"p{n}.png", n % 2, 1 - n % 2])
    assert found("t.csv") == {n: ["train", "car"][n % 2] for n in range(12)}


def test_a_tables_rows_in_a_folder_called_test_are_held_out():
    def path(n, _):
        return f"set/{'test' if n > 8 else 'train'}/{n}.png"

    pictures(path)
    assert found(table("path,label", lambda n, c: [path(n, c)[4:], c], "set/t.csv")) == held_out(9)


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ("object_annotation_status", ("validated", "predicted")),
        ("classificationMethod", ("human", "machine")),
        ("verified", ("TRUE", "FALSE")),
    ],
)
def test_predictions_that_nobody_confirmed_are_no_labels(header, words):
    assert found(beside(header, lambda n: [words[n > 5]])) == only(6)
    assert "6 labels in t.csv are a model's" in load("t.csv").source.warnings[0]


def test_a_row_of_types_is_passed_over():
    rows = [(None, "[t]"), *ROWS]
    table("path,label", lambda n, c: [c if n is None else f"p{n}.png", c], rows=rows)
    assert found("t.csv") == TRUTH


def test_a_column_of_predictions_is_taken_only_when_it_is_named():
    with pytest.raises(UserError, match="--label_column"):
        load(labelled(lambda _, c: c, "predicted_class"))
    assert found("t.csv", label_column="predicted_class") == TRUTH
