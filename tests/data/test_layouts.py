"""Layouts of real data sets that need a question, a further table, or a folder left out."""

from pathlib import Path

import numpy as np
import pytest
from helpers import load, save_pictures

from libml import UserError
from libml.data.class_names import read_names

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 8, 8, 1), np.uint8)
NAMES = [f"p{n}.png" for n in range(12)]


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, header, cells, rows=range(12)):
    save_pictures(Path("set/images"), IMAGES, NAMES)
    Path("set", path).parent.mkdir(exist_ok=True)
    Path("set", path).write_text("\n".join([header, *map(cells, rows)]).strip())
    return f"set/{path}"


@pytest.mark.parametrize("width", [6, 7, 12])  # The first leaves one space after a long grade.
def test_aligned_columns_are_columns(width):
    grades = "0", "0.333", "1"
    path = write("t.txt", "", lambda n: f"images/p{n}.png {grades[n % 3]:<{width}}{'ab'[n // 6]}")
    with pytest.raises(UserError, match=r"column 2, column 3\. Name one with --label_column"):
        load(path)
    assert load(path, label_column="2").source.classes == list(grades)
    assert load(path, label_column="column 3").source.classes == ["a", "b"]


def test_one_aligned_label_may_have_two_words():
    path = write("t.txt", "", lambda n: f"{f'images/p{n}.png':<20}{('red fox', 'roe deer')[n % 2]}")
    assert load(path).source.classes == ["red fox", "roe deer"]


def test_tags_of_two_words():
    tags = ["red deer", "red fox", "roe deer"]
    path = write(
        "t.csv", "path,tag", lambda n: f"images/p{n % 12}.png,{tags[n % 5 % 3]}", range(15)
    )
    assert load(path, tags=True).source.classes == tags
    write("t.csv", "path,tag", lambda n: f"images/p{n}.png,{tags[n % 3]}")
    with pytest.raises(UserError, match=r"Line 2 .* 'red deer' may be one tag or several"):
        load(path, tags=True)
    assert load(path, tags=True, one_label=True).source.classes == tags


@pytest.mark.parametrize(
    "name",
    ["#recycle", "@Recycle", "$RECYCLE.BIN", "RECYCLER", ".Trash-1000", "#snapshot", "lost+found"],
)
def test_a_recycle_bin_is_no_class(name):
    classes = "recycle", "trash", name, f"trash/{name}"
    save_pictures(Path("set"), IMAGES, [f"{classes[n % 4]}/{n}.png" for n in range(12)])
    data = load("set")
    assert data.source.classes == ["recycle", "trash"] and len(data.labeled) == 6


@pytest.mark.parametrize(
    "channels",
    [("_w1", "_w2", "_w3"), ("-ch1sk1", "-ch2sk1", "-ch3sk1"), ("_red", "_green", "_DAPI")],
)
def test_a_file_for_each_channel(channels):
    names = [f"{'ab'[n // 6]}/B{n // 3:02}{channels[n % 3]}.tif" for n in range(12)]
    save_pictures(Path("set"), IMAGES, names)
    save_pictures(Path("flat"), IMAGES, [name[2:] for name in names])
    Path("flat/labels.csv").write_text("id,label\nB00,a\nB01,a\nB02,b\nB03,b\n")
    for place in "set", "flat", "flat/labels.csv":
        with pytest.raises(UserError, match=r"B00.* seem to be the channels of one picture"):
            load(place)
    assert len(load("set", bands="1").labeled) == 12


def test_colour_pictures_and_numbered_series_are_no_channels():
    names = [f"{'ab'[n // 6]}/shirt{n // 2}_{('red', 'blue')[n % 2]}.png" for n in range(12)]
    save_pictures(Path("colour"), IMAGES.repeat(3, -1) // np.uint8([1, 2, 3]), names)
    save_pictures(Path("grey"), IMAGES, [f"c{n // 6}/w{n}.png" for n in range(12)])
    assert len(load("colour").labeled) == len(load("grey").labeled) == 12


def test_three_tables_for_each_fold():
    for fold in 0, 1:
        for part, rows in ("train", range(6)), ("val", range(6, 8)), ("test", range(8, 12)):
            rows = [(n + 2 * fold) % 12 for n in rows]
            write(
                f"labels/{part}_fold{fold}.csv", "file,label", lambda n: f"p{n}.png,{n % 2}", rows
            )
    with pytest.raises(UserError, match=r"labels/val_fold1\.csv\. .*/labels/\*_fold0\.csv'"):
        load("set")
    assert load("set/labels/train_fold1.csv").source.warnings[-1] == (
        "train_fold1.csv is read without test_fold1.csv and val_fold1.csv. To validate and test on "
        "those, pass --dataset='set/labels/*_fold1.csv'."
    )
    data = load("set/labels/*_fold1.csv")
    assert (len(data.labeled), len(data.valid), data.name.name) == (6, 2, "fold1")
    assert sorted(Path(file).stem for file in data.source.files[8:]) == ["p0", "p1", "p10", "p11"]


@pytest.mark.parametrize("place", ["set", "set/media.csv", "set/seen.csv"])
@pytest.mark.parametrize("flags", [{}, {"path_column": "mediaID", "label_column": "species"}])
def test_labels_in_another_table(place, flags):
    write("media.csv", "mediaID,filePath", lambda n: f"k{n},images/p{n}.png")
    write("seen.csv", "mediaID,species,count", lambda n: f"k{n},{'ab'[n % 2]},1")
    with pytest.raises(UserError, match=r"another table, seen\.csv\. Join .* column mediaID"):
        load(place, **flags)


@pytest.mark.parametrize(
    "text",
    [
        "cat\nred fox\n```\n",
        "The classes:\n```text\ncat\nred fox\n```\nThat is all.",
        '```json\r\n["cat", "red fox"]\r\n```',
        "~~~\ncat, red fox\n~~~",
        "- cat\n- red fox\n",
    ],
)
def test_names_in_markdown(text):
    Path("names.txt").write_text(text)
    assert list(read_names("names.txt")) == ["cat", "red fox"]
