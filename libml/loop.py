"""The outer loop: blocks of steps, with reports and checkpoints between them."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from libml.backend import tf
from libml.blocks import CompiledBlock
from libml.console import Progress, say
from libml.data.feed import Feed
from libml.errors import UserError
from libml.evaluation import describe
from libml.run_folder import RunFolder
from libml.settings import UNHASHED, Range, Settings
from libml.state import Variables

_BLOCK_SECONDS = 1.0  # Long enough to hide the cost of a call, short enough for a lively bar.


class LoopSettings(Settings):
    """Length (1 kimg is 1024 labelled images)"""

    batch: Annotated[int, "Labelled images per step.", Range(1)] = 64
    train_kimg: Annotated[int, "Length of the run and of its schedules.", Range(1)] = 65536
    report_kimg: Annotated[int, "Period of evaluation.", Range(1)] = 64
    save_kimg: Annotated[int, "Period of checkpoints.", Range(1), UNHASHED] = 64

    def steps(self, kimg: int) -> int:
        """The first step by which that many kimg are done."""
        return math.ceil(kimg * 1024 / self.batch)

    def next_due(self, step: int, period_kimg: int) -> int:
        """The first step after `step` that ends a period, or the run."""
        periods = step * self.batch // (period_kimg * 1024) + 1
        return self.steps(min(periods * period_kimg, self.train_kimg))


@dataclass
class Loop:
    """Takes a run from wherever it stands to its end."""

    settings: LoopSettings
    feed: Feed
    block: CompiledBlock
    evaluate: Callable[[], dict[str, float]]
    seen: tf.Variable
    variables: Variables
    folder: RunFolder

    def run(self) -> None:
        """Train, reporting and saving on time and at the end."""
        settings = self.settings
        step = reported = int(self.seen) // settings.batch
        total = settings.steps(settings.train_kimg)
        if step == 0:
            self.folder.save(0, self._finite_state())
        training = 0.0
        with contextlib.closing(Progress(step * settings.batch, total * settings.batch)) as bar:
            for end, scalars, seconds in self._blocks(step, total):
                images = end * settings.batch
                training += seconds
                bar.advance(images)
                report = end == settings.next_due(step, settings.report_kimg)
                save = end == settings.next_due(step, settings.save_kimg)
                arrays = self._finite_state() if report or save else {}
                if report:
                    bar.evaluating()
                    self._report(images, scalars, (end - reported) / training)
                    reported, training = end, 0.0
                if save:
                    self.folder.save(images, arrays)
                step = end

    def _blocks(self, step: int, total: int) -> Iterator[tuple[int, dict[str, float], float]]:
        """Run each block while the next is gathered; yield its end, scalars and seconds."""
        with ThreadPoolExecutor(max_workers=1) as gatherer:
            count, length = 1, 1
            upcoming = gatherer.submit(self.feed.block, step, count)
            while step < total:
                started = time.monotonic()
                arrays, end = upcoming.result(), step + count
                periods = self.settings.report_kimg, self.settings.save_kimg
                following = min(length, *(self.settings.next_due(end, p) - end for p in periods))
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
        kimg = f"{images // 1024:>{len(str(self.settings.train_kimg))}}"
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
