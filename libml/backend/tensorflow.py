"""TensorFlow, imported on first use and without its start-up messages.

The import takes up to ten seconds, which `--help` and a mistyped flag should not wait for. It also
reads its environment only once, so the variables below must be set before it.
"""

import contextlib
import functools
import importlib
import os
from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

from libml.backend.conv_gradient import mend_narrow_convolutions
from libml.backend.nvidia import prefer_pips_compiler

__all__ = ["load_tensorflow", "native_stderr_closed", "tf"]

_QUIET = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3"
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # TensorFlow leaves it off on many processors.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Otherwise it takes a card's memory.
os.environ["KERAS_BACKEND"] = "tensorflow"


@contextlib.contextmanager
def native_stderr_closed() -> Iterator[None]:
    """Some of the C++ messages are written before the log level is read."""
    saved = os.dup(2)
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(null)


@functools.cache
def load_tensorflow() -> ModuleType:
    """Import TensorFlow. Call this before importing a package that would import it noisily."""
    prefer_pips_compiler()
    with native_stderr_closed() if _QUIET else contextlib.nullcontext():
        module = importlib.import_module("tensorflow")
    if _QUIET:
        module.get_logger().setLevel("ERROR")
    # Otherwise float32 products on recent GPUs keep only 10 bits of each factor.
    module.config.experimental.enable_tensor_float_32_execution(False)
    mend_narrow_convolutions(module)
    return module


class _LazyTensorFlow:
    def __getattr__(self, name: str) -> Any:
        return getattr(load_tensorflow(), name)


if TYPE_CHECKING:
    import tensorflow as tf
else:
    tf = _LazyTensorFlow()
