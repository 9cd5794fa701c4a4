"""The images of each of the app's screens. A page is small, however large the pile."""

from collections.abc import Callable
from typing import Any

import numpy as np

from libml.labelling.app.cards import Cards, Group
from libml.labelling.app.controller import Controller
from libml.labelling.app.review import copies, doubtful, junk
from libml.labelling.app.tag_cards import TagCards
from libml.labelling.finishing import can_train
from libml.labelling.session import LabellingSession
from libml.labelling.snapshot import Snapshot
from libml.labelling.tag_snapshot import TagSnapshot
from libml.utils.errors import UserError
from libml.utils.rows import UNLABELED, spread_out

_MOST = 300  # Images on a page.
_MOST_FOUND = 96  # SigLIP looks at up to three times as many.
_FIRST_ROUND = 12  # With no classes there is nothing to confirm, so it is short.
_REVIEWS: dict[str, Callable[[Controller, Cards], list[Group] | None]] = {
    "doubtful": doubtful,
    "copies": copies,
    "junk": junk,
}


def page(controller: Controller, given: dict[str, Any]) -> dict[str, Any]:
    """Its `groups`, and the `total` that it is a part of. It has `wait` if it is not ready."""
    session, kind = controller.session(), given["kind"]
    count, start = (
        min(max(int(given.get("count", _MOST)), 1), _MOST),
        max(int(given.get("start", 0)), 0),
    )
    named = [
        session.images.numbers[own]
        for own in given.get("images", ())
        if own in session.images.numbers
    ]
    if kind == "check":
        return _check(controller, count)
    summary = controller.summary
    fresh = (
        summary
        and summary.session is session
        and summary.snapshot.state.edits == session.state().edits
    )
    cards = _cards(session, summary.snapshot if summary and fresh else session.snapshot())
    if kind == "round":
        if cards.state.held or given.get("fresh"):
            cards = _cards(session, session.snapshot(True))
        return _round(session, cards, count, named)
    if kind == "search":
        return _search(controller, session, cards, str(given["words"]), start, count)
    if kind == "these":
        return {"groups": cards.grouped(named[:_MOST])}
    if kind == "similar":
        return _similar(cards, named[0], start, count)
    if kind in _REVIEWS and not controller.project.tags:
        groups = _REVIEWS[kind](controller, cards)
        return {"wait": True} if groups is None else _part(groups, start, count, kind == "copies")
    members = _members(cards, given["name"], order := given["order"])
    if not len(members):  # As in a sorted folder, where the model has labelled none.
        members = _members(cards, given["name"], order := "answers")
    some = members[start : start + count].tolist()
    return {"groups": cards.grouped(some, given["name"]), "total": len(members), "order": order}


def _cards(session: LabellingSession, snapshot: Snapshot) -> Cards:
    return (TagCards if isinstance(snapshot, TagSnapshot) else Cards)(session, snapshot)


def _round(
    session: LabellingSession, cards: Cards, count: int, passed_over: list[int]
) -> dict[str, Any]:
    snapshot = cards.snapshot
    asked = session.ask(
        count if can_train(snapshot.state) else min(count, _FIRST_ROUND), passed_over, snapshot
    )
    asked = [image for image in asked if not cards.hidden[image]]
    asked.sort(key=lambda image: -snapshot.confidence[image])
    return {"groups": cards.grouped(asked)}


def _check(controller: Controller, count: int) -> dict[str, Any]:
    if not controller.whole:
        raise UserError("A check must be drawn from all the images, and some are not ready yet.")
    session = controller.session()
    sample, cards = session.check(count), _cards(session, session.snapshot())
    return {
        "groups": [{"title": "A random sample", "cards": list(map(cards.card, sample))}]
        * bool(sample)
    }


def _members(cards: Cards, name: str, order: str) -> np.ndarray:
    """Of a class. To divide it, its own main axis sets the images apart."""
    has, sureness = cards.members(name)
    members = np.flatnonzero(has & ~cards.hidden)
    answered = cards.annotations[members] != UNLABELED
    if order == "answers":
        return members[answered]
    if order == "looks" and len(members) > 1:
        points = cards.images.space.points()
        some = points[spread_out(members, 1000)]
        axis = np.linalg.eigh(np.cov(some.T))[1][:, -1].astype(np.float32)
        return members[np.lexsort([(points @ axis)[members], ~answered])]
    members = members[~answered]
    return members[np.argsort(sureness[members] * (-1 if order == "surest" else 1), kind="stable")]


def _similar(cards: Cards, image: int, start: int, count: int) -> dict[str, Any]:
    points = cards.images.space.points()
    order = np.argsort(-(points @ points[image]))
    order = order[~cards.hidden[order]]
    return {"groups": cards.grouped(order[start : start + count].tolist()), "total": len(order)}


def _search(
    controller: Controller,
    session: LabellingSession,
    cards: Cards,
    words: str,
    start: int,
    count: int,
) -> dict[str, Any]:

    def search() -> list[int]:
        with controller.stepping():
            return session.search(words, _MOST_FOUND)

    if (found := controller.result("search", (words, session), search)) is None:
        return {"wait": True}
    found = [image for image in found if not cards.hidden[image]]
    some = found[start : start + count]
    return {
        "groups": cards.ranked(some, "The best matches first") * bool(some),
        "total": len(found),
    }


def _part(groups: list[Group], start: int, count: int, whole: bool) -> dict[str, Any]:
    """Those cards of the groups, or the `whole` groups that have any of them."""
    found, total, end = [], 0, start + count
    for group in groups:
        if some := group["cards"][max(start - total, 0) : max(end - total, 0)]:
            found.append(group if whole else group | {"cards": some})
            start = min(start, total) if whole else start
        total += len(group["cards"])
    return {"groups": found, "total": total, "start": start}
