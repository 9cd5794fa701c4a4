"""One setting: a typed class attribute that is a keyword in Python and a flag in a command."""

import difflib
import inspect
import json
import math
import numbers
import os
import types
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from libml.utils.errors import UserError

BASE = "base."
"""Goes before a base model's setting whose name a method uses for one of its own."""

UNHASHED = object()
"""Marks a setting that is recorded with a run but is not part of the experiment's identity."""

LISTED = object()
"""Marks text that may be given in Python as a list or a dict, and is then kept as JSON."""

BY_CONTENTS = object()
"""Marks the path of a file whose contents are part of that identity, in place of the path."""


@dataclass(frozen=True)
class Range:
    """Marks the values that a numeric setting may take. Any other is refused.

    Args:
        low: The least.
        high: The greatest.
        below: A bound that is itself refused.

    Example:
        >>> 0.5 in Range(0, below=1), 1 in Range(0, below=1)
        (True, False)
    """

    low: float
    high: float = math.inf
    below: float = math.inf

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high and value < self.below

    def __str__(self) -> str:
        if self.below < math.inf:
            return f"at least {self.low} and below {self.below}"
        return f"from {self.low} to {self.high}" if self.high < math.inf else f"at least {self.low}"


@dataclass(frozen=True)
class OnlyWith:
    """Marks a setting that is read only while another has certain values.

    Args:
        name: The other setting. With several, it is enough that one of them passes.
        values: The values that pass, or a test of the value. By default all but 0 and False do.

    Example:
        >>> OnlyWith("tsa", ("exp", "log")).admits("no")
        False
    """

    name: str | tuple[str, ...]
    values: tuple[Any, ...] | Callable[[Any], bool] = bool

    def admits(self, value: Any) -> bool:
        return self.values(value) if callable(self.values) else value in self.values

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,) if isinstance(self.name, str) else self.name

    def unmet(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the values that keep the setting from being read."""
        given = {name: values[name] for name in self.names if name in values}
        return {} if any(map(self.admits, given.values())) else given


FROZEN_OR_GUIDED = OnlyWith(("frozen", "guide"))


@dataclass(frozen=True)
class Otherwise:
    """Marks the value that a setting has while its `OnlyWith` is not met."""

    value: Any


@dataclass(frozen=True)
class InPlaceOf:
    """Marks a setting that is `name` in other units. Giving either one sets the other to 0."""

    name: str


@dataclass(frozen=True)
class Field:
    """One setting, as declared by `name: Annotated[kind, "Help.", *marks] = default`."""

    name: str
    kind: type
    help: str
    choices: tuple[str, ...]
    optional: bool
    range: Range | None
    only_with: tuple[OnlyWith, ...]
    otherwise: Otherwise | None
    in_place_of: str
    hashed: bool
    by_contents: bool
    listed: bool
    owner: type

    @classmethod
    def parse(cls, owner: type, name: str, annotation: Any) -> "Field":
        kind, text, *marks = get_args(annotation)
        choices = get_args(kind) if get_origin(kind) is Literal else ()
        optional = isinstance(kind, types.UnionType)
        return cls(
            name=name,
            kind=str if choices else get_args(kind)[0] if optional else kind,
            help=text,
            choices=choices,
            optional=optional,
            range=next((mark for mark in marks if isinstance(mark, Range)), None),
            only_with=tuple(mark for mark in marks if isinstance(mark, OnlyWith)),
            otherwise=next((mark for mark in marks if isinstance(mark, Otherwise)), None),
            in_place_of=next((mark.name for mark in marks if isinstance(mark, InPlaceOf)), ""),
            hashed=UNHASHED not in marks and BY_CONTENTS not in marks,
            by_contents=BY_CONTENTS in marks,
            listed=LISTED in marks,
            owner=owner,
        )

    def check(self, value: Any) -> Any:
        """The value in this setting's own type, so that `wu=1` and `wu=1.0` are one experiment."""
        if value is None and self.optional:
            return None
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        elif self.listed and isinstance(value, Iterable) and not isinstance(value, str):
            listed = {str(k): value[k] for k in value} if isinstance(value, Mapping) else [*value]
            value = json.dumps(listed, ensure_ascii=False, default=str) if listed else ""
        accepted: Any = {int: numbers.Integral, float: numbers.Real}.get(self.kind, self.kind)
        if not isinstance(value, accepted) or isinstance(value, bool) != (self.kind is bool):
            problem = f"of type {self.kind.__name__}"
        elif self.choices and value not in self.choices:
            problem = f"one of {', '.join(self.choices)}"
        elif self.kind is float and not math.isfinite(value):
            problem = "a finite number"
        elif self.range and value not in self.range:
            problem = str(self.range)
        else:
            return self.kind(value)
        raise UserError(f"--{self.name} must be {problem}, not {value!r}.")


def declared(cls: type) -> dict[str, Field]:
    """The settings that a class and its bases declare, its own first."""
    fields: dict[str, Field] = {}
    for owner in cls.__mro__:
        for name, annotation in inspect.get_annotations(owner, eval_str=True).items():
            if hasattr(annotation, "__metadata__"):
                fields.setdefault(name, Field.parse(owner, name, annotation))
    return fields


def as_flags(settings: Mapping[str, Any]) -> list[str]:
    """The flags that give these settings."""
    return [
        f"--{'' if value else 'no'}{name}" if isinstance(value, bool) else f"--{name}={value}"
        for name, value in settings.items()
    ]


def suggestion(word: str, known: list[str]) -> str:
    """A sentence to append to the message about a misspelt name, if any name is close."""
    close = difflib.get_close_matches(word, known)
    return f" Did you mean {' or '.join(close)}?" if close else ""
