"""What a user's code comes to, so that an edited method or network gets a run of its own.

The code of a class or function is its own text, and all that it refers to in the user's modules:
other functions and classes, and the values of constants. Comments, docstrings, annotations and
layout are left out. Libraries count only by their names, and so does fewlabels itself, whose edits
`released` finds.
"""

import contextlib
import dataclasses
import dis
import functools
import hashlib
import importlib.util
import inspect
import numbers
import os
import sys
from argparse import Namespace
from collections.abc import Collection, Mapping
from pathlib import Path
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from libml.store.released import ROOT, is_released, module_name
from libml.store.syntax import function_syntax, nested_code
from libml.utils.files import digest

_NEVER_USERS = sys.stdlib_module_names | {"libml", "fewlabels"}
_PLAIN = type(None), numbers.Number, np.generic, str, bytes, range, os.PathLike


class Code:
    """The code of a class or a function. `digest` is empty if none of it is the user's."""

    def __init__(self, root: Any, ignored: Collection[str] = (), beside: object = None) -> None:
        """A class's attributes with the `ignored` names are left out. What is `beside` counts."""
        self.names: set[str] = set()  # All that its functions mention.
        self._ancestry, self._ignored = getattr(root, "__mro__", [root]), ignored
        modules = [getattr(one, "__module__", None) or "" for one in self._ancestry]
        # A method or network may be installed like a library.
        self._packages = {modules[0].partition(".")[0]} - {"keras", "tensorflow"}
        self._seen: dict[int, object] = {}
        own = not isinstance(root, type) or any(map(self._is_own, modules))
        self.digest = digest([self._of(root), self._of(beside)]) if own else ""

    def _of(self, value: Any, names: Collection[str] | None = None) -> Any:
        """As JSON. Of a module or an object, only attributes with those `names` count."""
        if isinstance(value, _PLAIN):
            return str(value)
        if isinstance(value, np.ndarray):
            return [value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        if isinstance(value, FunctionType | type) and not self._is_own(_module_of(value)):
            return [value.__name__, self._of(vars(value).get("__wrapped__"))]
        if id(value) in self._seen:
            return list(self._seen).index(id(value))
        self._seen[id(value)] = value
        try:
            return self._parts(value, names)
        finally:  # What counts of anything else depends on who refers to it.
            if not isinstance(value, FunctionType | type):
                del self._seen[id(value)]

    def _parts(self, value: Any, names: Collection[str] | None) -> Any:
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return [self._of(value.__bases__), self._attributes(self._members(value), None)]
        if isinstance(value, ModuleType):
            own = self._is_own(value.__name__)
            return self._attributes(vars(value), names or ()) if own else value.__name__
        if isinstance(value, set | frozenset):
            return sorted(map(digest, map(self._of, value)))
        if isinstance(value, Mapping):
            return self._of(list(value.items()))
        if isinstance(value, list | tuple):
            return list(map(self._of, value))
        if inner := _wrapped_in(value):
            return self._of(inner)
        if self._is_own(type(value).__module__):  # Its own functions may read any attribute.
            return [self._of(type(value)), self._attributes(getattr(value, "__dict__", {}), None)]
        if isinstance(value, Namespace | SimpleNamespace) or dataclasses.is_dataclass(type(value)):
            return self._attributes(getattr(value, "__dict__", {}), names)
        return value.__name__ if inspect.isbuiltin(value) or isinstance(value, np.ufunc) else None

    def _attributes(self, values: Mapping[str, Any], names: Collection[str] | None) -> Any:
        wanted = sorted(name for name in values if names is None or name in names)
        return {name: self._of(values[name], names) for name in wanted}

    def _members(self, kind: type) -> dict[str, Any]:
        """Without what Python puts there, which differs from version to version."""
        ignored = self._ignored if kind in self._ancestry else ()
        return {
            name: member
            for name, member in vars(kind).items()
            if name not in (*ignored, "_abc_impl", "__annotate_func__")
            if not name.startswith("__")
            or (inspect.isfunction(member) and not dataclasses.is_dataclass(kind))
            or name in ("__call__", "__post_init__")
        }

    def _function(self, function: FunctionType) -> Any:
        code, space = function.__code__, function.__globals__
        steps = [step for inner in nested_code(code) for step in dis.get_instructions(inner)]
        names = {step.argval for step in steps if isinstance(step.argval, str)}
        self.names |= names
        read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        outside = {name: space[name] for name in read & space.keys()}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # It is not assigned yet.
                outside[name] = cell.cell_contents
        for name in {step.argval for step in steps if step.opname == "IMPORT_NAME"}:
            outside |= self._imported(name, space.get("__package__"))
        referred = {name: self._of(outside[name], names) for name in sorted(outside)}
        return [
            function_syntax(code),
            self._of([function.__defaults__, function.__kwdefaults__]),
            referred,
        ]

    def _imported(self, name: str, package: str | None) -> dict[str, ModuleType]:
        """The user's module that a function imports under that name, if it is one."""
        for whole in [name, *[f"{package}.{name}".rstrip(".")] * bool(package)]:
            with contextlib.suppress(ImportError, ValueError):
                spec = importlib.util.find_spec(whole.partition(".")[0])
                if spec and self._is_own(spec.name, spec.origin or ""):
                    return {f"import {name}": importlib.import_module(whole)}
        return {}

    def _is_own(self, module: str, file: str = "") -> bool:
        return is_users(module, self._packages, file)


def is_users(module: str, packages: Collection[str], file: str = "") -> bool:
    """Whether the module is in one of those packages, or is no library and no part of fewlabels."""
    package = module.partition(".")[0]
    files = (getattr(sys.modules.get(name), "__file__", None) for name in (module, package))
    path = Path(file or next(filter(None, files), ""))
    if module == "__main__" and path.resolve().parent == ROOT / "algorithms":
        module = module_name(path.resolve())
    if package in _NEVER_USERS or is_released(module):
        return False
    return package in packages or {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _module_of(value: FunctionType | type) -> str:
    """A decorator's wrapper claims the module of what it wraps, but has its own globals."""
    return value.__module__ if isinstance(value, type) else value.__globals__.get("__name__", "")


def _wrapped_in(value: Any) -> list[Any]:
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, staticmethod | classmethod | MethodType):
        return [value.__func__, getattr(value, "__self__", None)]
    if isinstance(value, functools.partial | functools.partialmethod):
        return [value.func, value.args, value.keywords]
    if isinstance(value, functools.cached_property):
        return [value.func]
    return list(filter(None, [inspect.getattr_static(value, "__wrapped__", None)]))
