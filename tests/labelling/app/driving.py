"""The app's server in this process, and what a person does on either labelling page."""

import contextlib
import json
import threading
from pathlib import Path

from libml.labelling.app.controller import Controller
from libml.labelling.app.server import serving
from libml.labelling.project import ProjectDirectory


@contextlib.contextmanager
def app(images="pile", opening=False, **flags):
    """Its address. With `opening`, the first pass goes on beside the test."""
    session = Controller(ProjectDirectory(images, "labels", flags))
    with session.learning(), serving(session, 0) as (address, _):
        (thread := threading.Thread(target=session.open, daemon=True)).start()
        if not opening:
            thread.join()
        yield address
        thread.join()


def recorded():
    """The events of the record that someone's action has added."""
    events = map(json.loads, Path("labels/answers.jsonl").read_text().splitlines()[1:])
    return [event for event in events if event["do"] not in ("settings", "files", "tags")]


def answered():
    """Each image's name and label, for every answer that a page has sent."""
    events = (event for event in recorded() if event["do"] in ("answer", "split"))
    return [(name, label) for event in events for *_, name, label in event["images"]]


def pause(page):
    """The pictures load, and a person takes a moment to see them."""
    page.evaluate(
        """async () => {
        await Promise.allSettled([...document.querySelectorAll("img[src]")].map(i => i.decode()));
        for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
        window.skipped += 400; }"""
    )


def look(page):
    """The same once all is saved, and the model has caught up."""
    page.wait_for_function("() => document.getElementById('grid') && (window.isIdle?.() ?? true)")
    pause(page)


def press(page, keys):
    """One key for each image, at the pace of someone who looks at them."""
    for key in keys:
        page.keyboard.press(key)
        pause(page)


def write(page, *texts):
    """Each is typed, and ended with Enter."""
    for text in texts:
        page.keyboard.type(f"{text}\n")
        pause(page)


def names(page, which=".tile"):
    return page.eval_on_selector_all(f"{which} img", "all => all.map(image => image.alt)")


def said(page):
    """The label that each answered image shows."""
    return dict(
        zip(names(page, ".done"), page.locator(".done .said").all_text_contents(), strict=True)
    )


def classes(page):
    """Each one's key."""
    texts = (page.locator(f".pick {part}").all_text_contents()[1:] for part in ("span", "kbd"))
    return dict(zip(*texts, strict=True))


def edit(page, name):
    page.get_by_label(f"Change {name}", exact=True).click()


def in_view(page, selector):
    """Whether the middle of it is what a click there would hit."""
    return page.locator(selector).first.evaluate(
        """node => { const box = node.getBoundingClientRect();
        const hit = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
        return node.contains(hit); }"""
    )
