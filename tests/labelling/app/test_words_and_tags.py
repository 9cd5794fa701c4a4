"""Names, the search and tags in the app, in Chromium."""

from pathlib import Path

import pytest
from driving import app, classes, look, names, pause, recorded
from helpers import NAMES, TAGS, read_rows
from playwright.sync_api import expect

from fewlabels import Pile, UserError
from libml.networks.siglip import Siglip

pytestmark = pytest.mark.slow


def search(page, words):
    page.get_by_label("Search by words").fill(words)
    page.keyboard.press("Enter")


def test_names_give_the_first_round_its_guesses(knowing, page):
    truth = {Path(path).name: label for path, label in knowing.items()}
    with app(names=NAMES) as address:
        page.goto(address)
        look(page)
        assert list(classes(page)) == list(NAMES)
        for name in NAMES:
            assert {truth[one] for one in names(page, f".group[aria-label={name}]")} == {name}
        shown = names(page)
        page.keyboard.press("Shift+Enter")
        look(page)
    assert {name: label for *_, name, label in recorded()[-1]["images"]} == {
        n: truth[n] for n in shown
    }


def test_a_search_finds_a_class_and_its_failure_is_told(knowing, page, monkeypatch):
    def offline(*_):
        raise UserError("Cannot download it.")

    with app() as address:
        page.goto(address)
        look(page)
        with monkeypatch.context() as patch:
            patch.setattr(Siglip, "texts", offline)
            search(page, "columns")
            expect(page.locator("body")).to_contain_text("Cannot download it.")
        search(page, "<i>columns")
        expect(page.locator("#tools")).to_contain_text("“<i>columns”")
        look(page)
        page.keyboard.press("Control+a")
        page.keyboard.type("found\n")
        look(page)
    found = [
        knowing[row["path"]] for row in Pile("pile", "labels").labels() if row["source"] == "person"
    ]
    assert len(found) > 10 and set(found) == {"columns"}


def test_from_a_folder_to_finished_tags(tags, page):
    truth = {Path(path).name: own for path, own in tags.items()}

    def shown():
        on = "[...tile.querySelectorAll('[aria-pressed=true]')].map(one => one.textContent)"
        return page.eval_on_selector_all(".tile", f"all => all.map(tile => {on}.sort())")

    def correct():
        look(page)
        for tag in TAGS:
            wrong = [
                n
                for n, own in zip(names(page), shown(), strict=True)
                if (tag in own) != (tag in truth[n])
            ]
            for name in wrong:
                pause(page)
                page.get_by_alt_text(name).click()
                page.fill("#name", tag)
                page.keyboard.press("Enter" if tag in truth[name] else "Control+Enter")
                if page.is_visible("dialog"):
                    page.click("dialog button.main")
        for name in (name for name in names(page) if not truth[name]):
            page.get_by_alt_text(name).click()
            page.keyboard.press("-")
            pause(page)
        assert shown() == [truth[name] for name in names(page)]
        look(page)

    page.set_viewport_size({"width": 1500, "height": 1100})
    with app("tagged", tags=True, names=TAGS[:1]) as address:
        page.goto(address)
        for _ in range(3):
            correct()
            page.click("#next")
        look(page)
        assert (guessed := shown()) == [truth[name] for name in names(page)]
        page.locator(".chips [aria-pressed=true]").first.click()
        assert shown() != guessed
        look(page)
        page.keyboard.press("Control+z")
        look(page)
        assert shown() == guessed and not page.is_visible("#review")
        page.click("#check")
        page.get_by_role("button", name="Check 1").click()
        look(page)
        assert not any(shown())
        pile, paths = Pile("tagged", "labels"), {Path(path).name: path for path in tags}
        pile.answer({paths[name]: truth[name] for name in names(page)[:60]})
        expect(page.locator(".done")).to_have_count(60)
        page.click("#check")
        expect(page.locator(".verdict")).to_contain_text(
            "images are right in every one of the 3 tags"
        )
        page.click("#finish")
        page.click("text=Write the results")
        expect(page.locator("#made")).to_contain_text("Model", timeout=60_000)
    found = {Path(row["path"]).name: row["label"] for row in read_rows("labels/labels.csv")}
    assert found == {name: "; ".join(own) or "no class" for name, own in truth.items()}
