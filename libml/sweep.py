"""`fewlabels sweep`: trains the runs of a sweep file one after another."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from libml.console import headed, muted, say
from libml.errors import UserError
from libml.flagfiles import expand_flagfiles
from libml.methods import load_method
from libml.networks import PRETRAINED
from libml.networks.timm import timm_weights
from libml.settings import as_flags
from libml.stopping import HeldSignals
from libml.sweep_file import Run, read_sweep
from libml.table import FORMATS, gather, tabulate


def sweep(
    path: Path, flags: Sequence[str], index: int | None, dry_run: bool, prefetch: bool = False
) -> None:
    """Train, print or prefetch for all runs, or for the one at `index`."""
    runs = read_sweep(path, list(expand_flagfiles(flags)))
    if index is not None:
        if not 0 <= index < len(runs):
            raise UserError(f"--index must be from 0 to {len(runs) - 1} for {path}, not {index}.")
        runs = [runs[index]]
    if dry_run:
        say("\n".join(run.command() for run in runs))
    elif prefetch:
        _prefetch(runs)
    elif index is not None:
        load_method(runs[0].method)(**runs[0].settings).train()
    else:
        _train_all(runs)


def _prefetch(runs: list[Run]) -> None:
    """Download and decode what the runs would, once each."""
    with muted():
        models = [load_method(run.method)(**run.settings) for run in runs]
    sources = {(m.dataset_name().name, m.data_dir, m.cache_dir, m.image_size): m for m in models}
    for model in sources.values():
        data = model.load_data()
        headed("Data", f"{data.name.name} at {data.shape[0]}x{data.shape[1]} is in the cache")
    for arch, weights in sorted({(m.arch, m.weights) for m in models if PRETRAINED.holds(m)}):
        timm_weights(arch, weights)
        headed("Weights", f"{weights or arch} can be read without the internet")


def _train_all(runs: list[Run]) -> None:
    failed = []
    for index, run in enumerate(runs):
        headed("Run", f"{index + 1} of {len(runs)} (--index={index})")
        with _Child() as child:
            status = child.train(run)
        if status:
            cause = f"status {status}" if status > 0 else f"signal {-status}"
            failed.append(f"  --index={index}, {cause}: {run.command()}")
        say("")
    say(FORMATS["markdown"](tabulate(gather([], runs))))
    if failed:
        raise UserError("\n".join([f"{len(failed)} of {len(runs)} runs failed:", *failed]))


class _Child(HeldSignals):
    """A run in a process of its own, so that a crash ends only that run. It gets our signals."""

    _process: subprocess.Popen[bytes] | None = None

    def train(self, run: Run) -> int:
        """The run's exit status."""
        self.hold()
        # -P keeps the current folder, which may be the original's checkout, off the import path.
        script = [sys.executable, "-P", "-m", f"algorithms.{run.method}"]
        self._process = subprocess.Popen([*script, *as_flags(run.settings)])
        if self.number:
            self._process.send_signal(self.number)
        return self._process.wait()

    def receive(self, number: int, _frame: object = None) -> None:
        if self._process:
            self._process.send_signal(number)
        super().receive(number)
