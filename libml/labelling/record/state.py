"""What the events of a record add up to: answers, classes and checks."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from libml.data.source import NO_CLASS
from libml.data.tags import Label
from libml.labelling.record.events import LOST, Event
from libml.utils.rows import UNLABELED

NONE = 0  # The number of NO_CLASS.


@dataclass(frozen=True)
class Check:
    """The model's labels at some moment, in a random order. The first rows are the sample."""

    number: int  # Each further one has less of the risk to spend.
    images: np.ndarray  # An image has a row for each of its copies.
    labels: np.ndarray  # -1 for a class that has been split or removed since.
    doubt: float  # The share of them that the model itself took to be wrong.
    rows: Mapping[int, int]  # The first row of each image.
    missed: set[int]  # The images that a person has ever given another label.
    drawn: int = 0

    def sample(self) -> np.ndarray:
        """The images that have been handed out."""
        return self.images[: self.drawn]

    def mistakes(self) -> np.ndarray:
        """Whether each of those counts as a mistake of the model's."""
        return np.isin(self.sample(), list(self.missed))


class PileState:
    """Images go by their numbers. Those that are no longer in the pile get further ones.

    Only `History` changes a state, and it changes none that it has handed out.
    """

    _CHANGING: tuple[str, ...] = "names", "annotations", "times", "narrowed", "described"

    def __init__(self, numbers: Mapping[str, int], size: int) -> None:
        """`numbers` has the image that each hash of a file stands for."""
        self._numbers, self._absent, self.size = numbers, dict[str, int](), size
        self.names = [NO_CLASS]  # A class keeps its number. "" stands for a free one.
        self.annotations = np.full(size, UNLABELED)
        self.times = np.zeros(size, int)  # How often each has been answered for.
        self.held = frozenset[int]()  # Answers to a check, which the model must not learn from yet.
        self.is_fixed = False  # Whether it has learnt nothing since the latest check began.
        self.narrowed = dict[int, tuple[int, ...]]()  # The parts of a split class that it is among.
        self._renames: tuple[tuple[int, str, str], ...] = ()  # Each after its place in the record.
        self.named = dict[str, str]()  # As `--names` last gave them.
        self.described = dict[int, str]()  # The classes that have come of those, with their words.
        self.checks, self.last_number = list[Check](), 0
        self.drops_copies = False  # Whether an image counts once, however many files it has.
        self.version = 0  # The number of events that it stands for.
        self.edits = 0  # It grows whenever a class's name or number may have changed its meaning.
        self.to_undo: Event | None = None
        self.to_redo: Event | None = None

    def copied(self) -> Self:
        """A state that can change without changing this one."""
        new = copy.copy(self)
        for name in self._CHANGING:
            setattr(new, name, getattr(self, name).copy())
        new.checks = [dataclasses.replace(one, missed=one.missed.copy()) for one in self.checks]
        return new

    def answer_of(self, image: int) -> Label | None:
        """What a person has said of the image, if anything."""
        return self.names[self.annotations[image]] if self.annotations[image] != UNLABELED else None

    def has_answer(self, image: int, label: Label | None) -> bool:
        """Whether that answer would change nothing."""
        return self.answer_of(image) == label

    def renamed(self, label: Any, version: int | None = None) -> Any:
        """An answer in today's names, from those of an earlier version of the record.

        If that version is unknown, a name that is in use stands for itself.
        """
        if version is None:
            places = [place for place, old, _ in self._renames if old == label]
            version = places[-1] if places and not self._is_in_use(label) else self.version
        for place, old, new in self._renames:
            label = new if place >= version and label == old else label
        return label

    def _is_in_use(self, name: str) -> bool:
        return name in self.names

    def classes(self) -> list[int]:
        """The numbers of those that are named, or that some image of the pile has been given."""
        every = np.union1d(self.annotations[: self.size], list(self.described))
        return [int(one) for one in every if one > NONE]

    def listed(self) -> list[str]:
        """Their names."""
        return [self.names[number] for number in self.classes()]

    def declared(self) -> dict[str, str]:
        """The classes that need no answer, with their descriptions."""
        return {self.names[number]: words for number, words in self.described.items()}

    def touched(self) -> np.ndarray:
        """Whether anything has been said of each image, also of those that are gone."""
        return self.annotations != UNLABELED

    def pending(self) -> np.ndarray:
        """The images that the latest check has handed out, and that have no answer."""
        drawn = self.checks[-1].sample() if self.checks else self.annotations[:0]
        return drawn[(self.annotations[drawn] == UNLABELED) & (drawn < self.size)]

    def apply(self, event: Event) -> None:
        """Take one more event. `History` deals with undo and redo."""
        match event["do"]:
            case "answer" | "import":
                self._answer(self._answers(event), event.get("blind", False))
            case "given":
                self._answer({k: self.renamed(v) for k, v in self._answers(event).items()})
            case "names":
                self.named = dict(event["names"])
                self._name({self.renamed(k): v for k, v in self.named.items()})
            case "rename":
                self._renames += ((self.version, event["old"], event["new"]),)
                self._rename(event["old"], event["new"])
            case "split":
                self._split(event["old"], self._answers(event))
            case "remove":
                self._forget(event["old"], ())
            case "copies":
                self.drops_copies = event["drop"]
            case "check":
                self._check(event)
            case "draw" if self.checks and self.checks[-1].number == event["number"]:
                self.checks[-1] = dataclasses.replace(self.checks[-1], drawn=event["count"])
            case kind if kind == LOST:  # It may have shown a mistake of the model's.
                self.end_checks()

    def end_checks(self) -> None:
        """From now on they say nothing about the labels."""
        self.checks = []
        self._release()

    def fixed_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """The images whose labels the latest check holds fixed, and those labels.

        Another machine or version may fit the model a little differently, which must not end it.
        """
        if not (self.is_fixed and self.checks):
            return self.annotations[:0], self.annotations[:0]
        check = self.checks[-1]
        kept = (check.images < self.size) & (check.labels != UNLABELED)
        return check.images[kept], check.labels[kept]

    def _release(self) -> None:
        """From now on the model learns from all answers."""
        self.held, self.is_fixed = frozenset(), False

    def _answers(self, event: Event) -> dict[int, Any]:
        return {self._image(own): label for own, _, _, label in event["images"]}

    def _image(self, own: str) -> int:
        if own in self._numbers:
            return self._numbers[own]
        image = self._absent.setdefault(own, self.size + len(self._absent))
        if image >= len(self.annotations):
            self._grow(image - self.size + 1)  # Doubling the room keeps a long record quick.
        return image

    def _grow(self, rows: int) -> None:
        self.annotations = np.pad(self.annotations, (0, rows), constant_values=UNLABELED)
        self.times = np.pad(self.times, (0, rows))

    def _known(self, name: str) -> int:
        return self.names.index(name) if name in self.names else UNLABELED

    def _number(self, name: str) -> int:
        if name not in self.names:
            free = [*self.names, ""].index("")
            self.names[free : free + 1] = [name]
        return self.names.index(name)

    def _name(self, names: dict[str, str]) -> None:
        self.described = {self._number(k): v for k, v in names.items() if k != NO_CLASS}
        self._release()

    def _answer(self, answers: dict[int, Any], blind: bool = False) -> None:
        """A `blind` one was given with no guess in sight, and so may mend a slip in a check."""
        numbers = {k: UNLABELED if v is None else self._number(v) for k, v in answers.items()}
        self._hold(
            [image for image, number in numbers.items() if self.annotations[image] != number]
        )
        for image, number in numbers.items():
            self._set(image, number, blind)

    def _hold(self, changed: Iterable[int]) -> None:
        """The model learns from a check's sample once any other image gets an answer."""
        for image in changed:
            drawn = any(one.rows.get(image, one.drawn) < one.drawn for one in self.checks[-1:])
            if image not in self.held and not (drawn and self.annotations[image] == UNLABELED):
                self._release()
                return
            self.held |= {image}

    def _set(self, image: int, number: int, blind: bool) -> None:
        self.annotations[image] = number
        self.times[image] += 1
        self.narrowed.pop(image, None)
        for check in self.checks:
            if image in check.rows and number != check.labels[check.rows[image]]:
                check.missed.add(image)
            elif blind:
                check.missed.discard(image)

    def _rename(self, old: str, new: str) -> None:
        """If the new name is taken, the two become one class."""
        number, into = self._number(old), self._number(new)
        if into == NONE or into in self.described or (self.annotations == into).any():
            if self.described.pop(number, None) is not None and into != NONE:
                self.described.setdefault(into, "")
            self.annotations[self.annotations == number], self.names[number] = into, ""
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
        self._release()

    def _forget(self, name: str, parts: tuple[int, ...]) -> None:
        number = self._number(name)
        self._release()
        images = np.flatnonzero(self.annotations == number)
        self.described.pop(number, None)
        self.annotations[images], self.names[number] = UNLABELED, ""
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
        images = list(map(self._image, event["images"]))
        known = np.array(list(map(self._known, event["classes"])), int)
        rows = {image: row for row, image in reversed(list(enumerate(images)))}
        number, labels = event["number"], known[event["labels"]]
        check = Check(number, np.array(images, int), labels, event["doubt"], rows, set())
        self.checks = [*(one for one in self.checks if one.number != number), check]
        self.held, self.is_fixed, self.last_number = frozenset(), True, number
