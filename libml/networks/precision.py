"""Mixed precision: which 16-bit type a device gets, and how layers come to use it."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from libml.backend.hardware import capabilities, cpu_has_bfloat16
from libml.backend.tensorflow import tf
from libml.config.fields import UNHASHED
from libml.config.settings import Settings
from libml.networks.network import Network
from libml.networks.settings import CONVOLUTIONAL
from libml.utils.console import note

_LARGE_NETWORK = 1_000_000  # Weights in 16-bit layers. The gain is measured only above this.


class PrecisionSettings(Settings):
    """Devices"""

    precision: Annotated[
        Literal["auto", "float32", "bfloat16", "float16"],
        "The type of feature maps in training. auto is 16-bit on GPUs with units for it.",
        UNHASHED,
        CONVOLUTIONAL,
    ] = "auto"


def chosen_type(precision: str) -> str:
    """`--precision`, with auto decided by the oldest visible GPU."""
    if precision != "auto":
        return precision
    oldest, _ = min(capabilities(), default=(0, 0))
    return "bfloat16" if oldest >= 8 else "float16" if oldest == 7 else "float32"


def suggest_bfloat16(network: Network) -> None:
    """Tell a user on a CPU where it would pay. It changes the rounding, so it is their choice."""
    size = sum(math.prod(weight.shape) for layer in network.sixteen_bit for weight in layer.weights)
    if size >= _LARGE_NETWORK and not tf.config.get_visible_devices("GPU") and cpu_has_bfloat16():
        note(
            "This processor has bfloat16 instructions, so --precision=bfloat16 should train "
            "faster. `fewlabels doctor` times both."
        )


@contextlib.contextmanager
def computing_in(layers: Sequence[tf.keras.Layer], dtype: str) -> Iterator[None]:
    """One network serves passes of both precisions, and is a float32 model between them."""
    mixed = () if dtype == "float32" else layers
    for layer in mixed:
        layer.dtype_policy = f"mixed_{dtype}"
    try:
        yield
    finally:
        for layer in mixed:
            layer.dtype_policy = "float32"
