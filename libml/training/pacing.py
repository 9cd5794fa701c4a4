"""Cuts a run into blocks of steps that last about a second each."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from libml.backend.workers import Workers
from libml.data.feed import Feed
from libml.training.step.blocks import Block

_BLOCK_SECONDS = 1.0  # Long enough to hide the cost of a call, short enough for a lively bar.

Blocks = Iterator[tuple[int, dict[str, float], float]]


def paced(
    block: Block, feed: Feed, steps: range, next_due: Callable[[int], int], workers: Workers
) -> Blocks:
    """Run each block while the next is gathered; yield its end, scalars and seconds.

    No block goes past the step that `next_due` gives for its start.
    """
    step, count, length = steps.start, 1, 1
    with ThreadPoolExecutor(max_workers=1) as gatherer:
        upcoming = gatherer.submit(feed.block, step, count)
        while step < steps.stop:
            started = time.monotonic()
            arrays, end = upcoming.result(), step + count
            following = min(length, next_due(end) - end, steps.stop - end)
            upcoming = gatherer.submit(feed.block, end, following)
            scalars = block(arrays, count)
            seconds = max(time.monotonic() - started, 1e-6)
            yield end, scalars, seconds
            length = min(max(int(_BLOCK_SECONDS * count / seconds), 1), feed.capacity)
            length = int(workers.gather([length]).min())
            step, count = end, following
