"""Reviewing a sorted folder, and telling long names apart, in Chromium."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from driving import answered, app, in_view, look, names, press
from helpers import CLASSES, read_rows, save_pictures
from playwright.sync_api import expect

from fewlabels import Pile

pytestmark = pytest.mark.slow


@pytest.fixture
def sorted_folder(pile):
    for path, label in pile.items():
        Path("sorted", name := "abc"[CLASSES.index(label)]).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, f"sorted/{name}")
    return "sorted"


def test_junk_in_a_class_folder_is_offered_until_it_has_had_a_second_look(sorted_folder, page):
    odd = np.kron(np.random.default_rng(2).integers(0, 250, (2, 7, 7, 3)), np.ones((1, 2, 2, 1)))
    save_pictures(Path("sorted"), np.uint8(odd), ["a/odd1.png", "b/odd2.png"])
    with app("sorted", subfolders="classes") as address:
        page.goto(address)
        page.click("#tools >> text=Junk")
        expect(page.locator("[alt^=odd]")).to_have_count(2)
        look(page)
        page.click("[alt='odd1.png']")
        press(page, "-")
        look(page)
        while not page.is_visible("#panel"):
            page.click("#next")
            look(page)
        assert "Nothing looks like junk" in page.inner_text("#panel")
        assert {("odd1.png", "no class"), ("odd2.png", "b")} <= set(answered())


def test_exact_copies_are_dropped_from_the_results_and_no_file_is_deleted(sorted_folder, page):
    shutil.copy(next(Path("sorted/a").iterdir()), "sorted/a/copy.png")
    with app("sorted", subfolders="classes") as address:
        page.goto(address)
        page.click("#tools >> text=Copies")
        page.click("text=Drop 1 exact copy")
        expect(page.locator("text=Keep 1 exact copy")).to_be_visible()
    (pile := Pile("sorted", "labels")).copy_into("classes")
    assert len(read_rows("labels/labels.csv")) == len(list(Path("classes").glob("*/*"))) == 240
    assert pile.counts()["a"].estimate == 80 and Path("sorted/a/copy.png").exists()
    assert pile.undo() and len(pile.labels()) == 241


def test_folders_beside_an_unsorted_one_are_asked_about_and_can_be_undone(sorted_folder, page):
    Path("sorted/c").rename("sorted/unsorted")
    with app("sorted", opening=True) as address:
        page.goto(address)
        page.click("text=Yes, take them as labels")
        expect(page.locator("#standing")).to_contain_text("160 answers")
        page.click("#undo")
        expect(page.locator("#message")).to_contain_text("Undone: importing 160 answers")
        expect(page.locator("#standing")).to_contain_text(re.compile("^0 answers"))


def test_the_check_gives_no_estimate_once_other_images_have_arrived(pile, page):
    truth, first = {Path(path).name: label for path, label in pile.items()}, Pile("pile", "labels")
    for ask in first.ask, first.check:
        first.answer({path: truth[Path(path).name] for path in ask(30)})
    others = np.random.default_rng(0).integers(0, 255, (60, 14, 14, 3), np.uint8)
    save_pictures(Path("pile/later"), others, [f"{n}.png" for n in range(60)])
    with app() as address:
        page.goto(address)
        look(page)
        page.click("#check")
        expect(page.locator(".verdict")).to_contain_text(
            "300 labels are right. There is no estimate"
        )


def test_browse_shows_a_sorted_folder(sorted_folder, page):
    with app("sorted", subfolders="classes") as address:
        page.goto(address)
        look(page)
        page.click("#browse")
        expect(page.locator("#tools")).to_contain_text("of 80")
        assert len(names(page, ".done")) == len(names(page)) > 10


@pytest.mark.parametrize("width", [390, 1100])
def test_long_names_that_differ_at_the_end_look_different(pile, page, width):
    long = "Tomato leaf with the early symptoms of a disease, at stage"
    Pile("pile", "labels").answer({p: f"{long} {n % 40}" for n, p in enumerate(list(pile)[:120])})
    page.set_viewport_size({"width": width, "height": 750})
    with app() as address:
        page.goto(address)
        look(page)
        whole = """all => all.map(one => [one.textContent, one.closest("[title]").title,
            one.scrollWidth <= one.clientWidth && one.scrollHeight <= one.clientHeight + 1])"""
        shown = page.eval_on_selector_all("button.head span, .other", whole)
        assert len(shown) > 3
        for text, title, fits in shown:
            assert fits and text.rstrip("?").endswith(title.split()[-1])
        row, frame = (page.locator(one).bounding_box() for one in (".pick >> nth=1", "#classes"))
        assert row["y"] + row["height"] <= frame["y"] + frame["height"] and in_view(page, ".pick")
