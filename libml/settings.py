"""Settings: typed class attributes that Python callers pass as keywords and users as flags."""

import difflib
import functools
import inspect
import math
import numbers
import os
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin

from libml.console import muted, note
from libml.errors import UserError
from libml.formats import current_name
from libml.presets import BUILDS_ON, PRESETS

UNHASHED = object()
"""Marks a setting that is recorded with a run but is not part of the experiment's identity."""


@dataclass(frozen=True)
class Range:
    """The values that a number may take: from `low` to `high`, or to just `below` a bound."""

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
    """Marks a setting that is read only while the setting `name` is one of `values`.

    `values` may also be a test of the value. By default any but 0 and False passes.
    """

    name: str
    values: tuple[Any, ...] | Callable[[Any], bool] = bool

    def holds(self, settings: "Settings") -> bool:
        value = getattr(settings, self.name)
        return self.values(value) if callable(self.values) else value in self.values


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
    in_place_of: str
    hashed: bool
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
            in_place_of=next((mark.name for mark in marks if isinstance(mark, InPlaceOf)), ""),
            hashed=UNHASHED not in marks,
            owner=owner,
        )

    def check(self, value: Any) -> Any:
        """The value in this setting's own type, so that `wu=1` and `wu=1.0` are one experiment."""
        if value is None and self.optional:
            return None
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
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


class Settings:
    """General

    This is the base of every class that declares settings. The first line of such a class's
    docstring heads its flags in `--help`.

    A subclass changes a default by plain assignment. Later wins: base classes, the class itself,
    the preset, the entries for it in `presets` of the base classes and then of the class, keywords.
    """

    preset: Annotated[str, f"A named set of defaults: {', '.join(PRESETS)}.", UNHASHED] = ""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    omitted: ClassVar[tuple[str, ...]] = ()  # Inherited settings that this class does not offer.

    def __init__(self, **given: Any) -> None:
        fields = self.fields()
        given = {k if k in fields else current_name(k): value for k, value in given.items()}
        for name in given.keys() - fields.keys():
            raise UserError(f"There is no setting {name}.{suggestion(name, list(fields))}")
        defaults = self.defaults(fields["preset"].check(given.get("preset", "")))
        values = defaults | given
        for pair in self.alternatives():
            if any(name in given for name in pair):
                values |= {name: given.get(name, 0) for name in pair}
            if all(values[name] for name in pair):
                raise UserError(f"Give --{pair[0]} or --{pair[1]}, not both.")
        for name, value in values.items():
            setattr(self, name, fields[name].check(value))
        for name, value in given.items():
            if value != defaults[name] and (unmet := self._unmet(fields[name])):
                note(f"--{name} has no effect with {' '.join(as_flags(unmet))}.")

    @classmethod
    def recalled(cls, saved: Mapping[str, Any]) -> Self:
        """Those of a run's saved settings that this class has. `formats` has upgraded them."""
        with muted():
            return cls(**{name: saved[name] for name in cls.fields().keys() & saved.keys()})

    @classmethod
    @functools.cache
    def fields(cls) -> dict[str, Field]:
        """Every setting that this class offers, its own first."""
        fields: dict[str, Field] = {}
        for owner in cls.__mro__:
            for name, annotation in inspect.get_annotations(owner, eval_str=True).items():
                if hasattr(annotation, "__metadata__") and name not in cls.omitted:
                    fields.setdefault(name, Field.parse(owner, name, annotation))
        return fields

    @classmethod
    def alternatives(cls) -> list[tuple[str, str]]:
        """The pairs of settings that say one thing in two units."""
        fields = cls.fields()
        return [(name, f.in_place_of) for name, f in fields.items() if f.in_place_of in fields]

    @classmethod
    def defaults(cls, preset: str = "") -> dict[str, Any]:
        """The value of every setting when only the preset is given."""
        if preset and preset not in PRESETS:
            raise UserError(f"--preset must be one of {', '.join(PRESETS)}, not {preset!r}.")
        changes: dict[str, Any] = {}
        for layer in BUILDS_ON.get(preset, ""), preset:
            changes |= PRESETS.get(layer, {})
            for owner in reversed(cls.__mro__):
                changes |= vars(owner).get("presets", {}).get(layer, {})
        return {name: changes.get(name, getattr(cls, name)) for name in cls.fields()}

    def settings(self) -> dict[str, Any]:
        """The value of every setting."""
        return {name: getattr(self, name) for name in self.fields()}

    def changed(self, preset: str = "") -> dict[str, Any]:
        """The settings that shape the result and differ from the defaults under that preset."""
        return self.differences(self.defaults(preset))

    def brief(self) -> dict[str, Any]:
        """The same, as one would type them: the preset, and what differs from it."""
        return ({"preset": self.preset} if self.preset else {}) | self.changed(self.preset)

    def differences(self, other: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that shape the result and have another value in `other`."""
        return {
            name: value
            for name, field in sorted(self.fields().items())
            if field.hashed and not self._unmet(field)
            if (value := getattr(self, name)) != other.get(name, value)
        }

    def _unmet(self, field: Field) -> dict[str, Any]:
        """The settings whose values keep this one from being read."""
        return {m.name: getattr(self, m.name) for m in field.only_with if not m.holds(self)}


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
