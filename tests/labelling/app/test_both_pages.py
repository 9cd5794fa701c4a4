"""What the app and the page of `suggest --page` share, on each of them, in Chromium."""

from pathlib import Path

import pytest
from driving import app, classes, edit, in_view, look, names, press, said, write
from helpers import CLASSES, write_rows
from playwright.sync_api import expect

from libml.cli import main

pytestmark = pytest.mark.slow


@pytest.fixture(params=["app", "offline"])
def opened(request, pile, page):
    """It opens either page on the pile with those labels, and returns its address."""
    running = []

    def open_(labels):
        write_rows("t.csv", [{"path": path, "label": labels.get(path, "")} for path in pile])
        if request.param == "app":
            running.append(server := app("t.csv"))
            page.goto(server.__enter__())
            look(page)
            page.click("#label")
        else:
            main(["suggest", "t.csv", "--count=12", "--output=next.csv", "--page=next.html"])
            page.goto(Path("next.html").absolute().as_uri())
        look(page)

    yield open_
    page.goto("about:blank")
    for server in running:
        server.__exit__(None, None, None)


def test_names_are_typed_at_any_time_corrected_and_removed(opened, page):
    opened({})
    first = names(page)
    write(page, "DAisy", "narcissus", "dandelion", "#N/A")
    assert said(page) == dict(zip(first, ["DAisy", "narcissus", "dandelion", "#N/A"], strict=False))
    page.keyboard.press("Backspace")
    page.keyboard.type("nar")
    page.keyboard.press("Tab")
    press(page, ["Enter", "3", "ArrowLeft", "ArrowRight"])
    write(page, "daisy")
    page.click("text=Rename it to")
    look(page)
    assert [said(page)[name] for name in first[:7]] == [
        *("daisy", "narcissus", "dandelion", "#N/A", "narcissus", "dandelion", "daisy")
    ]
    edit(page, "narcissus")
    page.keyboard.type("dandelion\n")
    expect(page.locator("dialog .problem")).to_contain_text("Merge the two")
    page.select_option("dialog select", "dandelion")
    page.click("text=Merge into")
    edit(page, "#N/A")
    page.click("dialog >> text=Remove")
    look(page)
    assert classes(page) == {"daisy": "1", "dandelion": "3"} and len(said(page)) == 6
    # On a Russian keyboard, the key of Z.
    page.dispatch_event("body", "keydown", {"key": "я", "code": "KeyZ", "ctrlKey": True})
    expect(page.locator(".done")).to_have_count(7)
    page.keyboard.press("Control+Shift+Z")
    expect(page.locator(".done")).to_have_count(6)


def test_no_answer_changes_unseen_and_nothing_moves(opened, page, pile):
    opened({path: label for path, label in pile.items() if path < "pile/012"})
    boxes = "all => all.map(node => [node.offsetLeft, node.offsetTop])"
    before, first = page.eval_on_selector_all(".tile", boxes), names(page)
    assert len(page.locator(".group").first.locator(".tile").all()) > 2
    page.dblclick(".none .pick")
    assert said(page) == {first[0]: "no class"}
    press(
        page, ["ArrowLeft", "Control+Enter"]
    )  # On the overruled one, it confirms only the rest of its group.
    assert said(page)[first[0]] == "no class" and said(page)[first[1]] == pile[f"pile/{first[1]}"]
    for group in page.locator(".group:has(button.head:enabled)").element_handles():
        group.evaluate("group => group.scrollIntoView()")
        look(page)
        group.query_selector(".head").dblclick()
    expect(page.locator(".done")).to_have_count(len(first))
    wanted = {name: pile[f"pile/{name}"] for name in first} | {first[0]: "no class"}
    press(page, "1-2")  # There is no image left for these.
    look(page)
    assert said(page) == wanted and page.eval_on_selector_all(".tile", boxes) == before
    assert set(classes(page)) == set(CLASSES)
    page.keyboard.press("Control+z")
    assert names(page, ".cursor")[0] not in said(page)


def test_two_tabs_agree(opened, page):
    opened({})
    (older := page.context.new_page()).goto(page.url)
    look(older)
    press(page, ["a", "Enter", "1", "1"])
    older.click(".tile img >> nth=5")
    older.keyboard.type("b\n")
    for tab in page, older:
        expect(tab.locator(".done .said")).to_have_text(["a", "a", "a", "b"])
    older.close()


def test_with_many_long_names_on_a_dark_phone_the_picture_and_its_guess_are_in_view(
    opened, page, pile
):
    page.set_viewport_size({"width": 380, "height": 700})
    page.emulate_media(color_scheme="dark")
    opened({path: f"{'VeryLong' * 9} {n}" for n, path in enumerate(list(pile)[:150])})
    assert (
        len(classes(page)) == 150 and page.evaluate("document.documentElement.scrollWidth") == 380
    )
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 23, 27)"
    assert all(in_view(page, part) for part in (".cursor img", ".head", "#undo", "#name"))
    page.keyboard.press("+")
    assert in_view(page, "#lens img") and in_view(page, "#lens b")
    assert page.inner_text("#lens b") == page.get_attribute(".group", "aria-label") + "?"
