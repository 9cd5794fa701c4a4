"""Mixed precision: which 16-bit type a device gets, and the loss scale that float16 needs."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from libml.backend import tf
from libml.console import note
from libml.settings import UNHASHED, Settings
from libml.state import Stateful, Variables

_FIRST_SCALE, _LARGEST_SCALE = 2.0**15, 2.0**24
_DOUBLING_STEPS = 2000
_CPU_INFO = Path("/proc/cpuinfo")
_LARGE_NETWORK = 1_000_000  # Weights of convolutions. The gain is measured only above this.


class PrecisionSettings(Settings):
    """Devices"""

    precision: Annotated[
        Literal["auto", "float32", "bfloat16", "float16"],
        "The type of feature maps in training. auto is 16-bit on GPUs with units for it.",
        UNHASHED,
    ] = "auto"

    def feature_type(self) -> str:
        """`precision`, with auto decided by the oldest visible GPU."""
        if self.precision != "auto":
            return self.precision
        oldest, _ = min(capabilities(), default=(0, 0))
        return "bfloat16" if oldest >= 8 else "float16" if oldest == 7 else "float32"


def capabilities() -> list[tuple[int, int]]:
    """The compute capability of each visible GPU that tells it."""
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [gpu["compute_capability"] for gpu in details if "compute_capability" in gpu]


def cpu_has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 itself. Only Linux is asked."""
    words = _CPU_INFO.read_text().split() if _CPU_INFO.exists() else []
    return "avx512_bf16" in words or "amx_bf16" in words


def suggest_bfloat16(weights: Variables) -> None:
    """Tell a user on a CPU where it would pay. It changes the rounding, so it is their choice."""
    size = sum(weight.shape.num_elements() for weight in weights.values() if weight.shape.rank == 4)
    if size >= _LARGE_NETWORK and not tf.config.get_visible_devices("GPU") and cpu_has_bfloat16():
        note(
            "This processor has bfloat16 instructions, so --precision=bfloat16 should train "
            "faster. `fewlabels doctor` times both."
        )


class LossScale(Stateful):
    """Keeps small gradients within float16's range. The other types have float32's range.

    The variable exists with every type, so that a run can resume on another kind of device.
    """

    def __init__(self, feature_type: str) -> None:
        self._needed = feature_type == "float16"
        self.factor = tf.Variable(_FIRST_SCALE, trainable=False)

    def gradients(
        self, tape: tf.GradientTape, loss: tf.Tensor, weights: dict[str, tf.Variable]
    ) -> dict[str, tf.Tensor]:
        """The gradients of the loss, computed at the scale and divided by it."""
        factor = tf.identity(self.factor) if self._needed else None
        found = tape.gradient(loss, weights, factor, unconnected_gradients="zero")
        return found if factor is None else {name: g / factor for name, g in found.items()}

    def checked(self, gradients: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """After an overflow, zeros and half the scale. Otherwise the scale grows a little."""
        if not self._needed:
            return gradients
        finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(g)) for g in gradients.values()])
        change = tf.where(finite, 2 ** (1 / _DOUBLING_STEPS), 0.5)
        self.factor.assign(tf.clip_by_value(self.factor * change, 1.0, _LARGEST_SCALE))
        return {name: tf.where(finite, gradient, 0.0) for name, gradient in gradients.items()}
