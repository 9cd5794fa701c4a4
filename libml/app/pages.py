"""The images of each of the app's screens. A page is small, however large the pile."""

from collections.abc import Callable
from typing import Any

import numpy as np

from libml.app.cards import Cards, Group
from libml.app.review import copies, doubtful, junk
from libml.app.session import Session
from libml.app.tag_cards import TagCards
from libml.core.errors import UserError
from libml.core.rows import UNLABELED, spread_out
from libml.finishing import can_train
from libml.labelling.tag_view import TagView
from libml.labelling.view import View
from libml.labelling.work import Work

_MOST = 300  # Images on a page.
_MOST_FOUND = 96  # SigLIP looks at up to three times as many.
_FIRST_ROUND = 12  # With no classes there is nothing to confirm, so it is short.
_REVIEWS: dict[str, Callable[[Session, Cards], list[Group] | None]] = {
    "doubtful": doubtful,
    "copies": copies,
    "junk": junk,
}


def page(session: Session, given: dict[str, Any]) -> dict[str, Any]:
    """Its `groups`, and the `total` that it is a part of. It has `wait` if it is not ready."""
    work, kind = session.work(), given["kind"]
    count, start = (
        min(max(int(given.get("count", _MOST)), 1), _MOST),
        max(int(given.get("start", 0)), 0),
    )
    named = [
        work.images.numbers[own] for own in given.get("images", ()) if own in work.images.numbers
    ]
    if kind == "check":
        return _check(session, count)
    summary = session.summary
    fresh = summary and summary.work is work and summary.view.state.edits == work.state().edits
    cards = _cards(work, summary.view if summary and fresh else work.view())
    if kind == "round":
        if cards.state.held or given.get("fresh"):
            cards = _cards(work, work.view(True))
        return _round(work, cards, count, named)
    if kind == "search":
        return _search(session, work, cards, str(given["words"]), start, count)
    if kind == "these":
        return {"groups": cards.grouped(named[:_MOST])}
    if kind == "similar":
        return _similar(cards, named[0], start, count)
    if kind in _REVIEWS and not session.place.tags:
        groups = _REVIEWS[kind](session, cards)
        return {"wait": True} if groups is None else _part(groups, start, count, kind == "copies")
    members = _members(cards, given["name"], order := given["order"])
    if not len(members):  # As in a sorted folder, where the model has labelled none.
        members = _members(cards, given["name"], order := "answers")
    some = members[start : start + count].tolist()
    return {"groups": cards.grouped(some, given["name"]), "total": len(members), "order": order}


def _cards(work: Work, view: View) -> Cards:
    return (TagCards if isinstance(view, TagView) else Cards)(work, view)


def _round(work: Work, cards: Cards, count: int, passed_over: list[int]) -> dict[str, Any]:
    view = cards.view
    asked = work.ask(
        count if can_train(view.state) else min(count, _FIRST_ROUND), passed_over, view
    )
    asked = [image for image in asked if not cards.hidden[image]]
    asked.sort(key=lambda image: -view.confidence[image])
    return {"groups": cards.grouped(asked)}


def _check(session: Session, count: int) -> dict[str, Any]:
    if not session.whole:
        raise UserError("A check must be drawn from all the images, and some are not ready yet.")
    work = session.work()
    sample, cards = work.check(count), _cards(work, work.view())
    return {
        "groups": [{"title": "A random sample", "cards": list(map(cards.card, sample))}]
        * bool(sample)
    }


def _members(cards: Cards, name: str, order: str) -> np.ndarray:
    """Of a class. To divide it, its own main axis sets the images apart."""
    has, sureness = cards.members(name)
    members = np.flatnonzero(has & ~cards.hidden)
    answered = cards.said[members] != UNLABELED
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
    session: Session, work: Work, cards: Cards, words: str, start: int, count: int
) -> dict[str, Any]:

    def search() -> list[int]:
        with session.stepping():
            return work.search(words, _MOST_FOUND)

    if (found := session.result("search", (words, work), search)) is None:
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
