"""An answer is recorded only for an image that was on the screen, by an action aimed at it."""

import random
from pathlib import Path

import pytest
from driving import answered, app, classes, edit, look, names, pause, press, write
from helpers import write_rows
from playwright.sync_api import expect

from fewlabels import Pile

pytestmark = pytest.mark.slow
FLOWERS = ["dandelion", "sunflowers", "tulips"]


@pytest.fixture
def labelling(pile, page):
    """The Label screen, with three classes and a guess for every image."""
    kinds = sorted(set(pile.values()))
    rows = [
        {"path": p, "label": FLOWERS[kinds.index(c)] * (p < "pile/012")} for p, c in pile.items()
    ]
    write_rows("t.csv", sorted(rows, key=lambda row: row["label"]))  # Keys go by the table's order.
    with app("t.csv") as address:
        page.goto(address)
        look(page)
        page.click("#label")
        look(page)
        yield page
        page.goto("about:blank")


def select(page, *places):
    for place in places:
        page.click(f".tile img >> nth={place}")
    return [names(page)[place] for place in places]


def saved(page):
    look(page)
    return answered()


def test_enter_alone_confirms_nothing(labelling):
    page, shown = labelling, names(labelling)
    write(page, "tulips", "")
    press(page, ["1", "Enter", "Enter", "?", "Enter", "Enter", "+", "Enter"])
    assert saved(page) == [(shown[0], "tulips"), (shown[1], "dandelion")]


def test_a_name_goes_to_the_image_that_is_clicked_after_it_is_typed(labelling):
    labelling.keyboard.type("tulips")
    (chosen,) = select(labelling, 3)
    press(labelling, ["Enter"])
    assert saved(labelling) == [(chosen, "tulips")]


def test_a_held_or_second_enter_answers_no_question(labelling):
    labelling.keyboard.type("Tulips")
    for _ in range(3):
        labelling.keyboard.down("Enter")
        pause(labelling)
    labelling.keyboard.up("Enter")
    press(labelling, ["Enter"])
    assert labelling.is_visible("dialog") and not saved(labelling)


@pytest.mark.parametrize("name", ["3d print", "3 wheels", "12th", "11th", "-x"])
def test_a_name_may_begin_with_a_classs_key(labelling, name):
    chosen = select(labelling, 2, 4)
    write(labelling, name)
    assert saved(labelling) == [(one, name) for one in chosen]


def test_a_doubled_digit_labels_no_further_image(labelling):
    page, shown = labelling, names(labelling)
    page.keyboard.type("22")
    look(page)
    (chosen,) = select(page, 5)
    press(page, "11")
    assert saved(page) == [(shown[0], "sunflowers"), (chosen, "dandelion")]


def test_select_all_takes_only_the_images_in_view(labelling):
    page = labelling
    page.set_viewport_size({"width": 1100, "height": 350})
    pause(page)
    press(page, ["Control+a", "1"])
    box = "all => all.filter(one => one.getBoundingClientRect().top < 290).map(one => one.alt)"
    chosen = [name for name, _ in saved(page)]
    assert chosen and set(chosen) <= set(page.eval_on_selector_all(".tile img", box)) < {
        *names(page)
    }


def test_images_that_only_flew_past_while_they_were_selected_get_no_answer(labelling):
    page = labelling
    page.set_viewport_size({"width": 500, "height": 600})
    pause(page)
    page.evaluate(
        """() => { for (let step = 0; step < 60; step++) document.body.dispatchEvent(
        new KeyboardEvent("keydown", {key: "ArrowRight", shiftKey: true, bubbles: true})); }"""
    )
    pause(page)
    press(page, "1")
    assert len(names(page, "[aria-selected=true]")) > 9 and not saved(page)


@pytest.mark.parametrize(("slow", "keys"), [("large/*", "+"), ("small/*", ""), ("page", "")])
def test_no_key_acts_on_what_has_not_appeared(labelling, slow, keys):
    page, waiting = labelling, []
    page.route(f"**/{slow}", lambda route: waiting.append(route))
    if keys:
        page.keyboard.press(keys)
    else:
        page.evaluate("() => document.querySelectorAll('button.count')[2].click()")
    for key in "1", "Control+Enter", "Shift+Enter":
        page.wait_for_timeout(400)
        page.keyboard.press(key)
    page.wait_for_timeout(1200)
    assert waiting and not answered()


@pytest.mark.parametrize("where", ["here", "in another tab"])
def test_a_rename_keeps_the_selection(labelling, where):
    chosen = select(page := labelling, 4, 6)
    if where == "here":
        edit(page, "tulips")
        write(page, "lilies")
    else:
        Pile("t.csv", "labels").rename("tulips", "lilies")
    expect(page.locator(".group[aria-label=lilies]")).to_be_attached()
    look(page)
    press(page, classes(page)["lilies"])
    assert sorted(saved(page)) == sorted((one, "lilies") for one in chosen)


def test_an_answer_follows_a_rename_that_its_tab_has_not_heard_of(labelling):
    key, other = classes(labelling)["tulips"], Pile("t.csv", "labels")
    labelling.keyboard.press(key)
    other.rename("tulips", "lilies")
    look(labelling)
    assert "tulips" not in other.classes() and len(answered()) == 1


def test_a_typed_name_ends_with_its_page(labelling):
    labelling.keyboard.type("roses")
    labelling.click("#browse")
    look(labelling)
    assert labelling.input_value("#name") == ""


def test_an_enlarged_image_is_the_only_one_that_is_meant(labelling):
    select(page := labelling, 0, 1)
    page.dblclick(".tile img >> nth=5")
    press(page, " ")
    assert "selected" not in page.inner_text("#message")
    press(page, ["1", "Escape"])
    assert saved(page) == [(names(page)[5], "dandelion")] and not names(
        page, "[aria-selected=true]"
    )


def test_a_misspelt_or_partial_name_makes_no_class_without_a_question(labelling):
    page, shown = labelling, names(labelling)
    write(page, "dandleion")
    page.click("dialog >> text=Use “dandelion”")
    page.keyboard.type("flow")
    press(page, ["ArrowDown", "Enter"])
    write(page, "flow")
    page.click("dialog >> text=New class")
    assert saved(page) == list(zip(shown, ["dandelion", "sunflowers", "flow"], strict=False))


KEYS = [*"1123- +xu", "Enter", "Enter", "Shift+Enter", "Control+Enter", "Control+a", "Escape"]
KEYS += ["Escape", "ArrowRight", "ArrowLeft", "ArrowDown", "Shift+ArrowRight", "Shift+ArrowDown"]
CLICKED = (
    ".tile img, .other, .head, .pick, #next, #label, #browse, #size, #lens button, dialog button"
)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in (1, 2, 3))])
def test_random_keys_and_clicks_answer_only_for_what_is_in_view_and_aimed_at(labelling, seed):
    page, generator = labelling, random.Random(seed)
    page.set_viewport_size({"width": 900, "height": 480})
    page.evaluate(Path(__file__).with_name("witness.js").read_text())
    middles = """all => all.map(one => one.getBoundingClientRect()).filter(box => box.width)
        .map(box => [box.x + box.width / 2, box.y + box.height / 2])
        .filter(([, y]) => y > 0 && y < innerHeight)"""
    count = 0
    for _ in range(16):
        for _ in range(25):
            if (draw := generator.random()) < 0.6:
                page.keyboard.press(generator.choice(KEYS))
            elif draw < 0.95:
                place = generator.choice(page.eval_on_selector_all(CLICKED, middles))
                page.mouse.click(*place, click_count=generator.choice([1, 1, 1, 2]))
            else:
                page.mouse.move(300, 250)
                page.mouse.wheel(0, generator.choice([-200, 200]))
            if generator.random() < 0.7:
                pause(page)
        page.wait_for_function("() => document.getElementById('saved').textContent === 'Saved'")
        aimed, new = {tuple(one) for one in page.evaluate("aimed.splice(0)")}, answered()[count:]
        assert [one for one in new if not {one, (one[0], None)} & aimed] == []
        count += len(new)
    assert count > 30
