"""The outer loop: blocks of steps, with reports and checkpoints between them."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from libml.backend import tf
from libml.blocks import CompiledBlock
from libml.console import Progress, say
from libml.data.feed import Feed
from libml.errors import UserError
from libml.evaluation import describe
from libml.length import LengthSettings
from libml.run_folder import RunFolder
from libml.state import Variables

_BLOCK_SECONDS = 1.0  # Long enough to hide the cost of a call, short enough for a lively bar.


@dataclass
class Loop:
    """Takes a run from wherever it stands to its end."""

    settings: LengthSettings
    total: int  # Steps.
    feed: Feed
    block: CompiledBlock
    evaluate: Callable[[], dict[str, float]]
    seen: tf.Variable
    variables: Variables
    folder: RunFolder

    def run(self) -> None:
        """Train, reporting and saving on time and at the end."""
        settings, total = self.settings, self.total
        step = reported = int(self.seen) // settings.batch
        if step == 0:
            self.folder.save(0, self._finite_state())
        training = 0.0
        with contextlib.closing(Progress(step * settings.batch, total * settings.batch)) as bar:
            for end, scalars, seconds in self._blocks(step):
                images = end * settings.batch
                training += seconds
                bar.advance(images)
                report = end == self._next_due(step, settings.report_kimg)
                save = end == self._next_due(step, settings.save_kimg)
                arrays = self._finite_state() if report or save else {}
                if report:
                    bar.evaluating()
                    self._report(images, scalars, (end - reported) / training)
                    reported, training = end, 0.0
                if save:
                    self.folder.save(images, arrays)
                step = end

    def _next_due(self, step: int, period_kimg: int) -> int:
        return min(self.settings.next_due(step, period_kimg), self.total)

    def _blocks(self, step: int) -> Iterator[tuple[int, dict[str, float], float]]:
        """Run each block while the next is gathered; yield its end, scalars and seconds."""
        with ThreadPoolExecutor(max_workers=1) as gatherer:
            count, length = 1, 1
            upcoming = gatherer.submit(self.feed.block, step, count)
            while step < self.total:
                started = time.monotonic()
                arrays, end = upcoming.result(), step + count
                periods = self.settings.report_kimg, self.settings.save_kimg
                following = min(length, *(self._next_due(end, p) - end for p in periods))
                upcoming = gatherer.submit(self.feed.block, end, following)
                try:
                    scalars = self.block(arrays, count)
                except tf.errors.ResourceExhaustedError as error:
                    raise UserError("Out of memory. Lower --batch or --filters.") from error
                seconds = max(time.monotonic() - started, 1e-6)
                self._check(scalars)
                yield end, scalars, seconds
                length = min(max(int(_BLOCK_SECONDS * count / seconds), 1), self.feed.capacity)
                step, count = end, following

    def _report(self, images: int, scalars: dict[str, float], speed: float) -> None:
        scalars = scalars | self.evaluate()
        self.folder.report(images, scalars, speed)
        kimg = f"{images // 1024:>{len(str(self.total * self.settings.batch // 1024))}}"
        say(f"kimg {kimg}  loss {scalars['losses/total']:.4f}  accuracy: {describe(scalars)}")

    def _check(self, scalars: dict[str, float]) -> None:
        broken = [tag for tag, value in scalars.items() if not math.isfinite(value)]
        if "losses/total" in broken:
            terms = [tag for tag in broken if tag != "losses/total"] or broken
            raise self._diverged(", ".join(f"{tag} is {scalars[tag]}" for tag in terms))

    def _finite_state(self) -> dict[str, np.ndarray]:
        """A step can ruin the weights while its own loss is still finite."""
        arrays = {name: variable.numpy() for name, variable in self.variables.items()}
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise self._diverged(f"{name} is not finite")
        return arrays

    def _diverged(self, cause: str) -> UserError:
        return UserError(
            f"Training diverged at step {int(self.seen) // self.settings.batch}: {cause}. The last "
            f"good checkpoint is kept in {self.folder.path / 'tf'}. Try a lower --lr."
        )
