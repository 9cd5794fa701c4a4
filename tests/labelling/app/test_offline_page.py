"""The page of `suggest --page`, from one round to the next."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest
from driving import classes, edit, look, names, pause, press, said, write
from helpers import load, read_rows, write_rows

from libml.cli import main

pytestmark = pytest.mark.slow


def made(page, data, count, *flags, name="next"):
    main(
        ["suggest", data, f"--count={count}", f"--output={name}.csv", f"--page={name}.html", *flags]
    )
    page.goto(Path(f"{name}.html").absolute().as_uri())
    look(page)


def saved(page, path="downloads/saved.csv"):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(path)
    return path


def labels(data):
    data = load(data)
    return {
        Path(file).name: label
        for file, label in zip(data.source.files, data.answers(), strict=True)
        if label
    }


def test_a_page_made_again_keeps_every_unsaved_answer(pile, page):
    made(page, "pile", 8)
    write(page, "rose", "tulip")
    press(page, "1212")
    answers = said(page)
    made(page, "pile", 12)
    assert said(page) == answers
    made(page, "pile", 3)
    assert len(said(page)) == 3 and labels(saved(page)) == answers


@pytest.mark.long
def test_answers_last_when_the_page_runs_before_the_browser_has_registered_it(pile, browser):
    """As on a busy machine: all shares one core, and the thread that takes messages comes last."""
    with browser.browser_type.launch(executable_path=shutil.which("chromium")) as own:
        made(page := own.new_page(), "pile", 20)
        processes = own.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
        for process in processes:
            for thread in Path(f"/proc/{process['id']}/task").iterdir():
                with contextlib.suppress(ProcessLookupError, FileNotFoundError):  # It has ended.
                    os.sched_setaffinity(int(thread.name), [min(os.sched_getaffinity(0))])
                    if process["type"] == "browser" and "IOThread" in (thread / "comm").read_text():
                        os.sched_setscheduler(int(thread.name), os.SCHED_IDLE, os.sched_param(0))
        for count in range(20):
            page.reload()
            page.wait_for_selector(".cursor")
            assert len(said(page)) == count
            page.wait_for_function("() => document.querySelector('.cursor img').naturalWidth")
            page.wait_for_timeout(1000)
            page.keyboard.type("rose\n")


def test_any_name_that_the_page_takes_lasts_through_rounds_with_its_key(pile, page):
    made(page, "pile", 9)
    for name in (typed := ["zebra", "#N/A", "NA", "-1", "a, b", "a", "=1.0"]):
        page.keyboard.press("/")
        page.keyboard.insert_text(name)
        page.keyboard.press("Enter")
        if name == "a":  # It could be short for the one before.
            page.click("dialog >> text=New class")
        pause(page)
    keys, answers = classes(page), said(page)
    made(page, saved(page), 6, name="two")
    assert classes(page) == keys and list(keys) == typed and labels("two.csv") == answers
    page.evaluate("localStorage.clear()")  # As in another browser.
    page.reload()
    look(page)
    assert classes(page) == keys
    edit(page, "zebra")
    page.keyboard.type("horse\n")
    edit(page, "NA")
    page.click("dialog >> text=Remove")
    wanted = {
        name: label.replace("zebra", "horse") for name, label in answers.items() if label != "NA"
    }
    assert labels(saved(page, "downloads/two.csv")) == wanted and classes(page)["horse"] == "1"


def test_a_sample_shows_no_guess_and_goes_on_from_its_table(pile, page):
    write_rows("t.csv", [{"path": p, "label": c * (p < "pile/012")} for p, c in pile.items()])
    made(page, "t.csv", 6, "--random")
    sample = names(page)
    assert not page.locator("button.head").count()
    press(page, ["Enter", "1", "-"])
    assert [(row["split"], bool(row["label"])) for row in read_rows(saved(page))] == [
        ("check", n < 2) for n in range(6)
    ]
    made(page, "downloads/saved.csv", 4, "--random", name="rest")
    assert sorted(names(page)) == sorted(sample[2:])
    assert [row["split"] for row in read_rows("rest.csv")].count("check") == 6
