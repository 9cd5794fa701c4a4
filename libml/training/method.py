"""How a method holds its settings: as keywords, and as attributes that can be assigned."""

from __future__ import annotations

import abc
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np

from libml.config.configuration import Configuration
from libml.config.fields import Field
from libml.config.methods import find_method
from libml.config.schema import Schema
from libml.training.settings import RunSettings
from libml.training.step.step import Step
from libml.utils.errors import UserError

if TYPE_CHECKING:
    from libml.model import Model


class Configurable(abc.ABC):
    """The part of `Model` that holds the settings."""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    omitted: ClassVar[tuple[str, ...]] = ()  # Inherited settings that this class does not offer.

    # The parts declare the base settings. These are the ones that methods read.
    arch: str
    augment: str
    batch: int
    class_sizes: str
    dataset: str
    dropout: float
    epochs: float
    train_kimg: int
    uratio: int

    folder: Path | None = None  # The run's, once `train` has returned.
    _predictor: Any = None
    _step: Step
    _given: Mapping[str, Any] = {}
    _values: Mapping[str, Any] = {}
    _others: Mapping[str, Any] = {}  # Attributes that a program has set, and that are no settings.
    _creating_state = False

    def __init__(self, **given: Any) -> None:
        self._configure({**self._given, **given})
        configuration_of(self).note_surprises(given)

    def __setattr__(self, name: str, value: Any) -> None:
        """Assigning a setting is the same as giving it as a keyword."""
        schema = schema_of(type(self))
        if name in schema.fields and not self._creating_state:
            self._configure(schema.assigned(self._given, name, value))
            return
        if name in schema.fields and (name in _READ or name in schema.own or np.isscalar(value)):
            raise UserError(
                f"create_state assigns self.{name}, which is the setting --{name}. Give your "
                "state another name, or change the setting in __init__."
            )
        vars(self).pop(name, None)  # State is kept in the order of its creation.
        super().__setattr__(name, value)
        if name not in _READ and (name in self._others or "_step" not in vars(self)):
            vars(self)["_others"] = {**self._others, name: value}

    @classmethod
    def fields(cls) -> dict[str, Field]:
        """Every setting that this class offers, its own first."""
        return schema_of(cls).fields

    @classmethod
    def defaults(cls, preset: str = "") -> dict[str, Any]:
        """The value of every setting when only the preset is given."""
        return schema_of(cls).defaults(preset)

    def settings(self) -> dict[str, Any]:
        """The value of every setting."""
        return dict(configuration_of(self).values)

    @abc.abstractmethod
    def create_state(self) -> None:
        """Create the method's variables. Assigning a setting meanwhile is refused."""

    def _configure(self, given: Mapping[str, Any]) -> None:
        schema = schema_of(type(self))
        values = schema.resolve(given)
        new = {k: v for k, v in values.items() if self._values.get(k, self) != v}
        vars(self).update({name: value for name, value in new.items() if name in schema.attributes})
        self._given, self._values = given, values

    def _attach(self, step: Step) -> None:
        self._step, self._creating_state = step, True
        try:
            self.create_state()
        finally:
            self._creating_state = False


_READ = {*Configurable.__annotations__, "_creating_state"}  # The base model's own attributes.
for _name, _field in RunSettings.fields().items():  # The defaults that subclasses inherit.
    setattr(Configurable, _name, getattr(_field.owner, _name))


@functools.cache
def schema_of(method: type[Configurable]) -> Schema:
    """The method's settings, and the base model's."""
    return Schema(method, RunSettings.fields())


def configuration_of(model: Configurable) -> Configuration:
    """A model's settings as they are now."""
    schema = schema_of(type(model))
    fixed = {name: getattr(model, name) for name in schema.fixed}
    return Configuration(schema, model._values, fixed, frozenset(model._given))


def load_method(name: str) -> type[Model]:
    """The class that the name stands for."""
    return cast("type[Model]", find_method(name, Configurable))
