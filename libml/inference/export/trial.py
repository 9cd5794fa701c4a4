"""Runs an 8-bit export in its own runtime, beside the run that it was made from."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from libml.backend.tensorflow import native_stderr_closed
from libml.inference.saved_run import SavedRun
from libml.inference.threshold import Threshold
from libml.store.manifest import data_if_at_hand
from libml.store.records import StoredRun, is_run
from libml.utils.console import counted
from libml.utils.rows import spread_out

_MOST_TRIED = 200


def trial(run: SavedRun, path: Path, kind: str, threshold: Threshold | None) -> str:
    """In words, its time for one image, and how often it gives the run's answer."""
    folder = run.checkpoint.run
    if not (is_run(folder) and (data := data_if_at_hand(StoredRun.read(folder), download=False))):
        return "The run's images are not at hand, so it has not been compared with the run."
    source, seconds, chances = data.source, [], []
    new = np.setdiff1d(np.arange(len(source.keys)), np.union1d(data.labeled, data.unlabeled))
    which = "held-out" if len(new) else "training"
    rows = spread_out(new if len(new) else np.arange(len(source.keys)), _MOST_TRIED)
    with native_stderr_closed():
        model = _loaded(path, kind)
    for image in counted(map(source.image, rows), len(rows), "trying"):
        start = time.perf_counter()
        chances.append(model(np.ascontiguousarray(image[None]))[0])
        seconds.append(time.perf_counter() - start)
    outputs = run.of_rows(source, rows, run.cache_dir)
    if run.tags:
        same = ((np.array(chances) > 0.5) == (outputs.logits > 0)).all(axis=1)
    else:
        labels = threshold.labels(outputs)[0] if threshold else outputs.predicted(-1)
        same = np.argmax(chances, axis=1) == labels % (len(run.classes) + 1)
    return (
        f"{1000 * statistics.median(seconds):.1f} ms an image here. It gives the run's answer for "
        f"{same.sum():,} of {len(rows):,} {which} images ({same.mean():.1%})."
    )


def _loaded(path: Path, kind: str) -> Callable[[np.ndarray], np.ndarray]:
    if kind == "onnx":
        import onnxruntime

        session = onnxruntime.InferenceSession(path)
        return lambda images: session.run(None, {"images": images})[0]
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(str(path)).get_signature_runner()
    return lambda images: runner(images=images).popitem()[1]
