"""`sweep --dry_run`: the time and memory of a sweep's runs on this machine."""

import collections
import json
import subprocess
import sys
from collections.abc import Sequence

from libml.config.settings import base_values
from libml.sweeps.sweep_file import PlannedRun
from libml.training.dry_run import Cost, dry_run
from libml.training.method import load_method
from libml.utils.console import duration, in_bytes, muted, tell, warn
from libml.utils.errors import as_command
from libml.utils.files import digest


def show_costs(runs: Sequence[PlannedRun], first: int) -> None:
    """On standard error, so that standard output has only commands. Indices count from `first`."""
    alike = collections.defaultdict(list)
    for index, run in enumerate(runs, first):
        alike[_kind(run)].append((index, run))
    tell(f"Measuring {len(alike):,} of the runs, one of each size. Ctrl-C skips that.")
    costs = []
    for (index, run), *others in alike.values():
        name = f"--index={index} ({run.method})" + f" and {len(others):,} like it" * bool(others)
        # A process of its own has a peak of memory of its own, and may run out of it.
        command = sys.executable, "-P", "-m", __name__, run.method, json.dumps(run.settings)
        done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        if done.returncode:
            warn(f"{name} could not be measured.")
        else:
            costs += [cost := Cost(*json.loads(done.stdout.splitlines()[-1]))] * (1 + len(others))
            tell(f"{name}: {cost}.")
    if costs:
        seconds, disk = sum(one.seconds for one in costs), sum(one.disk for one in costs)
        tell(
            f"In turn and from their start, {len(costs):,} of the {len(runs):,} runs take about "
            f"{duration(seconds)} here, with up to {in_bytes(max(one.memory for one in costs))} "
            f"of memory and {in_bytes(disk)} of checkpoints."
        )


def _kind(run: PlannedRun) -> str:
    """Splits, seeds and the values of weights and rates leave a run's cost as it is."""
    values = base_values(run.settings) | {"dataset": run.planned().dataset, "seed": 0}
    rates = {name for name, value in values.items() if isinstance(value, float)} - {"epochs"}
    return digest([run.method, values | {name: bool(values[name]) for name in rates}])


if __name__ == "__main__":
    with as_command(), muted():
        print("\n" + json.dumps(dry_run(load_method(sys.argv[1])(**json.loads(sys.argv[2])))))
