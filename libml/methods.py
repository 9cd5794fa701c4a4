"""Finds the methods in algorithms/ by name."""

import importlib
import pkgutil

from libml.errors import UserError
from libml.model import Model


def method_names() -> list[str]:
    """The scripts in algorithms/."""
    package = importlib.import_module("algorithms")
    return sorted(module.name for module in pkgutil.iter_modules(package.__path__))


def load_method(name: str) -> type[Model]:
    """The model that a script in algorithms/ defines."""
    if name not in method_names():
        raise UserError(
            f"There is no method {name!r}. The methods are {', '.join(method_names())}."
        )
    module = importlib.import_module(f"algorithms.{name}")
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    return [c for c in classes if issubclass(c, Model) and c.__module__ == module.__name__][-1]
