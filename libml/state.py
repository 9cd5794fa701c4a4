"""Finds the variables that a checkpoint must hold, so that no class has saving code."""

from collections.abc import Iterator, Mapping
from typing import Any

from libml.backend import tf

Variables = dict[str, "tf.Variable"]


class Stateful:
    """An object whose attributes may hold variables, directly or in lists, dicts and its kind."""

    def state(self) -> Variables:
        """All its variables."""
        return variables_in(self)


def variables_in(holder: Any) -> Variables:
    """Every variable once, named by its path of attributes. A public path is preferred."""
    names: dict[int, tuple[str, tf.Variable]] = {}
    for path, variable in sorted(_walk("", holder, set()), key=lambda found: "/_" in found[0]):
        names.setdefault(id(variable), (path[1:], variable))
    return dict(names.values())


def keep_off_the_host(holder: Any) -> None:
    """Store its int32 variables in a type that a GPU can hold. They still act as int32."""
    from libml.int32_variables import store_as_int64  # It subclasses tf.Variable.

    store_as_int64(variables_in(holder))


def _walk(path: str, value: Any, parents: set[int]) -> Iterator[tuple[str, "tf.Variable"]]:
    value = value.value if isinstance(value, tf.keras.Variable) else value
    if isinstance(value, tf.Variable):
        yield path, getattr(value, "stored", value)  # That of an `Int32Variable`.
    elif id(value) not in parents:
        for key, child in _children(value).items():
            yield from _walk(f"{path}/{key}", child, parents | {id(value)})


def _children(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, Stateful):  # A part's settings are the whole model.
        return {name: child for name, child in vars(value).items() if name != "_settings"}
    if isinstance(value, tf.keras.Layer):
        return {f"{number}/{weight.name}": weight for number, weight in enumerate(value.weights)}
    if isinstance(value, tf.Module):
        return dict(enumerate(value.variables))
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    return value if isinstance(value, Mapping) else {}
