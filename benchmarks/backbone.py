"""DINOv2's images a second, beside PyTorch's float32 with transformers. Part of `make bench`.

python -m benchmarks.backbone

They take turns on 64 images, and the median counts. PyTorch has batches of 8, its best size.
"""

import statistics
import time
from collections.abc import Iterable

import numpy as np

from benchmarks.tables import table
from libml.backend.hardware import prefers_int8
from libml.networks.backbone import Backbone
from libml.networks.settings import NetworkSettings

_IMAGES, _BATCH, _TURNS = 64, 8, 5


def rates(side: int) -> dict[str, str]:
    """Of dinov2_small at that size."""
    pixels = np.random.default_rng(0).integers(0, 256, (_IMAGES, side, side, 3), np.uint8)
    ours = [
        Backbone(
            NetworkSettings(arch="dinov2_small", frozen=True, quantize=q), pixels.shape[1:], ""
        )
        for q in (False, True)
    ]
    for backbone in ours:
        list(backbone.embedded(pixels[:_BATCH]))  # It is built at its first use.
    import torch
    from transformers import Dinov2Model

    theirs = torch.inference_mode()(Dinov2Model.from_pretrained("facebook/dinov2-small").eval())
    scaled = torch.rand(_IMAGES, 3, side, side).split(_BATCH)
    turns = [
        (*(_seconds(one.embedded(pixels)) for one in ours), _seconds(map(theirs, scaled)))
        for _ in range(_TURNS)
    ]
    *own, other = (_IMAGES / statistics.median(times) for times in zip(*turns, strict=True))
    cells = (f"{rate:.1f} ({rate / other:.2f} times)" for rate in own)
    return {"PyTorch": f"{other:.1f}", **dict(zip(("float32", "8-bit"), cells, strict=True))}


def _seconds(work: Iterable[object]) -> float:
    time.sleep(0.1)  # The other library's threads spin for a moment after their work.
    started = time.perf_counter()
    list(work)
    return time.perf_counter() - started


if __name__ == "__main__":
    table("`dinov2_small`, images a second", {f"{s} pixels": rates(s) for s in (112, 168, 224)})
    print(f"The default on this machine is {'8-bit' if prefers_int8() else 'float32'}.")
