"""What TensorFlow could not run on a GPU, found from its registries of kernels, with no card."""

import collections
import functools

from libml import tf

ON_GPU, IN_XLA = ("GPU", "DEFAULT"), ("XLA_GPU_JIT",)  # DEFAULT is any device.


@functools.cache
def kernels():
    """For each op and kind of device, the types that each of its kernels allows."""
    tf.function(tf.identity, jit_compile=True)(0.0)  # XLA registers its kernels on first use.
    from tensorflow.python.framework.kernels import get_all_registered_kernels

    found = collections.defaultdict(list)
    for kernel in get_all_registered_kernels().kernel:
        allowed = {rule.name: set(rule.allowed_values.list.type) for rule in kernel.constraint}
        found[kernel.op, kernel.device_type].append(allowed)
    return found


def has_kernel(op, types, devices):
    return any(
        all(types.get(name, set()) <= choices for name, choices in allowed.items())
        for device in devices
        for allowed in kernels()[op, device]
    )


def host_variables(function):
    """The types of the variables that a concrete function uses, and a GPU cannot hold."""
    types = {variable.dtype for variable in function.variables}
    assert types
    return {
        dtype.name
        for dtype in types
        if not has_kernel("VarHandleOp", {"dtype": {dtype.as_datatype_enum}}, ON_GPU)
    }


def host_ops(function, xla):
    """The ops of a concrete function, and of all that it calls, that have no kernel for a GPU."""
    graph = function.graph.as_graph_def()
    library = {called.signature.name: called.node_def for called in graph.library.function}

    def missing(nodes, xla):
        for node in nodes:
            called = [a.func.name for a in node.attr.values() if a.HasField("func")]
            for name in called:
                yield from missing(library[name], xla or node.attr["_XlaMustCompile"].b)
            types = {
                name: {a.type} if a.type else set(a.list.type) for name, a in node.attr.items()
            }
            if called or node.op == "Placeholder":
                continue
            if not has_kernel(node.op, types, IN_XLA if xla else ON_GPU):
                names = sorted(tf.as_dtype(t).name for each in types.values() for t in each)
                yield f"{node.op}({', '.join(names)})"

    return set(missing(graph.node, xla))
