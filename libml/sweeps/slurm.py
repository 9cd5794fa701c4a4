"""Slurm's commands, and the script of a job array."""

import getpass
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from libml.sweeps.attempts import Attempt
from libml.sweeps.sweep_file import PlannedRun
from libml.utils.errors import UserError, explained

_SCRIPT = Path(__file__).with_name("sweep.sbatch")
_USUAL_ARRAY, _MOST_BYTES = 1001, 3_000_000  # Slurm's default limits are 1001 tasks and 4 MB.
_LOGS = "logs"


def sbatch_options(text: str) -> list[str]:
    """Those that the user has typed, as a shell would part them."""
    with explained(f"Cannot read --sbatch={text}", ValueError):
        options = shlex.split(text)
    for option in options:
        if re.match(r"--(array|output|error|chdir|wrap)\b|-[aoeD]", option):
            raise UserError(f"--sbatch cannot have {option}, which the sweep sets itself.")
        if not option.isprintable():
            raise UserError(f"--sbatch has a line break or another control character: {option!r}")
    return options


def arrays(runs: Sequence[PlannedRun]) -> list[Sequence[PlannedRun]]:
    """In as few as the site allows. On a machine with no Slurm, as its defaults do."""
    most = _USUAL_ARRAY
    if shutil.which("scontrol"):
        limits = r"(?:MaxArraySize\s*=\s*|max_array_tasks=)([0-9]+)"
        most = min(map(int, re.findall(limits, _call("scontrol", "show", "config"))), default=most)
    if not most:
        raise UserError("This site's Slurm allows no job arrays. --dry_run alone lists the runs.")
    longest = max((len(os.fsencode(shlex.join(run.process()))) + 30 for run in runs), default=1)
    most = min(most, max(_MOST_BYTES // longest, 1))
    return [runs[first : first + most] for first in range(0, len(runs), most)]


def script(runs: Sequence[PlannedRun], options: Sequence[str], name: str) -> str:
    """It has each run's whole command, and Slurm keeps a copy. So no edit changes a task."""
    if "\\" in (logs := str(_logs(runs).absolute())):
        raise UserError(f"Slurm cannot write logs in {logs}, which has a backslash.")
    own = f"--job-name={name}", f"--array=0-{len(runs) - 1}"
    lines = [*own, f"--output={logs.replace('%', '%%')}/%A_%a.out"]
    directives = [*map(shlex.quote, lines), *[shlex.join(options)] * bool(options)]
    cases = (f"    {n}) srun {shlex.join(run.process())} ;;\n" for n, run in enumerate(runs))
    train = f"train() {{\n  case $SLURM_ARRAY_TASK_ID in\n{''.join(cases)}  esac\n}}\n"
    head, body = _SCRIPT.read_text("utf-8").split("set -u\n")
    head = head.replace("#SBATCH --job-name=fewlabels\n", "")
    head += "".join(f"#SBATCH {line}\n" for line in directives)
    return head + "set -u\n" + re.sub(r"(?s)train\(\) \{.*?\n\}\n", lambda _: train, body, count=1)


def submit(runs: Sequence[PlannedRun], text: str) -> str:
    """Hand the script to Slurm, and note each run's task. Returns the job's id."""
    with explained(f"Cannot create {_logs(runs)}"):
        _logs(runs).mkdir(parents=True, exist_ok=True)
    job = _call("sbatch", "--parsable", given=text).split()[-1].partition(";")[0]
    for number, run in enumerate(runs):
        log = os.path.relpath(_logs(runs) / f"{job}_{number}.out", run.train_dir())
        Attempt(f"{job}_{number}", getpass.getuser(), log).write(run)
    return job


def queue(users: Iterable[str]) -> dict[str, tuple[str, str]]:
    """For each of their tasks that has not ended, its state, and its node or why it waits."""
    options = "--array", "--all", "--noheader", "--format=%i %T %R", f"--user={','.join(users)}"
    lines = (f"{line} ".split(" ", 2) for line in _call("squeue", *options).splitlines())
    return {task: (state, place.strip(" ()")) for task, state, place in lines}


def _logs(runs: Sequence[PlannedRun]) -> Path:
    return runs[0].train_dir() / _LOGS


def _call(*command: str, given: str = "") -> str:
    # The user's own defaults for squeue could hide tasks, which would then be submitted twice.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    with explained(f"Cannot run Slurm's {command[0]}"):
        done = subprocess.run(
            command, input=os.fsencode(given), capture_output=True, env=environment, check=False
        )
    if done.returncode:
        raise UserError(f"{command[0]} failed: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)
