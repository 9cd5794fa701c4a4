"""Slurm's commands, and the script of a job array."""

import bisect
import getpass
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from libml.sweeps.attempts import Attempt
from libml.sweeps.sbatch_options import SbatchOptions
from libml.sweeps.sweep_file import PlannedRun
from libml.utils.errors import UserError, explained

_SCRIPT = Path(__file__).with_name("sweep.sbatch")
_USUAL_ARRAY, _MOST_BYTES = 1001, 3_000_000  # Slurm's default limits are 1001 tasks and 4 MB.
_LOGS = "logs"
_SUBMIT_LIMIT = re.compile("(Max|Grp)Submit")  # As in QOSMaxSubmitJobPerUserLimit.
_OVERRULING = re.compile("SQUEUE_|SBATCH_(ARRAY_INX|OUTPUT|ERROR|WAIT)$")
_OF_A_JOB = re.compile("SRUN_CPUS_PER_TASK|SLURM_(?!(CONF|CONF_SERVER|CLUSTERS|JWT)$)")
Tasks = dict[tuple[str, str], tuple[str, str]]  # By cluster and task.


class _Refused(UserError):
    """One of Slurm's commands has failed."""


def arrays(runs: Sequence[PlannedRun], clusters: str) -> list[Sequence[PlannedRun]]:
    """In as few as the site allows. On a machine with no Slurm, as its defaults do."""
    most = _USUAL_ARRAY
    if shutil.which("scontrol"):
        limits = r"(?:MaxArraySize\s*=\s*|max_array_tasks=)([0-9]+)"
        named = clusters.split(",") if clusters != "all" else [""]
        config = "".join(_call("scontrol", *_on(one), "show", "config") for one in named)
        most = min(map(int, re.findall(limits, config)), default=most)
    if not most:
        raise UserError("This site's Slurm allows no job arrays. --dry_run alone lists the runs.")
    longest = max((len(os.fsencode(shlex.join(run.process()))) + 30 for run in runs), default=1)
    most = min(most, max(_MOST_BYTES // longest, 1))
    return [runs[first : first + most] for first in range(0, len(runs), most)]


def script(runs: Sequence[PlannedRun], options: SbatchOptions, name: str) -> str:
    """It has each run's whole command, and Slurm keeps a copy. So no edit changes a task."""
    if "\\" in (logs := str(_logs(runs).absolute())):
        raise UserError(f"Slurm cannot write logs in {logs}, which has a backslash.")
    tasks = f"0-{len(runs) - 1}" + f"%{options.at_once}" * bool(options.at_once)
    own = f"--job-name={name}", f"--array={tasks}"
    lines = [*own, f"--output={logs.replace('%', '%%')}/%A_%a.out"]
    directives = [*map(shlex.quote, lines), *[shlex.join(options.others)] * bool(options.others)]
    cases = (f"    {n}) srun {shlex.join(run.process())} ;;\n" for n, run in enumerate(runs))
    train = f"train() {{\n  case $SLURM_ARRAY_TASK_ID in\n{''.join(cases)}  esac\n}}\n"
    head, body = _SCRIPT.read_text("utf-8").split("set -u\n")
    head = head.replace("#SBATCH --job-name=fewlabels\n", "")
    head += "".join(f"#SBATCH {line}\n" for line in directives)
    return head + "set -u\n" + re.sub(r"(?s)train\(\) \{.*?\n\}\n", lambda _: train, body, count=1)


def room_for(runs: Sequence[PlannedRun], options: SbatchOptions, name: str) -> int:
    """How many of the runs Slurm would take now. Each task counts toward MaxSubmitJobs."""

    def is_too_many(count: int) -> bool:
        try:
            rehearse(script(runs[:count], options, name))
        except _Refused as error:  # Any other cause is for the submission itself to report.
            return bool(_SUBMIT_LIMIT.search(str(error)))
        return False

    if not is_too_many(len(runs)):
        return len(runs)
    return bisect.bisect_left(range(1, len(runs)), True, key=is_too_many)


def rehearse(text: str) -> str:
    """What Slurm says of the script, which it does not submit."""
    return os.fsdecode(_run("sbatch", "--test-only", given=text).stderr).strip()


def submit(runs: Sequence[PlannedRun], text: str, after: str = "") -> str:
    """Hand the script to Slurm, and note each run's task. Returns the job's id."""
    with explained(f"Cannot create {_logs(runs)}"):
        _logs(runs).mkdir(parents=True, exist_ok=True)
    said = _call(
        "sbatch", "--parsable", *[f"--dependency=afterany:{after}"] * bool(after), given=text
    )
    if not (found := re.findall(r"(?m)^([0-9]+)(?:;(\S+))?$", said)):
        raise UserError(
            "sbatch gave no job id. If squeue shows the job, cancel it, and change --sbatch."
        )
    job, cluster = found[-1]
    for number, run in enumerate(runs):
        log = os.path.relpath(_logs(runs) / f"{job}_{number}.out", run.train_dir())
        Attempt(f"{job}_{number}", getpass.getuser(), log, cluster=cluster).write(run)
    return job


def queue(attempts: Sequence[Attempt]) -> Tasks:
    """For each of their users' unended tasks, its state, and its node or why it waits."""
    users, tasks = ",".join(sorted({one.user for one in attempts})), Tasks()
    options = "--array", "--all", "--noheader", "--format=%i %T %R", f"--user={users}"
    for cluster in sorted({one.cluster for one in attempts}):
        said = _call("squeue", *options, *_on(cluster))
        for task, state, place in re.findall(r"(?m)^([0-9_]+) (\S+) ?(.*)", said):
            tasks[cluster, task] = state, place.strip(" ()")
    return tasks


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _logs(runs: Sequence[PlannedRun]) -> Path:
    return runs[0].train_dir() / _LOGS


def _call(*command: str, given: str = "") -> str:
    return os.fsdecode(_run(*command, given=given).stdout)


def _run(*command: str, given: str = "") -> subprocess.CompletedProcess[bytes]:
    with explained(f"Cannot run Slurm's {command[0]}"):
        done = subprocess.run(
            command, input=os.fsencode(given), capture_output=True, env=_environment(), check=False
        )
    if done.returncode:
        raise _Refused(f"{command[0]} failed: {os.fsdecode(done.stderr).strip()}")
    return done


def _environment() -> dict[str, str]:
    """Without what would hide tasks or overrule the script, and without the job that we are in."""
    in_a_job = "SLURM_JOB_ID" in os.environ
    return {
        name: value
        for name, value in os.environ.items()
        if not (_OVERRULING.match(name) or (in_a_job and _OF_A_JOB.match(name)))
    }
