"""Passes many images through a network, for their embeddings."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from libml.backend.tensorflow import tf
from libml.networks.classifier import Classifier
from libml.utils.console import counted

CPU_PIXELS, _XLA_PIXELS = 128 * 32 * 32, 1024 * 32 * 32  # In a batch.


def batch_size(shape: tuple[int, ...], xla: bool) -> int:
    """Images of that shape in inference: few enough for a CPU's caches, or enough for a GPU."""
    return max((_XLA_PIXELS if xla else CPU_PIXELS) // math.prod(shape[:2]), 8)


def embedder(classifier: Classifier, exact: bool = True) -> Callable[[np.ndarray], np.ndarray]:
    """From a batch of stored examples to their embeddings. `exact` is float32, so devices agree."""
    form = classifier.form
    compiled = tf.function(
        lambda examples: classifier(form.plain(examples), ema=True, exact=exact).embedding,
        [tf.TensorSpec((None, *form.stored), form.dtype)],
        autograph=False,
    ).get_concrete_function()
    return lambda examples: compiled(tf.constant(examples, form.dtype)).numpy()


def embedded(
    embed: Callable[[np.ndarray], np.ndarray], shape: tuple[int, ...], images: Iterable[np.ndarray]
) -> Iterator[np.ndarray]:
    """What an `embedder` makes of each. Two batches run at once, which keeps the cores busy."""
    size = batch_size(shape, xla=bool(tf.config.get_visible_devices("GPU")))
    return in_threads(embed, images, size, threads=2)


def in_threads(
    embed: Callable[[np.ndarray], np.ndarray], images: Iterable[np.ndarray], size: int, threads: int
) -> Iterator[np.ndarray]:
    """What `embed` makes of each image, in order. Each thread works on a batch of that size."""
    remaining, pending = iter(images), collections.deque[Future[np.ndarray]]()
    with ThreadPoolExecutor(threads) as pool:
        while (batch := list(itertools.islice(remaining, size))) or pending:
            if batch:
                pending.append(pool.submit(embed, np.stack(batch)))
            if len(pending) > threads or not batch:
                yield from pending.popleft().result()


def embeddings_of(
    classifier: Classifier, examples: np.ndarray, rows: np.ndarray, exact: bool = True
) -> np.ndarray:
    """Those of some stored examples, which may be embeddings already."""
    if examples.shape[1:] == (classifier.embedding_size,):
        return examples[rows]
    embeddings = embedded(
        embedder(classifier, exact), examples.shape[1:], (examples[row] for row in rows)
    )
    return np.stack(list(counted(embeddings, len(rows), "features")))
