"""Lets int32 variables live on a GPU.

TensorFlow keeps an int32 variable on the host, and XLA refuses a step whose variables are on two
devices. Such a variable is therefore stored as int64, and is read and written as int32.

Importing this module loads TensorFlow.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from libml.backend.tensorflow import tf


def _reading(method: str) -> Callable[..., tf.Tensor]:
    def read(self: Int32Variable, *arguments: Any, **options: Any) -> tf.Tensor:
        return tf.cast(getattr(self.stored, method)(*arguments, **options), tf.int32)

    return read


def _writing(method: str, position: int, keyword: str) -> Callable[..., Int32Variable]:
    """`position` and `keyword` are those of the argument that holds the new values."""

    def write(self: Int32Variable, *arguments: Any, **options: Any) -> Int32Variable:
        given = list(arguments)
        if keyword in options:
            options[keyword] = _as_int64(options[keyword])
        else:
            given[position] = _as_int64(given[position])
        getattr(self.stored, method)(*given, **options)
        return self

    return write


def _as_int64(values: Any) -> tf.Tensor | tf.IndexedSlices:
    if isinstance(values, tf.IndexedSlices):
        return tf.IndexedSlices(_as_int64(values.values), values.indices, values.dense_shape)
    return tf.cast(tf.convert_to_tensor(values, tf.int32), tf.int64)


class Int32Variable(tf.Variable):
    """An int32 variable whose values are in the int64 variable `stored`."""

    stored: tf.Variable
    dtype = tf.int32
    shape, name, device, graph, trainable = (
        property(lambda self, name=name: getattr(self.stored, name))  # type: ignore[misc]
        for name in ("shape", "name", "device", "graph", "trainable")
    )

    value = read_value = _reading("read_value")
    sparse_read, gather_nd = map(_reading, ("sparse_read", "gather_nd"))

    assign = _writing("assign", 0, "value")
    assign_add, assign_sub = (_writing(f"assign_{op}", 0, "delta") for op in ("add", "sub"))
    scatter_update, scatter_add, scatter_sub, scatter_mul, scatter_div, scatter_min, scatter_max = (
        _writing(f"scatter_{op}", 0, "sparse_delta")
        for op in ("update", "add", "sub", "mul", "div", "min", "max")
    )
    batch_scatter_update = _writing("batch_scatter_update", 0, "sparse_delta")
    scatter_nd_update, scatter_nd_add, scatter_nd_sub, scatter_nd_min, scatter_nd_max = (
        _writing(f"scatter_nd_{op}", 1, "updates") for op in ("update", "add", "sub", "min", "max")
    )
    _strided_slice_assign = _writing("_strided_slice_assign", 3, "value")  # For v[i].assign(...).

    def numpy(self) -> Any:
        return self.value().numpy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.numpy(), dtype)

    def __int__(self) -> int:
        return int(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy())

    def __bool__(self) -> bool:
        return bool(self.value())

    def __repr__(self) -> str:
        return f"<int32 view of {self.stored!r}>"


tf.register_tensor_conversion_function(Int32Variable, lambda variable, **_: variable.value())


def store_as_int64(variables: dict[str, tf.Variable]) -> None:
    """Turn each int32 variable into an `Int32Variable`.

    The object itself is changed, since the lists, layers and closures that hold it are unknown.
    """
    for variable in variables.values():
        if variable.dtype == tf.int32:
            stored = tf.Variable(tf.cast(variable, tf.int64), trainable=False)
            variable.__class__, variable.__dict__ = Int32Variable, {"stored": stored}
