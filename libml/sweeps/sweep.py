"""`fewlabels sweep`: trains the runs of a sweep file one after another."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from libml.config.settings import Settings
from libml.data.loading import dataset_name, load_data
from libml.networks.siglip import fetch_siglip
from libml.networks.weights import read_weights
from libml.sweeps.attempts import Attempt, forget_attempt
from libml.sweeps.costs import show_costs
from libml.sweeps.submitting import show_states, submit
from libml.sweeps.sweep_file import PlannedRun, read_sweep
from libml.sweeps.table import TableOptions, show_table
from libml.training.method import load_method
from libml.training.signals import HeldSignals
from libml.utils.console import headed, say
from libml.utils.errors import CAUSE_FILE, UserError


class SweepOptions(Settings):
    """The command's own flags."""

    slurm: Annotated[bool, "Submit the unfinished runs as a job array."] = False
    sbatch: Annotated[str, "Options for sbatch, as in --sbatch='--gpus=1 --time=8:00:00'."] = ""
    status: Annotated[bool, "Only show how far each run is."] = False
    dry_run: Annotated[
        bool, "Only print each run's command, time and memory, or with --slurm the script."
    ] = False
    prefetch: Annotated[bool, "Only fetch the data and weights, for nodes with no internet."] = (
        False
    )
    index: Annotated[int | None, "Only this run, counting from 0."] = None


def sweep(path: Path, flags: Sequence[str], options: SweepOptions) -> None:
    """Train, submit, print or prefetch for all runs, or for the one at `index`."""
    if options.sbatch and not options.slurm:
        raise UserError("--sbatch goes with --slurm.")
    if options.prefetch + options.status + options.slurm > 1:
        raise UserError("Give only one of --prefetch, --status and --slurm.")
    runs, index = read_sweep(path, flags), options.index
    if index is not None:
        if not 0 <= index < len(runs):
            raise UserError(f"--index must be from 0 to {len(runs) - 1} for {path}, not {index}.")
        runs = [runs[index]]
    if options.slurm:
        submit(runs, path.stem, options.sbatch, options.dry_run)
    elif options.status:
        show_states(runs, index or 0)
    elif options.dry_run:
        say("\n".join(run.command() for run in runs))
        show_costs(runs, index or 0)
    elif options.prefetch:
        _prefetch(runs)
    elif index is not None:
        load_method(runs[0].method)(**runs[0].settings).train()
    else:
        _train_all(runs)


def _prefetch(runs: list[PlannedRun]) -> None:
    """Download and decode what the runs would, once each."""
    every = [run.trainer.settings for run in runs]
    sources = {
        (dataset_name(one).name, one.data_dir, one.cache_dir, one.sizing(sides)): (one, sides)
        for one, sides in ((settings.data, settings.sides) for settings in every)
    }
    for source, sides in sources.values():
        data = load_data(source, sides=sides)
        headed("Data", f"{data.name.name} at {data.shape[0]}x{data.shape[1]} is in the cache")
    networks = [settings.network for settings in every]
    for arch, weights in sorted({(one.arch, one.weights) for one in networks if one.pretrained()}):
        read_weights(arch, weights)
        headed("Weights", f"{weights or arch} can be read without the internet")
    for weights in sorted(
        {settings.data.names_weights for settings in every if settings.data.names}
    ):
        fetch_siglip(weights)
        headed("Weights", f"{weights or 'SigLIP'} can be read without the internet")


def _train_all(runs: list[PlannedRun]) -> None:
    failed = []
    for index, run in enumerate(runs):
        headed("Run", f"{index + 1} of {len(runs)} (--index={index})")
        forget_attempt(run)
        with _Child() as child:
            status, message = child.train(run)
        if status:
            cause = f"status {status}" if status > 0 else f"signal {-status}"
            with contextlib.suppress(UserError):  # It may have failed for want of that folder.
                Attempt(cause=message or f"It ended with {cause}").write(run)
            failed.append(f"  --index={index}, {cause}: {run.command()}")
        say("")
    show_table([], runs, TableOptions())
    if failed:
        raise UserError("\n".join([f"{len(failed)} of {len(runs)} runs failed:", *failed]))


class _Child(HeldSignals):
    """A run in a process of its own, so that a crash ends only that run. It gets our signals."""

    _process: subprocess.Popen[bytes] | None = None

    def train(self, run: PlannedRun) -> tuple[int, str]:
        """The run's exit status, and its error if it had one."""
        self.hold()
        with tempfile.NamedTemporaryFile("r", encoding="utf-8") as cause:
            self._process = subprocess.Popen(
                run.process(), env=os.environ | {CAUSE_FILE: cause.name}
            )
            if self.number:
                self._process.send_signal(self.number)
            return self._process.wait(), cause.read()

    def receive(self, number: int, _frame: object = None) -> None:
        if self._process:
            self._process.send_signal(number)
        super().receive(number)
