"""The outer loop: blocks of steps, with reports and checkpoints between them."""

from __future__ import annotations

import contextlib
import math
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from libml.backend.tensorflow import tf
from libml.backend.variables import Variables
from libml.backend.workers import Workers
from libml.data.feed import Feed
from libml.store.folder import SPEED, RunFolder
from libml.training.evaluation import Evaluator, describe, shown
from libml.training.pacing import Blocks, paced
from libml.training.pseudo_labels import PseudoLabelReport
from libml.training.signals import HeldSignals
from libml.training.step.blocks import Block
from libml.training.step.length import LengthSettings
from libml.utils.console import ProgressBar, headed, say
from libml.utils.errors import UserError

_GO_ON = "`fewlabels resume` with its folder goes on, and so does the same `train` command."


@dataclass
class Loop:
    """Takes a run from wherever it stands to its end, or to a signal."""

    settings: LengthSettings
    total: int  # Steps.
    pause: int  # The step at which this start saves and ends, if the run has not ended by then.
    feed: Feed
    block: Block
    evaluate: Evaluator
    pseudo_labels: PseudoLabelReport
    seen: tf.Variable
    variables: Variables
    folder: RunFolder
    workers: Workers
    finish: Callable[[], None]  # After the last step, before its report.
    hide_test: bool
    on_report: Callable[[], bool]  # After each report. It says whether the run should pause.
    _signals: HeldSignals = field(default_factory=HeldSignals)
    _stopping: bool = False  # Unlike a signal, this is the same in all workers.
    _saved_at: float = field(default_factory=time.monotonic)

    def run(self) -> None:
        """Train, reporting and saving on time and at the end."""
        settings, batch = self.settings, self.settings.batch
        first = step = reported = int(self.seen) // batch
        training = 0.0
        with (
            self._signals,
            contextlib.closing(ProgressBar(step * batch, self.total * batch)) as bar,
        ):
            self._reopen(step)
            if step == 0 or self.folder.pending:
                self._record(step, self.folder.pending, save=True)
            for end, scalars, seconds in self.blocks(step):
                if step == first:  # Until the step is compiled, there is no work to save.
                    self._signals.hold()
                training += seconds
                bar.advance(end * batch)
                due = {}
                if end == self.total:
                    self.finite_state()
                    self.finish()
                if end == self._next_due(step, settings.report_kimg):
                    bar.evaluating()
                    due = scalars | {SPEED: (end - reported) / training}
                    reported, training = end, 0.0
                self._record(
                    end, due, save=end in (self._next_due(step, settings.save_kimg), self.pause)
                )
                if self._stopping:
                    name, done = signal.Signals(self._signals.number).name, end * batch / 1024
                    headed("Stopped", f"by {name} at {done:.1f} kimg. {_GO_ON}")
                    return
                step = end
                if self.pause == end:
                    break
        if step < self.total:
            headed("Paused", f"at {step * batch / 1024:.1f} kimg. {_GO_ON}")

    def _reopen(self, step: int) -> None:
        """If the run once ended here, take back its last report, which is made in its own way."""
        if step < self.total and self.folder.ended_here:
            last = self.folder.take_back_report()
            if step == self._next_due(step - 1, self.settings.report_kimg):
                self.folder.pending = last

    def _record(self, step: int, due: dict[str, float], save: bool) -> None:
        """Report the scalars that are due, if any, and save if asked, late or stopping."""
        images = step * self.settings.batch
        arrays, reported = self.finite_state() if due else {}, False
        if due and (scores := self.evaluate(self._told_to_stop, step == self.total)):
            self._report(images, due | scores | self.pseudo_labels.scalars())
            self.folder.save_if_best(images, arrays)
            due, reported = {}, True
        late = time.monotonic() - self._saved_at >= 60 * self.settings.save_minutes
        if self._told_to_stop() or save or self.workers.gather([late])[0, 0]:
            self.folder.save(images, arrays or self.finite_state(), pending=due)
            self._saved_at = time.monotonic()
        self.folder.write_stats()
        if reported and self.workers.gather([self.on_report()])[0, 0]:
            self.pause = step
            self.folder.save(images, arrays, pending={})
        if self._stopping:  # A worker that left now would have the chief killed as it saves.
            self.workers.gather([0])

    def _told_to_stop(self) -> bool:
        if number := int(self.workers.gather([self._signals.number]).max()):
            self._signals.number, self._stopping = number, True
        return self._stopping

    def _next_due(self, step: int, period_kimg: int) -> int:
        return min(self.settings.next_due(step, period_kimg), self.total)

    def blocks(self, first: int) -> Blocks:
        """Train from that step on, and give each block's end, scalars and seconds."""

        def next_due(step: int) -> int:
            periods = self.settings.report_kimg, self.settings.save_kimg
            return min(self.pause, *(self._next_due(step, period) for period in periods))

        steps = range(first, min(self.pause, self.total))
        return paced(self._checked, self.feed, steps, next_due, self.workers)

    def _report(self, images: int, scalars: dict[str, float]) -> None:
        self.folder.report(images, scalars)
        kimg = f"{images // 1024:>{len(str(self.total * self.settings.batch // 1024))}}"
        accuracies = describe(shown(scalars, self.hide_test))
        say(f"kimg {kimg}  loss {scalars['losses/total']:.4f}  accuracy: {accuracies}")
        if text := self.pseudo_labels.describe(scalars):
            say(f"{' ' * len(f'kimg {kimg}')}  {text}")
        self.pseudo_labels.warn(scalars, last=images == self.total * self.settings.batch)

    def _checked(self, arrays: dict[str, np.ndarray], count: int) -> dict[str, float]:
        """A block's scalars."""
        try:
            scalars = self.block(arrays, count)
        except tf.errors.ResourceExhaustedError as error:
            raise UserError("Out of memory. Lower --batch or --image_size.") from error
        broken = [tag for tag, value in scalars.items() if not math.isfinite(value)]
        if "losses/total" in broken:
            terms = [tag for tag in broken if tag != "losses/total"] or broken
            raise self._diverged(", ".join(f"{tag} is {scalars[tag]}" for tag in terms))
        return scalars

    def finite_state(self) -> dict[str, np.ndarray]:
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
