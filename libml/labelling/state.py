"""What a record's events add up to. CONTRIBUTING.md describes each kind."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from libml.core.rows import UNLABELED
from libml.data.source import NO_CLASS
from libml.labelling.record import Event

_OF_CLASSES = "rename", "split", "remove"
_UNDOABLE = "answer", *_OF_CLASSES
NONE = 0  # The number of NO_CLASS.


@dataclass(frozen=True)
class Check:
    """The model's labels at some moment, in a random order. The first rows are the sample."""

    number: int  # Each further one has less of the risk to spend.
    images: np.ndarray  # An image has a row for each of its copies.
    labels: np.ndarray  # -1 for a class that has been split or removed since.
    doubt: float  # The share of them that the model itself took to be wrong.
    missed: np.ndarray  # Whether a person has ever given the row another label.
    drawn: int = 0


class State:
    """Images go by their numbers. Those that are no longer in the pile get further ones."""

    _CHANGING: tuple[str, ...] = "names", "said", "times", "narrowed", "checks", "described"

    def __init__(self, ids: Sequence[str], keys: Sequence[str], events: Sequence[Event]) -> None:
        self._numbers = {own: image for image, own in enumerate(ids)}
        self._by_key = {key: image for image, key in enumerate(keys)}
        self.size = len(ids)
        self.names = [NO_CLASS]  # A class keeps its number. "" stands for a free one.
        self.said = np.full(len(ids), UNLABELED)
        self.times = np.zeros(len(ids), int)  # How often each has been answered for.
        self.held = frozenset[int]()  # Answers to a check, which the model must not learn from yet.
        self.narrowed = dict[int, tuple[int, ...]]()  # The parts of a split class that it is among.
        self.given, self._renamed = dict[int, str](), dict[str, str]()
        self.named = dict[str, str]()  # As `--names` last gave them.
        self.described = dict[int, str]()  # The classes that have come of those, with their words.
        self.checks, self.last_number = list[Check](), 0
        toggled = self._count(events)
        done = set(self.done)
        for place, event in enumerate(events[1:], 1):
            if place in done or event["do"] not in _UNDOABLE:
                self._apply(event)
            if event["do"] == "check":  # It is void if the classes that it began with are undone.
                since = [what for when, what in toggled if what < place < when]
                if any(events[one]["do"] in _OF_CLASSES and since.count(one) % 2 for one in since):
                    self.checks.pop()

    def after(self, events: Sequence[Event], start: int) -> State | None:
        """A new state with the events from there on, unless all must be gone through again."""
        if any(event["do"] in ("undo", "redo") for event in events[start:]):
            return None
        new = copy.copy(self)
        for name in self._CHANGING:
            setattr(new, name, getattr(self, name).copy())
        for event in events[start:]:
            new._apply(event)  # noqa: SLF001
        new._count(events)  # noqa: SLF001
        return new

    def classes(self) -> list[int]:
        """The numbers of those that are named, or that some image of the pile has been given."""
        every = np.union1d(self.said[: self.size], list(self.described))
        return [int(one) for one in every if one > NONE]

    def listed(self) -> list[str]:
        """Their names."""
        return [self.names[number] for number in self.classes()]

    def touched(self) -> np.ndarray:
        """Whether anything has been said of each image, also of those that are gone."""
        return self.said != UNLABELED

    def pending(self) -> np.ndarray:
        """The images that the latest check has handed out, and that have no answer."""
        drawn = np.concatenate([c.images[: c.drawn] for c in self.checks[-1:]] or [self.said[:0]])
        return drawn[(self.said[drawn] == UNLABELED) & (drawn < self.size)]

    def _count(self, events: Sequence[Event]) -> list[tuple[int, int]]:
        """`edits` grows whenever the classes' numbers may have come to mean something else."""
        self.done, self.undone, toggled = _stacks(events)
        kinds = [event.get("do") for event in events] + [events[at]["do"] for _, at in toggled]
        self.version, self.edits = len(events), sum(kind in _OF_CLASSES for kind in kinds)
        return toggled

    def _apply(self, event: Event) -> None:
        match event["do"]:
            case "answer":
                self._answer(self._answers(event), event.get("blind", False))
            case "given":
                answers = self._answers(event)
                self.given = self.given | answers
                self._answer({image: self._now_called(name) for image, name in answers.items()})
            case "names":
                self.named = dict(event["names"])
                self._name({self._now_called(k): v for k, v in self.named.items()})
            case "rename":
                self._rename(event["old"], event["new"])
            case "split":
                self._split(event["old"], self._answers(event))
            case "remove":
                self._forget(event["old"], ())
            case "check":
                self._check(event)
            case "draw" if self.checks and self.checks[-1].number == event["number"]:
                self.checks[-1] = dataclasses.replace(self.checks[-1], drawn=event["count"])
            case "draw" | "settings" | "tags" | "undo" | "redo":
                pass
            case other:
                raise ValueError(f"it has an event {other!r}")

    def _answers(self, event: Event) -> dict[int, str]:
        images = self._images((own, key) for own, key, _, _ in event["images"])
        return dict(zip(images, (label for *_, label in event["images"]), strict=True))

    def _images(self, named: Iterable[tuple[str, str]]) -> list[int]:
        """By its bytes, or else by its pixels."""
        numbers, found = self._numbers, []
        for own, key in named:
            if numbers.get(own, self.size) >= self.size and key in self._by_key:
                found.append(self._by_key[key])
            else:
                found.append(numbers.setdefault(own, len(numbers)))
        self.said = np.append(self.said, np.full(len(numbers) - len(self.said), UNLABELED))
        self.times = np.append(self.times, np.zeros(len(numbers) - len(self.times), int))
        return found

    def _known(self, name: str) -> int:
        return self.names.index(name) if name in self.names else UNLABELED

    def _number(self, name: str) -> int:
        if name not in self.names:
            free = [*self.names, ""].index("")
            self.names[free : free + 1] = [name]
        return self.names.index(name)

    def _name(self, names: dict[str, str]) -> None:
        self.described = {self._number(k): v for k, v in names.items() if k != NO_CLASS}
        self.held = frozenset()

    def _now_called(self, name: str) -> str:
        return name if name in self.names else self._renamed.get(name, name)

    def _answer(self, answers: dict[int, str], blind: bool = False) -> None:
        """A `blind` one was given with no guess in sight, and so may mend a slip in a check."""
        self.times[list(answers)] += 1
        numbers = {name: self._number(name) for name in dict.fromkeys(answers.values())}
        changed = {image for image, name in answers.items() if self.said[image] != numbers[name]}
        sampled = self.held.union(self.pending().tolist())
        self.held = self.held | changed if changed <= sampled else frozenset()
        self.said[list(answers)] = [numbers[name] for name in answers.values()]
        self.narrowed = {
            image: some for image, some in self.narrowed.items() if image not in answers
        }
        for place, check in enumerate(self.checks):
            rows = np.isin(check.images, list(answers))
            missed = check.missed & ~(rows & blind) | rows & (
                self.said[check.images] != check.labels
            )
            self.checks[place] = dataclasses.replace(check, missed=missed)

    def _rename(self, old: str, new: str) -> None:
        """If the new name is taken, the two become one class."""
        self._renamed = {k: new if v == old else v for k, v in self._renamed.items()} | {old: new}
        number, into = self._number(old), self._number(new)
        if into == NONE or into in self.described or (self.said == into).any():
            if self.described.pop(number, None) is not None and into != NONE:
                self.described.setdefault(into, "")
            self.said[self.said == number], self.names[number] = into, ""
            self._relabel(number, into)
            self.narrowed = {
                image: tuple(into if part == number else part for part in parts)
                for image, parts in self.narrowed.items()
            }
        else:
            self.names[into], self.names[number] = "", new
            self._relabel(into, UNLABELED)  # A class that had lost all its answers had that name.

    def _split(self, old: str, answers: dict[int, str]) -> None:
        parts = [name for name in dict.fromkeys(answers.values()) if name != NO_CLASS]
        if len(parts) > 1 and old not in parts:
            self._forget(old, tuple(map(self._number, parts)))
        self._relabel(self._number(old), UNLABELED)
        self._answer(answers)
        self.held = frozenset()

    def _forget(self, name: str, parts: tuple[int, ...]) -> None:
        number, self.held = self._number(name), frozenset()
        images = np.flatnonzero(self.said == number)
        self.described.pop(number, None)
        self.said[images], self.names[number] = UNLABELED, ""
        self.narrowed = {
            image: tuple(part for one in some for part in (parts if one == number else [one]))
            for image, some in self.narrowed.items()
        } | dict.fromkeys(images.tolist() if parts else (), parts)
        self._relabel(number, UNLABELED)

    def _relabel(self, old: int, new: int) -> None:
        for place, check in enumerate(self.checks):
            labels = np.where(check.labels == old, new, check.labels)
            self.checks[place] = dataclasses.replace(check, labels=labels)

    def _check(self, event: Event) -> None:
        images = np.array(self._images((own, "") for own in event["images"]), int)
        known = list(map(self._known, event["classes"]))
        labels, self.last_number = np.array(known)[event["labels"]], event["number"]
        check = Check(event["number"], images, labels, event["doubt"], np.zeros(len(images), bool))
        self.checks = [*(one for one in self.checks if one.number != check.number), check]
        self.held = frozenset()


def _stacks(events: Sequence[Event]) -> tuple[list[int], list[int], list[tuple[int, int]]]:
    """The places of the changes that can be undone, and of those that can be done again.

    Also the place of each undo and redo, with that of its change.
    """
    done, undone, toggled = list[int](), list[int](), []
    for place, event in enumerate(events[1:], 1):
        if event["do"] in _UNDOABLE:
            done.append(place)
            undone.clear()
        elif event["do"] in ("undo", "redo"):
            source, target = (done, undone) if event["do"] == "undo" else (undone, done)
            target.append(source.pop())
            toggled.append((place, target[-1]))
    return done, undone, toggled
