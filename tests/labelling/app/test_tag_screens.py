"""What the app shows and records of tags, in Chromium."""

import pytest
from driving import answered, app, look, names, pause, press, write
from helpers import TAGS
from playwright.sync_api import expect

from fewlabels import Pile

pytestmark = pytest.mark.slow
ON = """all => all.map(tile =>
    [...tile.querySelectorAll('[aria-pressed=true]')].map(one => one.title))"""


def tags_on(page):
    return page.eval_on_selector_all(".tile", ON)


@pytest.fixture
def begun(tags):
    (pile := Pile("tagged", "labels", tags=True)).answer({p: tags[p] for p in pile.ask(40)})
    return pile


def test_the_second_round_is_guessed_from_the_confirmed_first(tags, page):
    page.set_viewport_size({"width": 1500, "height": 1100})
    with app("tagged", tags=True) as address:
        page.goto(address)
        look(page)
        for place in range(len(names(page))):
            page.click(f".tile img >> nth={place}")
            write(page, "abcdefghijkl"[place])
        look(page)
        page.click("#next")
        look(page)
        assert max(map(len, tags_on(page))) <= 2 and not page.locator(".done").count()


def test_every_tag_that_a_confirmation_saves_is_in_view(tags, page):
    many = [f"a rather long tag {n}" for n in range(14)]
    Pile("tagged", "labels", tags=True).answer(dict.fromkeys(list(tags)[:9], many))
    hidden = """all => all.filter(tile => [...tile.querySelectorAll(".chips button")].some(chip => {
        const box = chip.getBoundingClientRect();
        return document.elementFromPoint(box.x + 5, box.bottom - 5) !== chip;
    })).map(tile => tile.querySelector("img").alt)"""
    page.set_viewport_size({"width": 800, "height": 800})
    with app("tagged") as address:
        page.goto(address)
        look(page)
        unseen = page.eval_on_selector_all(".tile", hidden)
        page.click("#next")
        look(page)
    assert unseen and answered()[9:] and not {name for name, _ in answered()[9:]} & set(unseen)


def test_typing_puts_tags_on_and_commas_separate_them(begun, page):
    with app("tagged") as address:
        page.goto(address)
        look(page)
        place = next(n for n, own in enumerate(tags_on(page)) if own)
        guessed = tags_on(page)[place]
        page.click(f".tile img >> nth={place}")
        page.fill("#name", guessed[0])
        press(page, ["Enter"])
        assert tags_on(page)[place] == guessed
        page.click(f".tile img >> nth={place}")
        write(page, "cars, trees")
        for tag in "cars", "trees":
            expect(page.locator("dialog")).to_contain_text(f"Add the tag “{tag}”?")
            expect(page.locator("dialog")).to_contain_text("You finished 40 images without it")
            page.click("dialog >> text=Add the tag >> nth=1")
        look(page)
        assert begun.classes()[3:] == ["cars", "trees"]
        assert "41 with only some of their tags" in page.inner_text("#standing")


def test_browse_shows_each_answered_tag_once(begun, page):
    with app("tagged") as address:
        page.goto(address)
        page.click("#browse")
        page.select_option("[aria-label=Order]", "answers")
        expect(page.locator(".done").first).to_be_visible()
        chips = "all => all.map(box => [...box.children].map(chip => chip.title))"
        shown = page.eval_on_selector_all(".chips", chips)
        assert all(own and len(own) == len(set(own)) and set(own) <= set(TAGS) for own in shown)


def test_a_check_can_be_stopped_without_confirming_what_was_tagged_before(begun, tags, page):
    begun.answer({begun.ask(1)[0]: {"late": True}})
    with app("tagged") as address:
        page.goto(address)
        look(page)
        page.click("#check")
        page.get_by_role("button", name="Check 1").click()
        look(page)
        before = answered()
        assert any(tags_on(page))
        press(page, ["Enter"])
        page.click("text=Stop for now")
        pause(page)
        expect(page.locator("#panel")).to_contain_text("that are left")
        assert answered() == before
