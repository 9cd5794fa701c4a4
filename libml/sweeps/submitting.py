"""`fewlabels sweep --slurm` and `--status`."""

import collections
import contextlib
import os
import shlex
from collections.abc import Sequence

from libml.config.fields import as_flags
from libml.sweeps import slurm
from libml.sweeps.attempts import FOLDER
from libml.sweeps.sbatch_options import SbatchOptions
from libml.sweeps.status import STATES, RunStatus, states
from libml.sweeps.sweep_file import PlannedRun
from libml.utils.console import headed, note, printable, say, tell
from libml.utils.errors import UserError, explained
from libml.utils.locks import locked


def submit(runs: Sequence[PlannedRun], name: str, sbatch: str, dry_run: bool) -> None:
    """Those that are neither finished nor under way. A `dry_run` prints their scripts."""
    options, home = SbatchOptions.parse(sbatch), runs[0].train_dir() / FOLDER
    with contextlib.ExitStack() as held:
        if not dry_run:
            with explained(f"Cannot create {home}"):
                home.mkdir(parents=True, exist_ok=True)
            held.enter_context(locked(home / ".lock", "this sweep", wait=True))
        found = states(runs)
        to_do = [run for run, state in zip(runs, found, strict=True) if state.to_do]
        if len(to_do) < len(runs):
            tell(f"Left out: {_counted([state for state in found if not state.to_do])}.")
        arrays = slurm.arrays(to_do, options.clusters)
        if dry_run or options.test_only:
            for text in (slurm.script(some, options, name) for some in arrays):
                say(text if dry_run else slurm.rehearse(text))
            return
        left = len(to_do) - _submitted(arrays, options, name, len(runs))
    asked = " ".join([*options.others, *(key for key in os.environ if key.startswith("SBATCH_"))])
    if left < len(to_do) and not any(word in asked.lower() for word in ("gpu", "gres", "-g")):
        note("No GPU was asked for. For one, cancel the job and add --sbatch='--gpus=1'.")
    if left:
        raise UserError(
            f"Your site's limit on submitted jobs leaves no room for {left:,} of the runs. Give "
            "the same command again when some tasks have ended."
        )


def _submitted(
    arrays: list[Sequence[PlannedRun]], options: SbatchOptions, name: str, total: int
) -> int:
    """Submit as many runs as fit, and count them. A limit on running tasks spans all the arrays."""
    count, job = 0, ""
    for some in arrays:
        if room := slurm.room_for(some, options, name):
            text = slurm.script(some[:room], options, name)
            job = slurm.submit(some[:room], text, after=job if options.at_once else "")
            headed("Submitted", f"job {job}, with {room:,} of the {total:,} runs")
            count += room
        if room < len(some):
            break
    return count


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
