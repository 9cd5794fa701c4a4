"""Both pages in Firefox, which is restarted half way. It is driven by WebDriver BiDi."""

import contextlib
import itertools
import json
import shutil
from pathlib import Path

import pytest
from driving import app, recorded
from helpers import load
from processes import started, wait_until
from websockets.sync.client import connect

from libml.cli import main

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("firefox-esr"), reason="needs firefox-esr on the PATH"),
]
ENTER, DONE = (
    "\ue007",
    "[...document.querySelectorAll('.done .said')].map(one => one.textContent).join()",
)


class Firefox:
    def __init__(self, socket):
        self._socket, self._numbers = socket, itertools.count()
        self.send("session.new", capabilities={})
        self._tab = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        self._socket.send(
            json.dumps({"id": next(self._numbers), "method": method, "params": params})
        )
        reply = json.loads(self._socket.recv(60))
        assert reply["type"] == "success", reply
        return reply["result"]

    def value(self, expression):
        given = {"expression": expression, "target": {"context": self._tab}, "awaitPromise": True}
        return self.send("script.evaluate", **given)["result"].get("value")

    def open(self, address):
        self.send("browsingContext.navigate", context=self._tab, url=address, wait="complete")
        wait_until(lambda: self.value("document.querySelector('.tile img')?.naturalWidth"))
        self.pause()

    def pause(self):
        self.value("new Promise(resolve => setTimeout(resolve, 600))")

    def type(self, text):
        keys = [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        self._perform({"type": "key", "id": "keys", "actions": keys})

    def click(self, selector):
        box = json.loads(
            self.value(
                f"JSON.stringify(document.querySelector('{selector}').getBoundingClientRect())"
            )
        )
        move = {"type": "pointerMove", "x": int(box["x"] + 9), "y": int(box["y"] + 9)}
        press = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._perform({"type": "pointer", "id": "mouse", "actions": [move, *press]})

    def _perform(self, actions):
        self.send("input.performActions", context=self._tab, actions=[actions])


@contextlib.contextmanager
def firefox():
    (profile := Path("profile").absolute()).mkdir(exist_ok=True)
    settings = {
        "network.dns.disabled": True,
        "network.proxy.type": 0,
    }  # So it reaches only loopback.
    settings |= {"browser.download.folderList": 2, "browser.download.dir": str(profile)}
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});" for k, v in settings.items())
    (profile / "user.js").write_text("\n".join(lines))
    flags = "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"
    with started("firefox-esr", *flags, HOME=str(profile)) as process:
        address = next(line for line in process.stdout if "BiDi listening" in line).split()[-1]
        with connect(f"{address}/session", proxy=None) as socket:
            yield (browser := Firefox(socket))
            browser.send("browser.close")
        process.communicate(timeout=60)


def test_both_pages_work_and_keep_their_answers_through_a_restart(pile):
    main(["suggest", "pile", "--count=6", "--output=next.csv", "--page=next.html"])
    offline = Path("next.html").absolute().as_uri()
    with app() as address:
        with firefox() as browser:
            for page in offline, address:
                browser.open(page)
                browser.type(f"rose{ENTER}été{ENTER}1")
                browser.pause()
                browser.click(".tile:last-child")
                browser.click(".none .pick")
                assert browser.value(DONE) == "rose,été,rose,no class"
            wait_until(lambda: browser.value("isIdle()"))
        assert len(recorded()) == 4
        with firefox() as browser:
            browser.open(address)
            assert "4 answers" in browser.value("document.getElementById('standing').textContent")
            browser.click("#undo")
            wait_until(lambda: recorded()[-1]["do"] == "undo")
            browser.open(offline)
            assert browser.value(DONE) == "rose,été,rose,no class"
            browser.click("#save")
            saved = Path("profile/next_labelled.csv")
            wait_until(lambda: saved.exists() and saved.stat().st_size)
    assert (load(saved).source.classes, len(load(saved).labeled)) == (["rose", "été"], 3)
