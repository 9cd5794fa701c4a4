"""The app in Chromium, and a user who knows the true labels. Every key and click is counted."""

import collections
import contextlib
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from playwright.sync_api import Page, ViewportSize, sync_playwright

from libml.data.source import NO_CLASS

_LAPTOP: ViewportSize = {
    "width": 1440,
    "height": 800,
}  # What a browser leaves of a 1440x900 screen.
_TILES = """() => [...document.querySelectorAll(".tile:not(.done)")].map(tile => ({
  id: tile.id, name: tile.querySelector("img").alt,
  guess: tile.closest(".group:has(button.head)")?.ariaLabel,
  other: tile.querySelector(".other")?.title.replace("This one is ", "")}))"""
_LOADED = '() => [...document.querySelectorAll(".tile img")].every(image => image.naturalWidth)'


@contextlib.contextmanager
def served(*arguments: Any) -> Iterator[str]:
    """The address of `fewlabels label`, which is stopped as a user stops it."""
    command = [sys.executable, "-m", "fewlabels", "label", *map(str, arguments), "--noopen"]
    with subprocess.Popen([*command, "--port=0"], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            yield process.stdout.readline().split()[1]
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()


@contextlib.contextmanager
def chromium() -> Iterator[Page]:
    """A tab of Debian's Chromium."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_context(viewport=_LAPTOP).new_page()


def wait_for_all(page: Page, address: str) -> None:
    """Open the app, and let its first pass end."""
    page.goto(address)
    whole = "() => isIdle() && !document.getElementById('advice').textContent.includes('ready')"
    page.wait_for_function(whole, timeout=0)


class User:
    """It labels by pointer, and reads only what the page shows."""

    def __init__(self, page: Page, truth: Mapping[str, str]) -> None:
        """`truth` is by the files' names."""
        self.page, self.truth, self.actions = page, truth, 0

    def look(self) -> None:
        """As long as a person would take at the least: the pictures load, and the model learns."""
        self.page.wait_for_function("() => isIdle()", timeout=0)
        self.page.wait_for_function(_LOADED)
        self.page.wait_for_timeout(400)

    def correct(self) -> None:
        """Give its class to each image on the page that is not guessed rightly."""
        wrong = collections.defaultdict(list)
        for tile in self.page.evaluate(_TILES):
            if tile.get("guess") != (label := self.truth[tile["name"]]):
                wrong[label].append(tile)
        for label, tiles in wrong.items():
            for tile in [one for one in tiles if one.get("other") == label]:
                tiles.remove(tile)
                self.click(f"#{tile['id']} .other")
            for tile in tiles:
                self.click(f"#{tile['id']} img")
            if tiles:
                self.give(label)

    def give(self, label: str) -> None:
        """A click on the class. A new one is typed, and its Enter counts."""
        names = self.page.locator(".pick span").all_text_contents()
        if label in (*names, NO_CLASS):
            self.click(f".pick >> nth={names.index(label)}")
            return
        self.page.keyboard.type(label)
        self.press("Enter")
        if self.page.locator("dialog").count():  # It is like a name that is there.
            self.click("dialog >> text=New class")

    def go_on(self) -> None:
        """Confirm the rest. A page that is longer than the screen takes several clicks."""
        first = self.page.get_attribute(".tile >> nth=0", "data-id")
        while True:
            self.look()
            if not self.page.locator(f'.tile[data-id="{first}"]').count():
                return
            self.click("#next")

    def click(self, selector: str) -> None:
        """Scrolling to it counts too."""
        scrolled = "() => document.getElementById('grid').scrollTop"
        before = self.page.evaluate(scrolled)
        self.page.locator(selector).scroll_into_view_if_needed()
        self.actions += 1 + (self.page.evaluate(scrolled) != before)
        self.page.click(selector)

    def press(self, key: str) -> None:
        """One key."""
        self.actions += 1
        self.page.keyboard.press(key)
