"""A method's loss is traced into a graph, unless --eager runs it as plain Python."""

from __future__ import annotations

import contextlib
import re
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from libml.backend.tensorflow import tf
from libml.utils.errors import UserError
from libml.utils.tracebacks import users_line


@contextlib.contextmanager
def tracing_explained() -> Iterator[None]:
    """Turn the failure of code that wants a traced tensor's value into a short message."""
    try:
        yield
    except (AttributeError, NotImplementedError, TypeError, ValueError) as error:
        if tf.executing_eagerly() or not re.search("(?i)symbolic|eager execution", str(error)):
            raise
        frames = reversed(list(traceback.walk_tb(error.__traceback__)))
        raise UserError(
            "loss() is traced into a graph, so its tensors have no values for Python to read. To "
            "debug with .numpy(), print or breakpoints, pass --eager. To train without that, use "
            f"TensorFlow's ops, such as tf.where in place of `if`.{users_line(frames)}"
        ) from error


def rehearse(loss: Callable[[], None], variables: Iterable[tf.Variable], eager: bool) -> None:
    """Call the loss so that it changes none of the variables, nor any that it creates."""
    if not eager:
        tf.function(loss, autograph=False).get_concrete_function()
        return
    before = [(variable, variable.numpy()) for variable in variables]

    def noting(create: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        before.append((variable := create(**arguments), variable.numpy()))
        return variable

    with tf.variable_creator_scope(noting):
        loss()
    for variable, value in before:
        variable.assign(value)
