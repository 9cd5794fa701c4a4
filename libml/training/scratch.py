"""A copy of a model that leaves no run behind."""

from __future__ import annotations

import contextlib
import copy
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING

from libml.training.method import schema_of

if TYPE_CHECKING:
    from libml.model import Model


@contextlib.contextmanager
def scratch_copy(model: Model) -> Iterator[Model]:
    """Its runs, with its guide's and its pre-training, go to a folder that is then deleted."""
    twin, flag = copy.copy(model), schema_of(type(model)).base_flag
    with tempfile.TemporaryDirectory() as folder:
        setattr(twin, flag("rerun"), "")
        setattr(twin, flag("train_dir"), folder)
        yield twin
