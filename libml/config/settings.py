"""The settings of one part of the base model. A part gets its own, and cannot change them."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any, Self

from libml.config.fields import BASE, Field, declared


class Settings:
    """A subclass declares its settings. The first line of its docstring heads them in `--help`."""

    def __init__(self, **given: Any) -> None:
        vars(self).update({name: self.fields()[name].check(v) for name, v in given.items()})

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"{type(self).__name__} cannot be changed.")

    @classmethod
    @functools.cache
    def fields(cls) -> dict[str, Field]:
        """The declarations, by name."""
        return declared(cls)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """This part's share of a run's settings, which have been checked."""
        settings = cls()
        # The rule of `base_values` for these fields alone, as a sweep makes thousands of parts.
        flags = ((name, flag) for name in cls.fields() for flag in (name, BASE + name))
        vars(settings).update({name: values[flag] for name, flag in flags if flag in values})
        return settings


class Group:
    """The base of a dataclass whose fields are `Settings`, or further groups."""

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Each member with its share of a run's settings."""
        members = inspect.get_annotations(cls, eval_str=True)
        return cls(**{name: kind.of(values) for name, kind in members.items()})

    @classmethod
    @functools.cache
    def fields(cls) -> dict[str, Field]:
        """The declarations of all members."""
        members = inspect.get_annotations(cls, eval_str=True).values()
        return {name: field for kind in members for name, field in kind.fields().items()}


def base_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """A run's settings as the parts read them: `base.NAME`, if it is there, in place of NAME."""
    moved = {name.removeprefix(BASE): v for name, v in values.items() if name.startswith(BASE)}
    return {**values, **moved}


def in_force(fields: Mapping[str, Field], values: Mapping[str, Any]) -> dict[str, Any]:
    """The values of those fields, but for the ones that another setting keeps from being read."""
    return {
        name: values[name]
        for name, field in fields.items()
        if name in values
        if not field.only_with or not any(mark.unmet(values) for mark in field.only_with)
    }
