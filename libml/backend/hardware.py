"""What this machine's GPUs and processor can do."""

import functools
import os
from pathlib import Path

from libml.backend import nvidia
from libml.backend.tensorflow import tf

_CPU_INFO = Path("/proc/cpuinfo")


def capabilities() -> list[tuple[int, int]]:
    """The compute capability of each visible GPU that tells it."""
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [gpu["compute_capability"] for gpu in details if "compute_capability" in gpu]


def cpu_has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 itself. Only Linux is asked."""
    return _cpu_has("avx512_bf16", "amx_bf16")


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def prefers_int8() -> bool:
    """Whether there is no GPU, and the processor has dot products of 8-bit numbers."""
    return _cpu_has("avx512_vnni", "avx_vnni", "asimddp") and not nvidia.card_expected()


def _cpu_has(*features: str) -> bool:
    words = _CPU_INFO.read_text().split() if _CPU_INFO.exists() else []
    return any(feature in words for feature in features)


def hardware_concerns() -> list[str]:
    """What may keep this machine's GPUs from training, or slow them down."""
    if not tf.config.get_visible_devices("GPU"):
        if not nvidia.card_expected():
            return []
        unseen = "This machine has an NVIDIA GPU that TensorFlow cannot see, so it uses the CPU."
        return [f"{unseen} {nvidia.why_unseen()}"]
    concerns = [nvidia.card_concern(capability) for capability in sorted(set(capabilities()))]
    if hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) == 1:
        concerns.append(
            "This process has one CPU to compile, gather images and drive the GPU. Under Slurm, "
            "ask for four a GPU with --cpus-per-task."
        )
    return list(filter(None, concerns))
