"""Signals that ask a run to stop, held until it can do so without losing work."""

import contextlib
import signal
import threading
from typing import Any

_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGUSR1")]


class HeldSignals(contextlib.ExitStack):
    """From `hold` on, a signal only sets `number`. It takes effect when the `with` block ends.

    Ctrl-C is then a KeyboardInterrupt, and the others exit as a shell reports them: 128 + number.
    """

    number = 0

    def hold(self) -> None:
        """Start holding. Only the main thread can."""
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                self.callback(signal.signal, number, signal.signal(number, self.receive))

    def receive(self, number: int, _frame: object = None) -> None:
        """Note a signal. The first one counts."""
        self.number = self.number or number

    def __exit__(self, *failure: Any) -> None:
        super().__exit__(*failure)
        if self.number and failure[0] is None:
            raise (
                KeyboardInterrupt if self.number == signal.SIGINT else SystemExit(128 + self.number)
            )
