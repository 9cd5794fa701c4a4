"""The variables that a method keeps in its attributes."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from libml.backend.tensorflow import tf
from libml.backend.variables import Variables, instances_in, keep_off_the_host, variables_in
from libml.training.step.averages import Averaged
from libml.utils.errors import UserError


class MethodState:
    """Finds them, so that they are trained, averaged and saved with no code in the method."""

    def __init__(self, method: Any, others: Any, trace_loss: Callable[[], object]) -> None:
        """`others` holds variables that are not the method's, though it may refer to them."""
        self._attributes = vars(method)
        self._others = set(map(id, variables_in(others).values()))
        keep_off_the_host(self._attributes)
        if not all(layer.built for layer in instances_in(self._attributes, tf.keras.Layer)):
            trace_loss()  # Keras builds a layer when it is first called.
            keep_off_the_host(self._attributes)
        self.layers = instances_in(self._attributes, tf.keras.Layer)
        self._averaged = instances_in(self._attributes, Averaged)
        for head in self._averaged:
            head.start()
        self._variables = self._search()
        self.trained = {
            f"method/{path}": variable
            for path, variable in self._variables.items()
            if variable.dtype.is_floating and variable.trainable
        }
        self.decayed = [name for name in self.trained if name.endswith("kernel")]

    def saved_beside(self, taken: Collection[str]) -> Variables:
        """Each by its path in a checkpoint. One whose path is taken goes under `method/`."""
        return {"method/" * (path in taken) + path: v for path, v in self._variables.items()}

    def move_averages(self, decay: tf.Tensor) -> None:
        """Those of its `Averaged` layers."""
        for head in self._averaged:
            head.move(decay)

    def refuse_new_variables(self) -> None:
        """Call it after the loss."""
        for path in self._search().keys() - self._variables.keys():
            raise UserError(
                f"self.{path.partition('/')[0]} got a variable inside loss, so it would be neither "
                "trained nor saved. Create it in create_state."
            )

    def _search(self) -> Variables:
        found = variables_in(self._attributes)
        return {path: v for path, v in found.items() if id(v) not in self._others}
