"""How soon the app shows an action's effect, and its memory. `benchmarks.large_pool` runs it."""

import json
import statistics
import subprocess
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

from websockets.sync.client import ClientConnection, connect

from benchmarks.browser import chromium, served, wait_for_all

# From a key or a click to the first frame in which the images, their marks or the lens differ.
_STOPWATCH = """() => {
  const lens = document.getElementById("lens");
  const shown = () => lens.hidden + [...document.querySelectorAll(".tile")]
    .map(tile => tile.dataset.id + tile.className + tile.ariaSelected + tile.textContent);
  for (const kind of ["keydown", "click"]) addEventListener(kind, event => {
    const before = shown();
    window.took = new Promise(resolve => requestAnimationFrame(function look() {
      const passed = () => performance.now() - event.timeStamp;
      if (shown() !== before || passed() > 5000) setTimeout(() => resolve(passed()));
      else requestAnimationFrame(look);
    }));
  }, true);
}"""
_TURN_PAGES = """(async () => {
  const first = () => document.querySelector(".tile")?.dataset.id;
  const until = async met => { while (!met()) await new Promise(go => setTimeout(go, 5)); };
  await until(first);
  for (let page = 0; page < 200; page++) {
    const before = first(), next = document.querySelector("[aria-label='Next page']:enabled");
    const classes = document.querySelectorAll("button.count");
    (next ?? classes[1 + (window.turn = (window.turn ?? 0) + 1) % (classes.length - 1)]).click();
    await until(() => first() !== before && [...document.images].every(image => image.complete));
  }
})()"""


def speed(arguments: list[Any]) -> None:
    """Print the figures for `fewlabels label` with those arguments."""
    with served(*arguments) as address:
        _times(address)
        _memory(address)


def _times(address: str) -> None:
    """Print how long each action takes, while the model learns."""
    with chromium() as page:
        wait_for_all(page, address)
        page.evaluate(_STOPWATCH)
        times = dict[str, list[float]]()

        def timed(name: str, selector: str = "", key: str = "") -> None:
            if selector:
                page.hover(selector)
            page.wait_for_timeout(400)
            page.click(selector) if selector else page.keyboard.press(key)
            times.setdefault(name, []).append(page.evaluate("window.took"))

        for _ in range(15):
            page.click("#label")
            page.wait_for_timeout(400)
            timed("select", ".tile:not(.done) img >> nth=1")
            timed("give a class", key="1")
            timed("undo", key="Control+z")
            timed("enlarge", key="+")
            page.keyboard.press("Escape")
            timed("confirm, and the next round", "#next")
            timed("browse", "#browse")
            timed("next page", "[aria-label='Next page']")
            page.keyboard.press("+")
            timed("find similar", "text=Find similar")
        for name, some in times.items():
            print(f"{name}: median {statistics.median(some):.0f} ms, at most {max(some):.0f}")


def _memory(address: str) -> None:
    """Without Playwright, which makes the tab keep every response."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = "--headless", "--no-sandbox", "--remote-debugging-port=0", "--window-size=1440,900"
        quiet = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        command = ["chromium", *flags, quiet, f"--user-data-dir={profile}", address]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            assert process.stderr
            whole = next(line for line in process.stderr if "DevTools listening" in line).split()[
                -1
            ]
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            tabs = json.load(opener.open(f"http://{whole.split('/')[2]}/json"))
            (own,) = (one["webSocketDebuggerUrl"] for one in tabs if one["type"] == "page")
            with connect(whole, proxy=None) as browser, connect(own, proxy=None) as tab:
                pages = 0
                while pages < 1600:
                    turned = _sent(
                        tab, "Runtime.evaluate", expression=_TURN_PAGES, awaitPromise=True
                    )
                    if "result" in turned:  # Otherwise the page had not come yet.
                        print(
                            f"after {(pages := pages + 200):,} pages: {_sizes(browser, tab)}",
                            flush=True,
                        )
                _sent(browser, "Browser.close")


def _sizes(browser: ClientConnection, tab: ClientConnection) -> str:
    heap = _sent(tab, "Runtime.getHeapUsage")["usedSize"]
    processes = _sent(browser, "SystemInfo.getProcessInfo")["processInfo"]
    sizes = (Path(f"/proc/{one['id']}/statm") for one in processes if one["type"] == "renderer")
    resident = max(int(path.read_text().split()[1]) for path in sizes) * 4096
    return f"{resident / 1e6:.0f} MB for the tab, {heap / 1e6:.1f} of them its script's"


def _sent(connection: ClientConnection, method: str, **params: Any) -> dict[str, Any]:
    connection.send(json.dumps({"id": 1, "method": method, "params": params}))
    return json.loads(connection.recv()).get("result", {})
