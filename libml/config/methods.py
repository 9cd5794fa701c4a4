"""Methods and their names: a script in algorithms/, or `package.module:Class`."""

import importlib
import inspect
import pkgutil
import sys
from pathlib import Path
from typing import TypeVar

from libml.config.imports import imported, is_import_path
from libml.utils.errors import UserError

Kind = TypeVar("Kind")


def method_names() -> list[str]:
    """The scripts in algorithms/."""
    modules = pkgutil.iter_modules(importlib.import_module("algorithms").__path__)
    return sorted(module.name for module in modules if not module.ispkg)


def find_method(name: str, base: type[Kind]) -> type[Kind]:
    """The class that the name stands for. `base` is the base model."""
    if is_import_path(str(name)):
        return _own(name, base)
    if name not in method_names():
        raise UserError(
            f"There is no method {name!r}. The methods are {', '.join(method_names())}. "
            "Name one of your own as module:Class."
        )
    module = importlib.import_module(f"algorithms.{name}")
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    return [c for c in classes if issubclass(c, base) and c.__module__ == module.__name__][-1]


def _own(name: str, base: type[Kind]) -> type[Kind]:
    method = imported(name, f"the method {name}")
    if not (isinstance(method, type) and issubclass(method, base)):
        raise UserError(f"{name} is not a subclass of fewlabels.Model.")
    if inspect.isabstract(method):
        raise UserError(f"{name} must define loss(self, x, u).")
    return method


def method_name(method: type) -> str:
    """pi_model for PiModel in pi_model.py; the class's own name if its file is named otherwise."""
    stem = file_of(method).stem
    return stem if stem.replace("_", "") == method.__name__.lower() else method.__name__


def file_of(method: type) -> Path:
    """Where the class is defined; empty in a notebook."""
    return Path(getattr(sys.modules[method.__module__], "__file__", ""))
