"""How far along a pile is, and whether more answers still help."""

from __future__ import annotations

import collections
from typing import NamedTuple

import numpy as np

from libml.labelling.finishing import can_train
from libml.labelling.measures import Accuracy, Count, accuracy, counts, goes_on
from libml.labelling.session import LabellingSession
from libml.labelling.snapshot import Snapshot
from libml.utils.rows import UNLABELED

_SURE = 0.9
# Answers have stopped helping when this many changed less than that share of the other labels
# (Bloodgood and Vijay-Shanker, 2009), and the model has little doubt left.
WINDOW, _LEAST_CHANGE, _MOST_DOUBT = 50, 0.01, 0.05


class Summary(NamedTuple):
    """What one fit comes to."""

    session: LabellingSession
    snapshot: Snapshot
    sure: float  # The share of the pile that has an answer, or that the model is sure of.
    changed: int | None  # The other labels that the last answers changed, if there were enough.
    settled: bool
    counts: dict[str, Count]
    accuracy: Accuracy
    checked: int  # Images that the current check has answers for.
    stale: bool  # Whether the labels have changed much since the last check.


class LabellingProgress:
    """It remembers the labels of a little while ago."""

    def __init__(self) -> None:
        self._earlier = collections.deque[tuple[int, np.ndarray]](maxlen=WINDOW)

    def summary(self, session: LabellingSession) -> Summary:
        """This fits the model."""
        snapshot = session.snapshot()
        copies, changed = snapshot.copies, None
        state, taught = snapshot.state, int(snapshot.answered.sum()) - len(snapshot.state.held)
        while self._earlier and (
            self._earlier[-1][0] > taught or len(self._earlier[-1][1]) != len(copies)
        ):
            self._earlier.pop()
        if not self._earlier or taught >= self._earlier[-1][0] + 5:
            self._earlier.append((taught, snapshot.labels.astype(np.int32)))
        if before := [labels for count, labels in self._earlier if count <= taught - WINDOW]:
            changed = int(copies[(before[-1] != snapshot.labels) & ~snapshot.answered].sum())
        quiet = changed is not None and changed < _LEAST_CHANGE * copies.sum()
        drawn = [check.sample() for check in state.checks[-1:]]
        return Summary(
            session=session,
            snapshot=snapshot,
            sure=float(copies[snapshot.confidence >= _SURE].sum() / copies.sum())
            if can_train(state)
            else float(snapshot.answered.mean()),
            changed=changed,
            settled=bool(snapshot.answered.all() or (quiet and snapshot.doubt() < _MOST_DOUBT)),
            counts=counts(snapshot),
            accuracy=accuracy(snapshot),
            checked=sum(
                int((state.annotations[np.unique(some)] != UNLABELED).sum()) for some in drawn
            ),
            stale=any(not goes_on(check, snapshot) for check in state.checks[-1:]),
        )
