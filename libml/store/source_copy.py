"""A run's copy of its method's source, and of the user's modules that it imports."""

import ast
import contextlib
import functools
import importlib.util
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from libml.store.code_hash import is_users
from libml.store.released import ROOT, edit_of, is_released, module_name
from libml.utils.errors import explained
from libml.utils.files import digest, replacing
from libml.utils.receipts import keep, kept

SOURCE = "source"  # The folder, in a run's, that has the copies.
Modules = dict[str, Path]


def import_name(module: str) -> str:
    """The name that imports a loaded module, which may be running as a script; "" in a notebook."""
    if module != "__main__":
        return module
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "").resolve()
    return module_name(file) if file.parent == ROOT / "algorithms" else file.stem * file.is_file()


def imported_by(roots: Iterable[str]) -> Modules:
    """Those modules and all that they import, as far as these are the user's or our methods'."""
    pending, found = list(roots), Modules()
    packages = {name.partition(".")[0] for name in pending} - {"keras", "tensorflow"}
    while pending:
        module = sys.modules.get(name := pending.pop())
        file, own = Path(getattr(module, "__file__", None) or ""), import_name(name)
        is_method = own.startswith("algorithms.") and file.name != "__init__.py"
        if own in found or file.suffix != ".py" or not file.is_file():
            continue
        if is_method or is_users(name, packages):
            found[own] = file.resolve()
            pending += [
                name.rpartition(".")[0],
                *_imports(file.read_bytes(), getattr(module, "__package__", "")),
            ]
    return found


@functools.cache
def _imports(text: bytes, package: str | None) -> list[str]:
    found = list[str]()
    with contextlib.suppress(SyntaxError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                found += (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                module = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), package
                )
                found += module, *(f"{module}.{alias.name}" for alias in node.names)
    return found


def write_copies(run: Path, modules: Modules) -> None:
    """Keep them in the run's folder, unless it has them, and note that this user has run them."""
    for name, file in modules.items():
        parts = *name.split("."), *["__init__"] * (file.name == "__init__.py")
        if not (copy := run.joinpath(SOURCE, *parts).with_suffix(".py")).exists():
            with replacing(copy) as stream:
                stream.write(text := file.read_bytes())
            if not is_released(name) or edit_of(name, file):
                keep("code", digest(text.hex()))


def copies_in(run: Path) -> Modules:
    """The modules that a run has copies of."""
    return {module_name(file, run / SOURCE): file for file in sorted((run / SOURCE).rglob("*.py"))}


def is_trusted(name: str, copy: Path, run: Path) -> bool:
    """Whether a copy is as published, or this user has trained with it or has it in this folder."""
    text, twin = copy.read_bytes(), Path.cwd() / copy.relative_to(run / SOURCE)
    is_apart = twin.is_file() and not twin.resolve().is_relative_to(run.resolve())
    if is_apart and twin.read_bytes() == text:
        return True
    return not edit_of(name, copy) or kept("code", digest(text.hex())) is not None


@contextlib.contextmanager
def importing(run: Path, copies: Modules) -> Iterator[None]:
    """Import those modules from their copies. Nothing else in the run's folder can be imported."""
    stale = {name.partition(".")[0] for name in copies}
    stale |= {"fewlabels"} if "algorithms" in stale else set()  # It holds the methods' classes.

    def unloaded() -> dict[str, Any]:
        return {k: sys.modules.pop(k) for k in list(sys.modules) if k.partition(".")[0] in stale}

    with tempfile.TemporaryDirectory() as folder:
        files = {k: Path(folder, copy.relative_to(run / SOURCE)) for k, copy in copies.items()}
        with explained(f"Cannot read the code in {run / SOURCE}"):
            for name, file in files.items():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(copies[name].read_bytes())
        loaded = unloaded()
        sys.meta_path.insert(0, finder := _CopyFinder(files))
        try:
            yield
        finally:
            sys.meta_path.remove(finder)
            unloaded()
            sys.modules.update(loaded)


class _CopyFinder:
    """Tells Python's import system where some modules are."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        self._files = files

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name in self._files:
            return importlib.util.spec_from_file_location(name, self._files[name])
        is_package = any(one.startswith(f"{name}.") for one in self._files)
        return (
            ModuleSpec(name, None, is_package=True)
            if is_package and not is_released(name)
            else None
        )
