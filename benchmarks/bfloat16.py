"""Whether bfloat16 learns as well as float32: `--preset=quick` on three splits of digits.

python -m benchmarks.bfloat16 METHOD

On a CPU with no bfloat16 instructions, convolutions are emulated: bfloat16 in and out, with sums in
float32, as those instructions have them. TensorFlow's own fallback is many times slower.
"""

import sys
import tempfile
from collections.abc import Callable
from typing import Any

from benchmarks.tables import table
from libml import tf
from libml.backend.hardware import cpu_has_bfloat16
from libml.training.method import load_method
from libml.utils.console import muted


def in_float32(convolve: Callable[..., Any]) -> Callable[..., Any]:
    """The convolution with its factors widened, and its result rounded back."""

    def emulated(images: Any, kernel: Any, *more: Any, **options: Any) -> Any:
        wide = (tf.cast(tf.convert_to_tensor(factor), tf.float32) for factor in (images, kernel))
        return tf.cast(convolve(*wide, *more, **options), images.dtype)

    return emulated


def accuracy(method: str, split: int, precision: str) -> str:
    """At the end of a run."""
    with tempfile.TemporaryDirectory() as folder, muted():
        settings = {"dataset": f"digits.{split}@40-0", "preset": "quick", "train_dir": folder}
        return f"{load_method(method)(**settings, precision=precision).train()['last01']:.1f}"


if __name__ == "__main__":
    if not cpu_has_bfloat16():
        tf.nn.convolution = in_float32(tf.nn.convolution)
    columns = {
        precision: {
            f"Split {split}": accuracy(sys.argv[1], split, precision) for split in (1, 2, 3)
        }
        for precision in ("bfloat16", "float32")
    }
    table(sys.argv[1], columns)
