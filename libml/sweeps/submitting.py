"""`fewlabels sweep --slurm` and `--status`."""

import collections
import contextlib
import os
import shlex
from collections.abc import Sequence

from libml.config.fields import as_flags
from libml.sweeps import slurm
from libml.sweeps.attempts import FOLDER
from libml.sweeps.status import STATES, RunStatus, states
from libml.sweeps.sweep_file import PlannedRun
from libml.utils.console import headed, note, printable, say, tell
from libml.utils.errors import explained
from libml.utils.locks import locked


def submit(runs: Sequence[PlannedRun], name: str, sbatch: str, dry_run: bool) -> None:
    """Those that are neither finished nor under way. A `dry_run` prints their scripts."""
    options, home = slurm.sbatch_options(sbatch), runs[0].train_dir() / FOLDER
    with contextlib.ExitStack() as held:
        if not dry_run:
            with explained(f"Cannot create {home}"):
                home.mkdir(parents=True, exist_ok=True)
            held.enter_context(locked(home / ".lock", "this sweep", wait=True))
        found = states(runs)
        to_do = [run for run, state in zip(runs, found, strict=True) if state.to_do]
        if len(to_do) < len(runs):
            tell(f"Left out: {_counted([state for state in found if not state.to_do])}.")
        for some in slurm.arrays(to_do):
            text = slurm.script(some, options, name)
            if dry_run:
                say(text)
            else:
                job = slurm.submit(some, text)
                headed("Submitted", f"job {job}, with {len(some):,} of the {len(runs):,} runs")
    asked = " ".join([*options, *(key for key in os.environ if key.startswith("SBATCH_"))])
    if to_do and not dry_run and not any(word in asked.lower() for word in ("gpu", "gres", "-g")):
        note("No GPU was asked for. For one, cancel the job and add --sbatch='--gpus=1'.")


def show_states(runs: Sequence[PlannedRun], first: int) -> None:
    """A line for each run, with the flags that tell it from others. They count from `first`."""
    found, common = states(runs), dict(runs[0].settings)
    for run in runs:
        common = {name: value for name, value in common.items() if run.settings.get(name) == value}
    for index, (run, state) in enumerate(zip(runs, found, strict=True), first):
        own = as_flags({name: value for name, value in run.settings.items() if name not in common})
        parts = shlex.join([run.method, *own]), " ".join(state.detail.split())
        say(f"{index:>4}  {state.kind:<8}  {printable(': '.join(filter(None, parts)))}")
    say(f"\n{_counted(found)}.")


def _counted(found: list[RunStatus]) -> str:
    counts = collections.Counter(state.kind for state in found)
    return ", ".join(f"{counts[kind]:,} {kind}" for kind in STATES if counts[kind])
