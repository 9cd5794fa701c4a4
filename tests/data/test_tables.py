"""Label tables as they are published and exported, and folders as they are named."""

import csv
import datetime
import json
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from helpers import load, save_pictures, stripes

from libml import UserError
from libml.data.census import concerns

IMAGES = stripes(12)["x_train"]
ROWS = [(f"im {i}", ["ant", "bee", "cat"][i % 3]) for i in range(12)]
CLASSES = ["ant", "bee", "cat"]


@pytest.fixture(autouse=True)
def _pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_pictures(tmp_path, IMAGES, [f"all/part{i % 2}/{n}.png" for i, (n, _) in enumerate(ROWS)])


def path(name):
    return f"all/part{int(name[3:]) % 2}/{name}.png"


def hot(label, form=str):
    return ",".join(form(int(label == one)) for one in CLASSES)


def table(header, row, name="t.csv"):
    Path(name).write_text("\n".join([header, *(row(*one) for one in ROWS)]).lstrip())
    return name


def labels(name, **flags):
    source = load(name, **flags).source
    pairs = zip(source.files, source.train_labels, strict=True)
    return {Path(file).stem: source.classes[label] if label >= 0 else "" for file, label in pairs}


def warnings(name):
    return " ".join(concerns(load(name), False))


@pytest.mark.parametrize(
    ("header", "row", "flags"),
    [
        ("filename,class", lambda n, c: f"{path(n)},{c}", {}),
        (
            "id,ant,bee,cat,note",
            lambda n, c: f"{n},{hot(c, '{:e}'.format)},x",
            {"label_column": "ant,bee,cat"},
        ),
        ("id,breed", lambda n, c: f"{n},{c}", {}),
        (",File Name,Kind", lambda n, c: f"0,{n}.png,{c}", {}),
        ("lesion_id,image_id,dx,age", lambda n, c: f"L,{n},{c},5", {"label_column": "dx"}),
        ("image,ant,bee,cat,UNK", lambda n, c: f"{n},{hot(c, '{:.1f}'.format)},0.0", {}),
        ("filename, ant, bee, cat, Unlabeled", lambda n, c: f"{n}.png,{hot(c)}, 0", {}),
        (
            "path,noisy_labels_0,noisy_labels_5",
            lambda n, c: f"{path(n)},{c},ant",
            {"label_column": "noisy_labels_0"},
        ),
        ("", lambda n, c: f"{path(n)} {c}", {}),
        ("", lambda n, c: f"{path(n)},{c}", {}),
        ("Foto;Art", lambda n, c: f"{n};{c}", {"path_column": "foto", "image_dir": "all"}),
        (
            "annotator,choice,id,image",
            lambda n, c: f"1,{c},7,/data/upload/3/0a1b2c3d-{n.replace(' ', '_')}.png",
            {},
        ),
        (
            "choice,image",
            lambda n, c: f"{c},/data/local-files/?d=x/{n.replace(' ', '%20')}.png",
            {},
        ),
        ("path,label", lambda n, c: f"C:\\Users\\me\\{n}.png,{c}", {}),
    ],
)
def test_public_tables_load(header, row, flags):
    assert labels(table(header, row), **flags) == dict(ROWS)


@pytest.mark.parametrize("brief", [False, True])
def test_label_studios_json(brief):
    def task(name, label):
        image = {"image": f"/data/local-files/?d={path(name)}"}
        done = [{"result": [{"value": {"choices": [label]}}]}] * (name != "im 11")
        return (
            image | {"choice": label * bool(done)}
            if brief
            else {"data": image, "annotations": done}
        )

    Path("t.json").write_text(json.dumps([task(*row) for row in ROWS]))
    assert labels("t.json") == dict(ROWS) | {"im 11": ""}


def workbook(rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the photos"])
    sheet = book.create_sheet("labels")
    for row in rows:
        sheet.append(row)
    change(sheet)
    book.save("t.xlsx")
    return "t.xlsx"


@pytest.mark.parametrize("seed", range(30))
def test_any_names_order_and_format_give_the_same_labels(seed):
    generator = np.random.default_rng(seed)

    def pick(*options):
        return options[generator.integers(len(options))]

    name = pick(path, str, "{}.png".format, lambda n: path(n).removeprefix("all/"))
    wanted = {n: c if i < 3 or generator.random() < 0.7 else "" for i, (n, c) in enumerate(ROWS)}
    columns = [[pick("path", "Image", "file_name", "ID", "img path"), *map(name, wanted)]]
    if pick(True, False):
        form = pick(int, float, bool)
        columns += [[one, *(form(c == one) for c in wanted.values())] for one in CLASSES]
    else:
        columns += [[pick("label", "Class", "category", "class_name"), *wanted.values()]]
        columns += pick([], [["notes", *"x" * 12]])
    header, *rows = zip(*(columns[i] for i in generator.permutation(len(columns))), strict=True)
    rows = [*pick([], [["My photos"], []]), header, *(rows[i] for i in generator.permutation(12))]
    with Path("t.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=pick(*",;\t")).writerows(rows)
    assert labels("t.csv") == labels(workbook(rows)) == wanted


def test_a_workbook_is_read_as_it_is_shown():
    def change(sheet):
        sheet.merge_cells("B2:B4")
        sheet["B5"].number_format = "000"

    rows = [["path", "label"], *([path(name), 7.0] for name, _ in ROWS[:5])]
    assert sorted(labels(workbook(rows, change), unlisted=False).values()) == [
        "007",
        "7",
        "7",
        "7",
        "7",
    ]


@pytest.mark.parametrize(
    ("cell", "words"),
    [(datetime.date(2020, 3, 4), "a date"), ("=A1", "no stored result"), ("#N/A", "error")],
)
def test_a_cell_that_is_no_label_is_refused(cell, words):
    with pytest.raises(UserError, match=f"Row 2 of t.xlsx: .*{words}"):
        load(workbook([["path", "label"], [path("im 0"), cell]]))


@pytest.mark.parametrize(
    ("header", "row", "words"),
    [
        (
            "image_id,dx,site",
            lambda n, c: f"{n},{c},a",
            "image_id, dx, site.*--label_column.*--image_dir",
        ),
        ("id,dx,male,female", lambda n, c: f"{n},{c},1,0", "list those.*Line 2 .*dx is 'ant'"),
        ("image,diagnosis,target", lambda n, c: f"{n},{c},1", "in diagnosis or target"),
        ("path,ant,bee", lambda n, c: f"{path(n)},1,1", "Line 2 .*several labels, ant and bee"),
        ("path,label", lambda n, c: f"{path(n)},{c}{';ant' * (n == 'im 4')}", "Line 6 .*several"),
        ("image,choice", lambda n, c: f'{n},"{{""choices"": [""a"", ""b""]}}"', "several labels"),
        ("path,label", lambda n, c: f"{path('im 0')},{c}", "Line 3 .*several labels"),
        ("path,label", lambda n, c: f"{path(n)},{CLASSES.index(c) - 1.0}", "-1.0 could be a class"),
        ("path,label,is_valid", lambda n, c: f"{path(n)},{c},maybe", "'maybe', not true or false"),
        ("path,label", lambda n, c: f"lost/{c}{n},{c}", r"(?s)12 images cannot.*--image_dir"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(header, row, words):
    with pytest.raises(UserError, match=words):
        load(table(header, row))


def test_a_name_that_two_files_have_needs_its_folder_and_a_lost_file_is_not_replaced(tmp_path):
    save_pictures(tmp_path, IMAGES[:1], ["other/im 1.png"])
    with pytest.raises(UserError, match=r"Line 3 .*im 1 could be .*--image_dir"):
        load(table("id,label", "{},{}".format))
    assert labels("t.csv", image_dir="all") == dict(ROWS)
    Path(path("im 1")).unlink()
    for start in 0, len("all/"):
        with pytest.raises(UserError, match=r"im 1\.png: No such file"):
            load(table("path,label", lambda n, c, start=start: f"{path(n)[start:]},{c}"))


@pytest.mark.parametrize("twin", ["Ant", "ant.", "\uff41nt", "a nt"])
def test_a_class_that_looks_like_a_slip_is_named(twin):
    table("path,label", lambda n, c: f"{path(n)},{twin if n == 'im 3' else c}")
    assert repr(twin) in warnings("t.csv")


def test_the_run_names_the_column_that_it_took_for_labels():
    assert "those of the column kind." in load(table("id,kind", "{},{}".format)).describe(True)


def test_is_valid_holds_rows_out():
    data = load(table("path,label,is_valid", lambda n, c: f"{path(n)},{c},{n < 'im 2'}"))
    assert (len(data.labeled), len(data.unlabeled), len(data.valid)) == (8, 8, 4)


def test_labels_that_are_not_used_and_labels_that_are_guesses_are_named():
    table("path,label,split", lambda n, c: f"{path(n)},{c},{'unlabeled' * (n > 'im 7')}")
    assert "2 rows of t.csv have a label but the split unlabeled" in warnings("t.csv")
    table("path,label,confidence", lambda n, c: f"{path(n)},{c},{'0.9' * (n > 'im 2')}")
    assert "7 labels in t.csv are a model's" in warnings("t.csv")
    assert (len(load("t.csv").labeled), len(load("t.csv", reviewed=True).labeled)) == (5, 12)
    cells = {"im 0": "NA", "im 1": "#DIV/0!", "im 2": "98,5 %"}  # Cleared in R, and mangled.
    table("path;label;confidence", lambda n, c: f"{path(n)};{c};{cells.get(n, '9,1E-01')}")
    assert len(load("t.csv", reviewed=True).labeled) == 12
    with pytest.raises(UserError, match=r"11 labels in .* are a model's"):
        load("t.csv")
    for sure in "high", "4":  # A person's own.
        table("path,label,confidence", lambda n, c, sure=sure: f"{path(n)},{c},{sure}")
        assert len(load("t.csv").labeled) == 12


@pytest.mark.parametrize("name", ["t.zip", "t.xls", "labels"])
def test_a_file_in_another_format_is_named_as_that(name):
    Path(name).touch()
    with pytest.raises(UserError, match=f"{name} is a.* file"):
        load(name)


def tree(*roots):
    for root in roots:
        save_pictures(Path("set", root), IMAGES, [f"{label}/{name}.png" for name, label in ROWS])
    return "set"


@pytest.mark.parametrize(
    "names",
    [
        ("training_set", "test_set", "no_label"),
        ("seg_train/seg_train", "seg_test/seg_test", "seg_pred"),
        ("TrainData", "Test Images", "unlabeled_images"),
    ],
)
def test_real_names_of_the_parts(names):
    data = load(tree(*names))
    assert data.source.classes == CLASSES
    assert "12 labelled, 12 unlabelled, 12 test" in data.describe(True)


def test_folders_that_the_first_release_passed_over_still_do_not_stop_a_run():
    save_pictures(Path(tree("train", "train_images")), IMAGES[:1], ["test_images/a.png"])
    assert load("set").source.remark == "Not read: test_images, train_images."


def test_classes_that_hold_the_same_folders_are_not_classes_but_similar_names_are():
    with pytest.raises(UserError, match="april, may all hold the same subfolders: ant, bee, cat"):
        load(tree("april", "may"))
    names = ["bullet_train", "no_labrador", "test_tube"]
    save_pictures(Path("odd"), IMAGES[:3], [f"{name}/images/a.png" for name in names])
    assert load("odd").source.classes == names


@pytest.mark.parametrize("target", ["..", "../..", "../../..", "."])
def test_a_link_back_up_changes_nothing(target):
    clean = load(tree("train")).source.digest
    Path("set/train/ant/up").symlink_to(target)
    assert load("set").source.digest == clean


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("train/ant/x", "../bee"),
        ("train/ant/x.png", "../bee/im 1.png"),
        ("train/a", "cat"),
        ("train/ant/x", "../../test"),
    ],
)
def test_a_link_into_another_class_is_refused(link, target):
    Path(tree("train", "test"), link).symlink_to(target)
    with pytest.raises(UserError, match=f"The link .*set/{link} files pictures of"):
        load("set")


@pytest.mark.parametrize("link", ["unlabeled", "train/dog", "train/ant/more"])
def test_a_broken_link_is_named(link):
    Path(tree("train"), link).symlink_to("unmounted")
    with pytest.raises(UserError, match=f"{link}: it is a link to unmounted"):
        load("set")
