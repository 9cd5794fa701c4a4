"""What is worth a second look: doubtful answers, copies and junk. None is for "not ready yet"."""

import numpy as np

from libml.data.source import NO_CLASS
from libml.embeddings.classifier import fit_classes
from libml.embeddings.wrong_labels import WORTH_A_LOOK, chances_of_wrong, distances_from_class
from libml.labelling.app.cards import Card, Cards, Group
from libml.labelling.app.controller import Controller
from libml.labelling.duplicates import near_duplicates
from libml.labelling.record.state import NONE
from libml.utils.rows import UNLABELED, in_chunks

_MOST = 3000  # Cards of a kind.
_MOST_ALIKE, _PAGE = 48, 24
_SUSPECTED = 10  # One in so many answers is shown as possible junk.


def doubtful(controller: Controller, cards: Cards) -> list[Group] | None:
    """Answers that similar images speak against."""
    state, labels = cards.state, _judged_labels(cards)
    if len(np.unique(own := labels[rows := np.flatnonzero(labels != UNLABELED)])) < 2:
        return []

    def judge() -> tuple[np.ndarray, ...]:
        left_out = fit_classes(cards.images.space, labels, len(state.names)).left_out()
        return chances_of_wrong(left_out, own), left_out.argmax(axis=1)

    if (found := controller.result("doubtful", labels.tobytes(), judge)) is None:
        return None
    (chances, guesses), again = found, dict[int, Card]()
    shown = (chances >= WORTH_A_LOOK) & (guesses != own) & (state.times[rows] < 2)
    for place in np.flatnonzero(shown)[np.argsort(-chances[shown])][:_MOST]:
        note = f"{min(chances[place], 0.99):.0%} likely wrong"
        again[int(rows[place])] = {"other": state.names[guesses[place]], "note": note}
    return _for_a_second_look(cards, again)


def _judged_labels(cards: Cards) -> np.ndarray:
    """People's classes. Mending a check's answers only where a model objects would flatter it."""
    labels = np.where(cards.annotations == NONE, UNLABELED, cards.annotations)
    for check in cards.state.checks:
        labels[(drawn := check.sample())[drawn < cards.state.size]] = UNLABELED
    return labels


def _for_a_second_look(cards: Cards, images: dict[int, Card]) -> list[Group]:
    """Grouped by their answers, which are shown as guesses. One that is confirmed is not again."""
    groups = dict[str, list[Card]]()
    for image, own in images.items():
        card = cards.card(image, label=None, times=int(cards.state.times[image]), **own)
        groups.setdefault(cards.state.names[cards.annotations[image]], []).append(card)
    return [{"guess": name, "title": name, "cards": some} for name, some in groups.items()]


def copies(controller: Controller, cards: Cards) -> list[Group] | None:
    """Each group shows one picture. Those whose labels differ come first."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    images = cards.images

    def sets() -> list[np.ndarray]:
        pairs, _ = near_duplicates(map(images.pixels, range(len(images))), images.space)
        links = coo_array((np.ones(len(pairs)), pairs.T), (len(images),) * 2)
        homes = connected_components(links, directed=False)[1]
        rows = np.flatnonzero(np.bincount(homes, images.copies)[homes] > 1)
        rows = rows[np.argsort(homes[rows], kind="stable")]
        return np.split(rows, np.flatnonzero(np.diff(homes[rows])) + 1)

    if (found := controller.result("copies", len(images), sets)) is None:
        return None
    found = [shown for some in found if len(shown := some[~cards.hidden[some]][:_MOST_ALIKE])]
    found.sort(key=lambda some: np.ptp(cards.labels[some]) == 0)
    groups = []
    for some in found[: _MOST // 2]:
        guesses = [cards.guess(image) for image in some]
        agreed = guesses[0] * (len(set(guesses)) == 1)
        own = [
            cards.card(image, other=one * (not agreed))
            for image, one in zip(some, guesses, strict=True)
        ]
        groups.append(
            {
                "guess": agreed,
                "title": agreed or ("Labels differ" if any(guesses) else "Alike"),
                "cards": own,
            }
        )
    return groups


def junk(_: Controller, cards: Cards) -> list[Group]:
    """What the model gives no class, images unlike any other, and those unlike their own class."""
    unanswered = (cards.annotations == UNLABELED) & ~cards.hidden
    lonely, none = cards.images.space.outlier_scores(), cards.snapshot.labels == NONE
    none &= len(cards.snapshot.columns) > 1
    rows = np.flatnonzero(unanswered & none)
    rows = rows[np.argsort(-cards.snapshot.confidence[rows], kind="stable")][:_MOST]
    own = [cards.card(image, other=cards.other(image, NO_CLASS)) for image in rows.tolist()]
    odd = [
        cards.card(image, other=NO_CLASS)
        for image in np.flatnonzero(unanswered & ~none & (lonely >= 1))[:_MOST]
    ]
    return [
        {"guess": NO_CLASS, "title": NO_CLASS, "cards": own},
        {"title": "Unlike any other image", "cards": odd},
        *_unlike_their_class(cards),
    ]


def _unlike_their_class(cards: Cards) -> list[Group]:
    """The answered images that fit their class least. About a page at a time is grouped."""
    rows = np.flatnonzero((labels := _judged_labels(cards)) != UNLABELED)
    distances = distances_from_class(cards.images.space.points()[rows], labels[rows])
    rows = rows[np.argsort(-distances, kind="stable")][: min(len(rows) // _SUSPECTED, _MOST)]
    rows = rows[cards.state.times[rows] < 2]
    pages = (rows[some].tolist() for some in in_chunks(len(rows), _PAGE))
    offered: Card = {"other": NO_CLASS}
    return [
        one for page in pages for one in _for_a_second_look(cards, dict.fromkeys(page, offered))
    ]
