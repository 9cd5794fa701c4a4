"""The app's own screens, with its real server, in Chromium."""

import re
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from driving import app, classes, edit, look, names, pause, press, recorded, said
from helpers import CLASSES, read_rows, save_pictures, write_rows
from playwright.sync_api import expect

from benchmarks.browser import User
from fewlabels import Pile, Predictor
from libml.labelling.app.actions import trained
from libml.labelling.project import ProjectDirectory
from libml.labelling.session import LabellingSession

pytestmark = pytest.mark.slow


@pytest.fixture
def truth(pile):
    return {Path(path).name: label for path, label in pile.items()}


def begin(pile):
    Pile("pile", "labels").answer(dict(list(pile.items())[:12]))


def test_from_a_folder_to_finished_labels(pile, truth, page):
    with app() as address:
        page.goto(address.replace("127.0.0.1", "localhost"))
        user = User(page, truth)
        while "hardly help" not in page.inner_text("#advice"):
            user.look()
            user.correct()
            user.go_on()
        assert user.actions < 30
        page.click("#check")
        page.click("text=Check 130 images")
        expect(page.locator(".tile")).to_have_count(130)
        assert not page.locator("button.head, .other").count()
        keys = "".join(classes(page)[truth[name]] for name in names(page))
        pause(page)
        press(page, ["-", "ArrowLeft", *keys])  # A slip, which is mended at once.
        look(page)
        page.keyboard.press("Enter")
        expect(page.locator(".verdict")).to_contain_text("at least 99% of the 240 labels are right")
        page.click("#panel >> text=Finish")
        page.click("text=Write the results")
        expect(page.locator("#made code")).to_have_count(4, timeout=60_000)
        table, counts, folders, model = map(Path, page.locator("#made code").all_text_contents())
    assert {Path(row["path"]).name: row["label"] for row in read_rows(table)} == truth
    assert [row["estimate"] for row in read_rows(counts)] == ["80", "80", "80", "0"]
    assert len(list(folders.glob("*/*.png"))) == 240
    assert Predictor(model).predict("pile").tolist() == list(truth.values())


@pytest.mark.long
def test_finish_can_make_the_model_small(pile, page, monkeypatch):
    teachers = []
    monkeypatch.setattr(f"{trained.__module__}.distill", lambda run, _: teachers.append(run) or run)
    begin(pile)
    with app() as address:
        page.goto(address)
        look(page)
        page.click("#finish")
        page.check("#small")
        page.click("text=Write the results")
        expect(page.locator("#made")).to_contain_text("Model", timeout=60_000)
    assert [run.parent.name for run in teachers] == ["model"]


def test_work_begins_before_the_first_pass_ends_and_never_waits_for_the_model(
    pile, page, monkeypatch
):
    rest, fits = threading.Event(), threading.Event()
    whole, fit = ProjectDirectory.session, LabellingSession._new_fit
    monkeypatch.setattr("libml.labelling.app.controller._FIRST_STAGE", 100)
    monkeypatch.setattr(ProjectDirectory, "session", lambda *given: rest.wait() and whole(*given))
    monkeypatch.setattr(LabellingSession, "_new_fit", lambda *given: fits.wait() and fit(*given))
    fits.set()
    with app(opening=True) as address:
        page.goto(address)
        expect(page.locator("#advice")).to_contain_text("the 100 that are ready")
        look(page)
        first = names(page)
        fits.clear()
        page.keyboard.type("a\nb\n")
        expect(page.locator("#saved")).to_have_text("Saved")
        assert [event["images"][0][2:] for event in recorded()] == [
            [first[0], "a"],
            [first[1], "b"],
        ]
        pause(page)
        page.click("#next")
        assert not set(names(page)) & set(first) and len(names(page)) == 12
        rest.set()
        fits.set()
        expect(page.locator("#standing")).to_contain_text("2 answers. The model is sure of")
        page.keyboard.press("Control+z")  # Its image is on the last page, and is shown again.
        expect(page.locator("#message")).to_contain_text("Undone: the answer for 1 image")
        assert names(page) == first[1:2]


def test_subfolders_are_asked_about_and_labels_open_for_review(pile, truth, page):
    for number, (path, label) in enumerate(pile.items()):
        (folder := Path("sorted", "abc"[CLASSES.index(label) - (number < 2)])).mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(path, folder)
    with app("sorted", opening=True) as address:
        page.goto(address)
        page.click("text=Yes, take them as labels")
        expect(page.locator(".remark")).to_have_text([re.compile(r"[5-9]\d% likely")] * 2)
        assert sorted(names(page)) == ["000.png", "001.png"] and not said(page)
        look(page)
        page.click(".other >> nth=0")
        pause(page)
        page.click("#next")  # The other one is said to be right.
        expect(page.locator("#panel")).to_contain_text("No label looks doubtful")
    with app("sorted") as address:  # It does not ask again.
        page.goto(address)
        expect(page.locator("#panel")).to_contain_text("Every image has your answer")


def test_browsing_similar_images_copies_junk_and_a_split(pile, truth, page):
    junk = np.random.default_rng(1).integers(0, 60, (14, 14, 14, 3), np.uint8) + np.uint8(
        [190, 0, 90]
    )
    save_pictures(Path("pile"), junk, [f"junk{n}.png" for n in range(14)])
    odd = np.kron(np.random.default_rng(2).integers(0, 250, (7, 7, 3)), np.ones((2, 2, 1)))
    save_pictures(Path("pile"), np.uint8([odd, odd + 2]), ["odd.png", "copy.png"])
    begin(pile)
    sureness = {Path(r["path"]).name: r["confidence"] for r in Pile("pile", "labels").labels()}
    with app() as address:
        page.goto(address)
        page.click("#browse")
        look(page)
        shown, name = names(page), page.input_value("[aria-label=Class]")
        page.click("[aria-label='Next page']")
        look(page)
        both = [sureness[one] for one in shown + names(page)]
        assert both == sorted(both, reverse=True) and len(set(shown + names(page))) == len(both)
        page.dblclick(".tile img >> nth=1")
        (chosen,) = names(page, ".cursor")
        page.click("text=Find similar")
        look(page)
        assert names(page)[0] == chosen and {truth.get(one, name) for one in names(page)} == {name}
        page.click("#review")
        page.click("text=Copies")
        expect(page.locator("#message")).to_contain_text("the same picture")
        while not names(page, ".group:has([alt='odd.png'])"):  # Stripes look alike too.
            page.click("[aria-label='Next page']")
            look(page)
        assert "copy.png" in names(page, ".group:has([alt='odd.png'])")
        page.click("#tools >> text=Junk")
        expect(page.locator(".tile img[alt^=junk]")).to_have_count(14)
        edit(page, name)
        page.click("text=Split")
        expect(page.locator("#message")).to_contain_text("belong apart")
        look(page)
        page.keyboard.press("Shift+ArrowRight")
        page.keyboard.type("part\n")
        look(page)
        assert (recorded()[-1]["do"], len(recorded()[-1]["images"])) == ("split", 2)


def test_only_what_has_been_in_sight_is_confirmed(pile, page):
    begin(pile)
    with app() as address:
        page.goto(address)
        look(page)
        first = names(page)
        page.click("#size")
        page.click("#size")
        look(page)
        # The second comes too soon for what has just scrolled into view.
        page.evaluate(
            """() => [1, 2].forEach(() => document.body.dispatchEvent(
            new KeyboardEvent("keydown", {key: "Enter", shiftKey: true, bubbles: true})))"""
        )
        look(page)
        assert (
            names(page) == first and 0 < len(said(page)) < len(first) / 2 and len(recorded()) == 2
        )


def test_a_lost_server_is_reported_and_a_change_is_saved_only_once_it_is_on_disk(pile, page):
    write_rows("t.csv", [{"path": path} for path in pile])
    with app("t.csv") as address:
        page.goto(address)
        look(page)
        # Not `page.route`: Chromium can miss or lose a request while that goes on or off.
        page.evaluate(
            """() => { const real = fetch; window.cut = true; window.fetch = (route, how) =>
            cut && route === "act" ? Promise.reject(new TypeError()) : real(route, how); }"""
        )
        page.keyboard.type("a\n")
        expect(page.locator("#alarm")).to_contain_text("Your last change is not saved yet")
        page.keyboard.type("1")
        assert page.inner_text("#saved") != "Saved" and not recorded()
        page.evaluate("() => { cut = false; }")
        expect(page.locator("#saved")).to_have_text("Saved")
        assert len(recorded()) == len(said(page)) == 1
    expect(page.locator("#alarm")).to_contain_text("Everything that you did is saved")
