"""The values of all a run's settings, and how they differ from the defaults."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from libml.config.fields import BASE, as_flags
from libml.config.schema import Schema
from libml.utils.console import note


@dataclass(frozen=True)
class Configuration:
    """A model's settings at one moment."""

    schema: Schema
    values: Mapping[str, Any]  # By flag.
    fixed: Mapping[str, Any]  # What the schema lists as read like a setting, but no flag.
    given: frozenset[str]  # The flags that the user gave.

    def for_parts(self) -> dict[str, Any]:
        """What `Settings.of` takes."""
        return {**self.fixed, **self.values}

    def with_base(self, values: Mapping[str, Any]) -> "Configuration":
        """With other values for some of the base model's settings."""
        flags = {self.schema.base_flag(name): value for name, value in values.items()}
        return replace(self, values={**self.values, **flags})

    def identity(self) -> dict[str, Any]:
        """The settings that shape the result. With the data and the code, they make a run."""
        shaping = (flag for flag, field in self.schema.fields.items() if field.hashed)
        return {flag: self.values[flag] for flag in sorted(shaping) if not self.unmet(flag)}

    def brief(self) -> dict[str, Any]:
        """The settings as one would type them: the preset, and what differs from it."""
        defaults = self.schema.defaults(preset := self.values["preset"])
        return ({"preset": preset} if preset else {}) | self.differences(defaults, paths=True)

    def differences(self, other: Mapping[str, Any], paths: bool = False) -> dict[str, Any]:
        """The settings that shape the result and have another value in `other`.

        The `paths` of files that count by their contents are left out, unless they are asked for.
        """
        return {
            flag: value
            for flag, field in sorted(self.schema.fields.items())
            if (field.hashed or (paths and field.by_contents)) and not self.unmet(flag)
            if (value := self.values[flag]) != other.get(flag, value)
        }

    def unmet(self, flag: str) -> dict[str, Any]:
        """The settings whose values keep this one from being read."""
        if not (marks := self.schema.fields[flag].only_with):
            return {}
        values = self.for_parts()
        return {name: value for mark in marks for name, value in mark.unmet(values).items()}

    def shared_with(self, other: Schema, names: Iterable[str]) -> dict[str, Any]:
        """Those of the base model's settings that are in force here, under the other's flags."""
        flags = {self.schema.base_flag(name): other.base_flag(name) for name in names}
        return {flags[k]: v for k, v in self.values.items() if k in flags and not self.unmet(k)}

    def note_surprises(self, given: Mapping[str, Any]) -> None:
        """Tell the user of given settings that have no effect, and of names with two meanings."""
        defaults = self.schema.defaults(self.values["preset"])
        for flag, value in given.items():
            if value != defaults[flag] and (unmet := self.unmet(flag)):
                note(f"--{flag} has no effect with {' '.join(as_flags(unmet))}.")
        for name, owner in self.schema.taken.items():
            if not self.unmet(flag := BASE + name):
                (base,) = as_flags({flag: self.values[flag]})
                note(f"--{name} is {owner.__name__}'s own setting. The base model has {base}.")
