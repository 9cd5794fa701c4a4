"""Finds the variables that a checkpoint must hold, so that no class has saving code."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from libml.backend.tensorflow import tf

Variables = dict[str, "tf.Variable"]
Kind = TypeVar("Kind")


class Stateful:
    """An object whose attributes may hold variables, directly or in lists, dicts and its kind."""

    not_saved: tuple[str, ...] = ()  # Attributes that are not searched.

    def state(self) -> Variables:
        """All its variables."""
        return variables_in(self)


def variables_in(holder: Any) -> Variables:
    """Every variable once, named by its path of attributes. A public path is preferred."""
    names: dict[int, tuple[str, tf.Variable]] = {}
    for path, value in sorted(_walk("", holder, set()), key=lambda found: "/_" in found[0]):
        if isinstance(value, tf.Variable):
            variable = getattr(value, "stored", value)  # That of an `Int32Variable`.
            names.setdefault(id(variable), (path[1:], variable))
    return dict(names.values())


def instances_in(holder: Any, kind: type[Kind]) -> list[Kind]:
    """Every object of that kind once, from wherever variables are searched for."""
    found = {id(value): value for _, value in _walk("", holder, set()) if isinstance(value, kind)}
    return list(found.values())


def keep_off_the_host(holder: Any) -> None:
    """Store its int32 variables in a type that a GPU can hold. They still act as int32."""
    from libml.backend.int32_variables import store_as_int64  # It subclasses tf.Variable.

    store_as_int64(variables_in(holder))


def unnumbered(path: str) -> str:
    """Without the number that Keras gives an unnamed weight, which differs between processes."""
    return re.sub(r"(\b[0-9]+/variable)_[0-9]+$", r"\1", path)


def _walk(path: str, value: Any, parents: set[int]) -> Iterator[tuple[str, Any]]:
    value = value.value if isinstance(value, tf.keras.Variable) else value
    if id(value) not in parents:
        yield path, value
        for key, child in _children(value).items():
            yield from _walk(f"{path}/{key}", child, parents | {id(value)})


def _children(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, Stateful):
        return {name: child for name, child in vars(value).items() if name not in value.not_saved}
    if isinstance(value, tf.keras.Layer):
        return {unnumbered(f"{n}/{weight.name}"): weight for n, weight in enumerate(value.weights)}
    if isinstance(value, tf.Module):
        return dict(enumerate(value.variables))
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    return value if isinstance(value, Mapping) else {}
