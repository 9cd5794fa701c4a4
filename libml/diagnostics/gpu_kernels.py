"""What TensorFlow could not run on a GPU, found from its registries of kernels, with no card."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator
from typing import Any

from libml.backend.tensorflow import tf

_ON_GPU, _IN_XLA = ("GPU", "DEFAULT"), ("XLA_GPU_JIT",)  # DEFAULT is any device.


@functools.cache
def _kernels() -> dict[tuple[str, str], list[dict[str, set[int]]]]:
    """For each op and kind of device, the types that each of its kernels allows."""
    tf.function(tf.identity, jit_compile=True)(0.0)  # XLA registers its kernels on first use.
    from tensorflow.python.framework.kernels import get_all_registered_kernels

    found = collections.defaultdict(list)
    for kernel in get_all_registered_kernels().kernel:
        allowed = {rule.name: set(rule.allowed_values.list.type) for rule in kernel.constraint}
        found[kernel.op, kernel.device_type].append(allowed)
    return found


def _has_kernel(op: str, types: dict[str, set[int]], devices: tuple[str, ...]) -> bool:
    return any(
        all(types.get(name, set()) <= choices for name, choices in allowed.items())
        for device in devices
        for allowed in _kernels()[op, device]
    )


def host_variables(function: Any) -> set[str]:
    """The types of the variables that a concrete function uses, and a GPU cannot hold."""
    types = {variable.dtype for variable in function.variables}
    return {
        dtype.name
        for dtype in types
        if not _has_kernel("VarHandleOp", {"dtype": {dtype.as_datatype_enum}}, _ON_GPU)
    }


def host_ops(function: Any, xla: bool) -> set[str]:
    """The ops of a concrete function, and of all that it calls, that have no kernel for a GPU."""
    graph = function.graph.as_graph_def()
    library = {called.signature.name: called.node_def for called in graph.library.function}

    def missing(nodes: Any, xla: bool) -> Iterator[str]:
        for node in nodes:
            called = [a.func.name for a in node.attr.values() if a.HasField("func")]
            for name in called:
                yield from missing(library[name], xla or node.attr["_XlaMustCompile"].b)
            types = {
                name: {a.type} if a.type else set(a.list.type) for name, a in node.attr.items()
            }
            if called or node.op == "Placeholder":
                continue
            if not _has_kernel(node.op, types, _IN_XLA if xla else _ON_GPU):
                names = sorted(tf.as_dtype(t).name for each in types.values() for t in each)
                yield f"{node.op}({', '.join(names)})"

    return set(missing(graph.node, xla))
