"""Follows a record as it grows, and keeps its state up to date through undo and redo."""

import collections
from collections.abc import Sequence

from libml.labelling.record.events import CLASS_EDITS, Event, is_step
from libml.labelling.record.state import PileState

# An undo goes through the events again from the last snapshot before its change.
_SNAPSHOT_PERIOD, _SNAPSHOTS = 256, 3


class History:
    """Events go by their places in the record."""

    def __init__(self, empty: PileState) -> None:
        self._empty = self._state = empty
        self._snapshots = collections.deque[PileState](maxlen=_SNAPSHOTS)
        self._done, self._undone = list[int](), list[int]()  # The stacks of undo and of redo.
        self._off = set[int]()  # The changes that are undone, also those that cannot be redone.
        self._toggles = collections.defaultdict[int, list[int]](list)  # Of edits of the classes.
        self._edits = 0

    def state(self, events: Sequence[Event]) -> PileState:
        """The events must begin with those of the last call. If none is new, nor is the state."""
        if len(events) == self._state.version:
            return self._state
        first_changed = self._follow(events)
        while self._snapshots and self._snapshots[-1].version > first_changed:
            self._snapshots.pop()
        starts = self._empty, *self._snapshots, self._state
        state = [one for one in starts if one.version <= first_changed][-1].copied()
        self._replay(state, events)
        state.edits = self._edits
        state.to_undo = events[self._done[-1]] if self._done else None
        state.to_redo = events[self._undone[-1]] if self._undone else None
        self._state = state
        return state

    def _follow(self, events: Sequence[Event]) -> int:
        """Move the stacks. Returns the first place whose effect the state does not have."""
        first_changed = self._state.version
        for place in range(self._state.version, len(events)):
            if is_step(event := events[place]):
                self._done.append(place)
                self._undone.clear()
                self._edits += event["do"] in CLASS_EDITS
            elif event["do"] == "undo" and self._done:
                self._undone.append(self._done.pop())
                first_changed = min(first_changed, self._toggle(events, self._undone[-1], place))
            elif event["do"] == "redo" and self._undone:
                self._done.append(self._undone.pop())
                first_changed = min(first_changed, self._toggle(events, self._done[-1], place))
        return first_changed

    def _toggle(self, events: Sequence[Event], change: int, place: int) -> int:
        self._off ^= {change}
        if events[change]["do"] in CLASS_EDITS:
            self._toggles[change].append(place)
            self._edits += 1
        return change

    def _replay(self, state: PileState, events: Sequence[Event]) -> None:
        recent = max(len(events) - _SNAPSHOT_PERIOD * _SNAPSHOTS, state.version)
        for place in range(state.version, len(events)):
            if place not in self._off:
                state.apply(events[place])
            state.version = place + 1
            if events[place]["do"] == "check" and self._had_other_classes(place):
                state.checks.pop()
            if place >= recent and state.version % _SNAPSHOT_PERIOD == 0:
                self._snapshots.append(state.copied())

    def _had_other_classes(self, check: int) -> bool:
        """A check is void while an edit of the classes that it began with is undone, or redone."""
        earlier = (places for edit, places in self._toggles.items() if edit < check)
        return any(sum(place > check for place in places) % 2 for places in earlier)
