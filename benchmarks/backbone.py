"""DINOv2's images a second in float32, beside PyTorch with transformers. Part of `make bench`.

python -m benchmarks.backbone

The two take turns on 64 images, and the median counts. PyTorch has batches of 8, its best size.
"""

import statistics
import time
from collections.abc import Iterable

import numpy as np

from benchmarks.tables import table
from libml.networks.classifier import ClassifierSettings, build_classifier
from libml.run.embedding import embedded, embedder

_IMAGES, _BATCH, _TURNS = 64, 8, 3


def rates(side: int) -> dict[str, str]:
    """Of dinov2_small at that size."""
    settings = ClassifierSettings.of({"arch": "dinov2_small"})
    embed = embedder(build_classifier(settings, (side, side, 3), 2, seed=0))
    import torch
    from transformers import Dinov2Model

    theirs = torch.inference_mode()(Dinov2Model.from_pretrained("facebook/dinov2-small").eval())
    pixels = np.random.default_rng(0).integers(0, 256, (_IMAGES, side, side, 3), np.uint8)
    scaled = torch.rand(_IMAGES, 3, side, side).split(_BATCH)
    turns = [
        (_seconds(embedded(embed, pixels.shape[1:], pixels)), _seconds(map(theirs, scaled)))
        for _ in range(_TURNS)
    ]
    own, other = (_IMAGES / statistics.median(times) for times in zip(*turns, strict=True))
    return {"fewlabels": f"{own:.1f}", "PyTorch": f"{other:.1f}", "Ratio": f"{own / other:.2f}"}


def _seconds(work: Iterable[object]) -> float:
    time.sleep(0.1)  # The other library's threads spin for a moment after their work.
    started = time.perf_counter()
    list(work)
    return time.perf_counter() - started


if __name__ == "__main__":
    table("`dinov2_small`, images a second", {f"{s} pixels": rates(s) for s in (112, 168, 224)})
