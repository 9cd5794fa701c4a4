"""How the base model shows a method the step's own attributes."""

from typing import Any

from libml.core.errors import UserError


class FromStep:
    """An attribute that the step provides. A method's state of that name would hide it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: Any, owner: type) -> Any:
        return self if model is None else getattr(model._step, self._name)

    def __set__(self, model: Any, value: Any) -> None:
        raise UserError(f"self.{self._name} is the base model's. Give yours another name.")
