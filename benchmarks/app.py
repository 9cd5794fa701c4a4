"""The keys and clicks that `fewlabels label` takes, with true labels standing in for a user.

python -m benchmarks.app

It needs Chromium, and the sets of `benchmarks.piles` under $ML_DATA. It writes results/labelling/.
`benchmarks.large_pool IMAGES pile app` times the app.
"""

import statistics
from pathlib import Path
from typing import Any

from playwright.sync_api import Page

from benchmarks.answering import Figures, record
from benchmarks.browser import User, chromium, served
from benchmarks.folders import SIZE, folder

_GOAL, _MOST_ACTIONS = 97, 400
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


def actions(name: str) -> Figures:
    """Until the pile is 97% right, and until the app says that more answers would hardly help."""
    found = dict[str, float]()
    with folder(name, 1) as one, chromium() as page:
        flags = f"--folder={one.place / 'labels'}", f"--image_size={SIZE}"
        with served(one.place / "photos", *flags) as address:
            _wait_for_all(page, address)
            user, pile = User(page, {Path(p).name: c for p, c in one.truth.items()}), one.open()
            while len(found) < 4 and user.actions < _MOST_ACTIONS:
                user.look()
                user.correct()
                user.go_on()
                if (right := one.right(pile)) >= _GOAL and "actions" not in found:
                    answers = sum(row["source"] == "person" for row in pile.labels())
                    found |= {"actions": user.actions, "answers": answers}
                if "hardly" in page.inner_text("#advice") and "advised" not in found:
                    found |= {"advised": user.actions, "right then": right}
    return found


def speed(arguments: list[Any]) -> None:
    """Print how long each action takes, while the model learns, and the browser's memory."""
    with served(*arguments) as address, chromium() as page:
        _wait_for_all(page, address)
        page.evaluate(_STOPWATCH)
        times = dict[str, list[float]]()

        def timed(name: str, selector: str = "", key: str = "", pause: int = 400) -> None:
            page.wait_for_timeout(pause)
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
        page.click("#browse")
        for turned in range(251):
            if turned % 50 == 0:
                print(f"after {turned} pages: {_memory(page)}", flush=True)
            timed("", "[aria-label='Next page']", pause=100)


def _wait_for_all(page: Page, address: str) -> None:
    page.goto(address)
    whole = "() => isIdle() && !document.getElementById('advice').textContent.includes('ready')"
    page.wait_for_function(whole, timeout=0)


def _memory(page: Page) -> str:
    assert page.context.browser
    tab, browser = (
        page.context.new_cdp_session(page),
        page.context.browser.new_browser_cdp_session(),
    )
    tab.send("HeapProfiler.collectGarbage")
    heap, nodes = tab.send("Runtime.getHeapUsage")["usedSize"], tab.send("Memory.getDOMCounters")
    processes = browser.send("SystemInfo.getProcessInfo")["processInfo"]
    sizes = (Path(f"/proc/{one['id']}/statm") for one in processes if one["type"] == "renderer")
    resident = max(int(path.read_text().split()[1]) for path in sizes) * 4096
    return f"{heap / 1e6:.1f} MB of script, {nodes['nodes']} nodes, {resident / 1e6:.0f} MB in all"


if __name__ == "__main__":
    record(actions, ["merced", "tiles"])
