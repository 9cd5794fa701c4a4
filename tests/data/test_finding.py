"""From a table's names to files: never another picture, and the unlisted ones in the pool."""

import os
import re
from pathlib import Path

import pytest
from helpers import load
from shapes import ROWS, TRUTH, found, only, pictures, table

from libml import UserError


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    (here := tmp_path / "a/b/c/d").mkdir(parents=True)
    monkeypatch.chdir(here)


def site(n, depth=""):
    """Both sites have the same six names."""
    return f"Site{'AB'[n // 6]}/{depth}IMG_{n % 6}.png"


def survey(name="t.csv", depth="", start="D:/2023/survey/"):
    return table("path,label", lambda n, c: [(start + site(n, depth)).replace("/", "\\"), c], name)


@pytest.mark.parametrize("depth", ["", "100MEDIA/"])
@pytest.mark.parametrize("start", ["D:/2023/survey/", "/home/me/survey/", "s3://store/survey/", ""])
@pytest.mark.parametrize(
    ("project", "place"),
    [
        ("survey", "survey"),
        ("renamed", "renamed"),
        ("renamed", "renamed/tables"),
        ("survey", "survey/SiteB"),
        ("backup/survey", "."),
    ],
)
def test_a_moved_project_is_found_and_a_lost_site_is_not_replaced(project, place, start, depth):
    pictures(lambda n, _: f"{project}/{site(n, depth)}")
    name = survey(f"{place}/t.csv", depth, start)
    assert found(name) == TRUTH
    for n in range(6):
        Path(project, site(n, depth)).unlink()
    with pytest.raises(UserError, match=r"(?s)6 images cannot be read.*SiteA"):
        load(name)
    assert found(name, skip_unreadable=True) == dict(ROWS[6:])


def test_a_lost_site_is_not_taken_from_another_copy_of_the_project():
    pictures(lambda n, _: f"survey/{site(n)}" if n > 3 else f"old/survey/{site(n)}")
    assert found(survey(), skip_unreadable=True) == dict(ROWS[4:])


@pytest.mark.parametrize(("old", "new"), [("2023", "2024"), ("SiteA", "SiteB")])
@pytest.mark.parametrize("below", [lambda n: f"{n}.png", site])
def test_a_folder_of_another_name_is_taken_only_when_it_is_named(old, new, below):
    pictures(lambda n, _: f"{new}/{below(n)}")
    table("path,label", lambda n, c: [f"/data/{old}/{below(n)}", c])
    with pytest.raises(UserError, match=rf"(?s)^In .*12 images cannot.*{new}/.*--image_dir.$"):
        load("t.csv")
    assert found("t.csv", image_dir=new) == TRUTH


@pytest.mark.parametrize("written", ["Fotos/IMG_{}.png", "fotos/img_{}.PNG", "IMG_{}.png"])
def test_letter_case_does_not_matter(written):
    pictures(lambda n, _: f"Fotos/IMG_{n}.{'PNG' if n else 'png'}")
    assert found(table("path,label", lambda n, c: [written.format(n), c])) == TRUTH


def test_a_column_of_folders():
    pictures(lambda n, _: site(n))
    assert found(table("RelativePath,File,Species", lambda n, c: [*site(n).split("/"), c])) == TRUTH
    table("camera,File,Species", lambda n, c: [*site(n).split("/"), c])
    with pytest.raises(UserError, match=r"could be .*--path_column=FOLDERS,NAMES"):
        load("t.csv")
    assert found("t.csv", path_column="camera,File") == TRUTH


def listing_six(path, name="t.csv"):
    pictures(path)
    return table("path,label", lambda n, c: [path(n, c), c], name, ROWS[:6])


@pytest.mark.parametrize(
    "path",
    [
        lambda n, _: f"p{n}.png",
        lambda n, _: f"photos/week{1 + n // 6}/cam/p{n}.png",
        lambda n, _: f"{'photos' if n < 6 else 'unlabeled'}/p{n}.png",
    ],
)
def test_unlisted_pictures_are_counted_in_a_warning_and_used_only_if_asked_for(path):
    assert found(listing_six(path)) == found("t.csv", unlisted=False) == dict(ROWS[:6])
    (warning,) = load("t.csv").source.warnings
    assert "(6, such as" in warning and "--unlisted" in warning
    assert not load("t.csv", unlisted=False).source.warnings
    assert found("t.csv", unlisted=True) == only(6)


@pytest.mark.parametrize(
    ("path", "name", "other"),
    [
        (lambda n, _: f"p{n}.png", "train.csv", "notes.txt"),
        (lambda n, _: f"p{n}.png", "labels.csv", "held_out.csv"),
        (lambda n, _: f"data/{'train' if n < 6 else 'test'}/p{n}.png", "t.csv", "notes.txt"),
        (lambda n, _: f"p{n % 6}{'_mask' * (n > 5)}.png", "t.csv", "notes.txt"),
    ],
)
def test_no_name_of_a_table_or_of_a_picture_changes_that(path, name, other):
    Path(other).touch()
    assert found(listing_six(path, name)) == dict(ROWS[:6])
    assert "left out" in load(name).source.warnings[0]
    assert found(name, unlisted=True) == only(6)


def test_no_time_of_a_file_changes_that():
    pictures(lambda n, _: f"p{n:02}.png")
    table("path,label", lambda n, c: [f"p{n:02}.png", c * (n < 6)], rows=ROWS[:7] + ROWS[8:])
    assert 7 not in found("t.csv")
    os.utime("p07.png", (4e9, 4e9))
    assert 7 not in found("t.csv")


def test_a_file_that_was_searched_for_is_named():
    pictures(lambda n, _: f"moved/p{n}.png")
    table("path,label", lambda n, c: [f"p{n}.png", c])
    assert re.search(
        r"not where the table says. p0.png is .*moved/p0.png", load("t.csv").source.remark
    )


def test_an_unlisted_picture_that_cannot_be_read_stops_nothing():
    Path("junk.png").write_text("no")
    assert found(listing_six(lambda n, _: f"p{n}.png"), unlisted=True) == only(6)


def test_unlisted_pictures_among_the_held_out_ones_stay_out():
    pictures(lambda n, _: f"{'a' if n < 6 else 'b'}/{n}.png")
    table("path,label,split", lambda n, c: [f"{n}.png", c, "test" * (n > 5)], rows=ROWS[:9])
    assert sorted(found("t.csv")) == list(range(9))
