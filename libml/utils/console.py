"""What a person sees in the terminal, or reads in a job's log."""

import contextlib
import contextvars
import re
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

_LINE_PERIOD = 60.0  # Seconds between progress lines when there is no terminal to draw a bar on.
_LONG_RUN = 12 * 3600.0
_MUTED = contextvars.ContextVar("muted", default=False)
_WATCHER = contextvars.ContextVar[Callable[[str, int, int], None] | None]("watcher", default=None)

Item = TypeVar("Item")


@contextlib.contextmanager
def muted(when: bool = True) -> Iterator[None]:
    """Print nothing but errors, where another process or another call prints the same."""
    token = _MUTED.set(when or _MUTED.get())
    try:
        yield
    finally:
        _MUTED.reset(token)


@contextlib.contextmanager
def watched(watcher: Callable[[str, int, int], None]) -> Iterator[None]:
    """Tell the watcher what `counted` is doing, how many are done, and of how many."""
    token = _WATCHER.set(watcher)
    try:
        yield
    finally:
        _WATCHER.reset(token)


def say(text: str) -> None:
    """Print a line, above the progress bar if there is one."""
    if not _MUTED.get():
        tqdm.write(text)
        sys.stdout.flush()


def note(text: str) -> None:
    """Print a `text` that the user may not expect. Of several workers, only the first does.

    Example:
        >>> note("This needs many epochs.")
        note: This needs many epochs.
    """
    say(f"note: {text}")


def tell(text: str) -> None:
    """Print a line on standard error, where standard output may hold a table."""
    if not _MUTED.get():
        tqdm.write(text, sys.stderr)


def announce(text: str) -> None:
    """The same even where all else is muted, for what the user must know before it happens."""
    tqdm.write(text, sys.stderr)
    if watcher := _WATCHER.get():
        watcher(text, 0, 0)


def warn(text: str) -> None:
    """Tell the user of a fault that the run gets past."""
    tell(f"warning: {text}")


def counted(items: Iterable[Item], total: int, doing: str, unit: str = "images") -> Iterator[Item]:
    """The items, with a bar on standard error, or in a log a line each minute."""
    bar = tqdm(items, doing, total, leave=False, unit=f" {unit}", disable=_MUTED.get() or None)
    due, watcher = time.monotonic() + _LINE_PERIOD / 6, _WATCHER.get()
    for done, item in enumerate(bar):
        if watcher:
            watcher(doing, done + 1, total)
        if bar.disable and not _MUTED.get() and time.monotonic() >= due:
            tqdm.write(f"{doing}: {done:,} of {total:,} {unit}", sys.stderr)
            due = time.monotonic() + _LINE_PERIOD
        yield item


def headed(heading: str, text: str) -> None:
    """Print text beside a heading, wrapped to the terminal."""
    width = max(shutil.get_terminal_size((100, 0)).columns, 40)
    indents = f"{heading:<10}", " " * 10
    wrapper = textwrap.TextWrapper(width, *indents, break_long_words=False, break_on_hyphens=False)
    say(wrapper.fill(text))


def printable(name: str) -> str:
    """A user's text, quoted if it has characters that a terminal would act on or hide."""
    return name if name.isprintable() else repr(name)


def duration(seconds: float) -> str:
    """A length of time in its largest fitting unit."""
    for unit, size in ("days", 86400), ("hours", 3600), ("minutes", 60):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} seconds"


def in_bytes(size: int) -> str:
    """Such as 1.25 GB."""
    return re.sub("(?=[a-zA-Z])", " ", tqdm.format_sizeof(size, "B"), count=1)


class ProgressBar:
    """Labelled images done, their rate and the time left: a bar, or plain lines in a log."""

    def __init__(self, done: int, total: int) -> None:
        self._total = total
        self._timed_images = 0
        self._timed_seconds = 0.0
        self._last_line: float | None = None
        self._bar = tqdm(
            initial=done,
            total=total,
            bar_format="{percentage:3.0f}%|{bar}| {desc}",
            desc="compiling the step",
            dynamic_ncols=True,
            leave=False,
            disable=_MUTED.get() or None,
        )
        self._done = done
        self._clock: float | None = None  # Starts after the first block, which compiles the step.

    def advance(self, done: int) -> None:
        """Show that `done` images are done in all."""
        now, images = time.monotonic(), done - self._done
        if self._clock is not None:
            self._timed_images += images
            self._timed_seconds += now - self._clock
            self._show(done, now)
        self._bar.update(images)
        self._done, self._clock = done, now

    def evaluating(self) -> None:
        """Say why the bar stands still."""
        self._bar.set_description_str("evaluating")

    def close(self) -> None:
        """Take the bar off the screen."""
        self._bar.close()

    def _show(self, done: int, now: float) -> None:
        rate = self._timed_images / max(self._timed_seconds, 1e-9)
        left = (self._total - done) / rate
        status = (
            f"{done / 1024:.1f}/{self._total / 1024:.0f} kimg, "
            f"{rate:,.{0 if rate >= 10 else 1}f} labelled images/s, {duration(left)} left"
        )
        self._bar.set_description_str(status, refresh=False)
        if self._last_line is None:
            if self._timed_seconds < 3:  # Too early for an estimate worth printing.
                return
            if left > _LONG_RUN:
                note(
                    f"This run will take about {duration(left)} on this machine. "
                    "A smaller --train_kimg shortens it; --preset=quick takes minutes on small "
                    "images."
                )
        elif now - self._last_line < _LINE_PERIOD:
            return
        self._last_line = now
        if self._bar.disable:
            say(status)
