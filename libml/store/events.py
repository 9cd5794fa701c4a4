"""A run's TensorBoard events."""

import contextlib
import os
from pathlib import Path
from typing import Any

from libml.backend.tensorflow import tf
from libml.utils.errors import explained

_FRAMING = 16  # Bytes around each record of a TFRecord file: its length and two checksums.


class Events:
    """The event files of a folder. Each start of a run adds one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writer: Any = None

    def add(self, images: int, scalars: dict[str, float]) -> None:
        """Write the scalars at that step."""
        with explained(f"Cannot write TensorBoard events in {self._folder}", tf.errors.OpError):
            self._writer = self._writer or tf.summary.create_file_writer(str(self._folder))
            with self._writer.as_default(step=images):
                for tag, value in scalars.items():
                    tf.summary.scalar(tag, value)
            self._writer.flush()

    def drop_after(self, images: int) -> None:
        """Cut off later steps, which the run will report again, and any half-written record."""
        for path in self._folder.glob("events.out.tfevents.*"):
            size = 0
            with explained(f"Cannot shorten {path}", tf.errors.OpError):
                with contextlib.suppress(tf.errors.DataLossError):
                    for record in tf.compat.v1.io.tf_record_iterator(str(path)):
                        if tf.compat.v1.Event.FromString(record).step > images:
                            break
                        size += len(record) + _FRAMING
                os.truncate(path, size)
