"""`sweep --slurm` and the sbatch scripts, under a real Slurm on loopback only. Needs root."""

import contextlib
import json
import os
import pty
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import only_run
from processes import (
    FEWLABELS,
    PATIENCE,
    assert_close_runs,
    free_ports,
    installed,
    newest,
    outcome,
    run,
    wait_until,
)

from libml.cli import main
from libml.config.fields import as_flags
from libml.training.method import load_method

pytestmark = pytest.mark.slurm

RUNS = Path(__file__).parents[3] / "runs"
CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort={ports[2]}
AccountingStoragePass={home}/munge.socket
AccountingStorageEnforce=limits
MaxArraySize=2
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=all Nodes=ALL Default=YES
"""
# --clusters and the limit on submitted jobs need the accounting database.
ACCOUNTING = """
AuthInfo=socket={home}/munge.socket
CommunicationParameters=NoInAddrAny
DbdHost=localhost
DbdAddr=127.0.0.1
DbdPort={ports[2]}
PidFile={home}/slurmdbd.pid
SlurmUser=root
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser=root
"""


def call(*command):
    return subprocess.check_output(list(map(str, command)), text=True).strip()


@contextlib.contextmanager
def daemon(home, *command):
    with (
        (home / f"{command[0]}.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="module", autouse=True)
def _slurm(tmp_path_factory):
    home = tmp_path_factory.mktemp("slurm")
    ports = free_ports(3)
    (home / "slurm.conf").write_text(CONFIGURATION.format(home=home, ports=ports))
    (home / "slurmdbd.conf").write_text(ACCOUNTING.format(home=home, ports=ports))
    (home / "slurmdbd.conf").chmod(0o600)
    (home / "munge.key").write_bytes(os.urandom(128))
    (home / "munge.key").chmod(0o600)
    with contextlib.ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        patch.setenv("PATH", f"{Path(FEWLABELS).parent}:{os.environ['PATH']}:/usr/sbin")
        files = [f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed")]
        socket = home / "munge.socket"
        munge = stack.enter_context(daemon(home, "munged", "-Ff", f"--socket={socket}", *files))
        wait_until(socket.exists, munge)
        patch.setenv("MYSQL_UNIX_PORT", str(home / "database.socket"))
        options = "--no-defaults", "--user=root", "--skip-networking", f"--datadir={home}/data"
        call("mariadb-install-db", *options, "--force", "--skip-test-db")
        database = stack.enter_context(daemon(home, "mariadbd", *options))
        wait_until((home / "database.socket").exists, database)
        accounting = stack.enter_context(daemon(home, "slurmdbd", "-D"))
        adding = "sacctmgr", "--immediate", "add", "cluster", "test"
        wait_until(lambda: not subprocess.run(adding, capture_output=True).returncode, accounting)
        controller = stack.enter_context(daemon(home, "slurmctld", "-D"))
        node = stack.enter_context(daemon(home, "slurmd", "-D", "-N", "localhost"))
        wait_until(lambda: call("sinfo", "--noheader", "--format=%T") == "idle", controller, node)
        yield
        call("scancel", "--partition=all")
        wait_until(lambda: not call("squeue", "--noheader"))


def field(job, name):
    return re.search(rf"\b{name}=(\S+)", call("scontrol", "show", "job", job))[1]


def submit(tmp_path, *arguments):
    return call("sbatch", "--parsable", f"--chdir={tmp_path}", *arguments)


def finish(job):
    wait_until(lambda: field(job, "JobState") in ("COMPLETED", "FAILED", "TIMEOUT", "CANCELLED"))
    log = Path(field(job, "StdOut")).read_text()
    assert field(job, "ExitCode") == "0:0", log
    return log


def restart_now(job):
    """Slurm holds a requeued job back for two minutes."""
    wait_until(lambda: field(job, "JobState") == "PENDING")
    time.sleep(3)  # A node refuses a start in the second in which it revoked the job's credential.
    call("scontrol", "update", f"JobId={job}", "TimeLimit=60", "StartTime=now")


def stand_in(script, folder, monkeypatch):
    """A shell script in place of `fewlabels`."""
    (folder / "fewlabels").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "fewlabels").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=":")


def usr1_is_pending(pid):
    mask = re.search(r"ShdPnd:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[1]
    return int(mask, 16) >> (signal.SIGUSR1 - 1) & 1


def test_an_array_task_is_signalled_before_its_time_limit_requeued_and_finished(
    tiny, tmp_path, capsys
):
    runs, sweep = tmp_path / "my $(runs); 'here'", tmp_path / "a sweep.toml"
    tiny |= {"train_dir": str(runs), "dataset": tiny["dataset"].replace(".1@", ".{split}@")}
    flags = "\n".join(f"{name} = {json.dumps(value)}" for name, value in tiny.items())
    sweep.write_text(f"[flags]\n{flags}\n[grid]\nmethod = 'temporal_ensembling'\nsplit = [1, 2]")
    array = submit(tmp_path, "--array=0-1%1", RUNS / "sweep.sbatch", sweep, "--train_kimg=20")
    first, last = f"{array}_0", f"{array}_1"  # The last task has the id of the whole array.

    assert "Stopped" not in finish(first)
    wait_until(lambda: len(list(runs.glob("*.2@*/tf/model.ckpt-*"))) > 1)
    # Slurm looks at time limits twice a minute, so the run is frozen until the signal has come.
    steps = [line.split() for line in call("scontrol", "listpids", array).splitlines()]
    (pid,) = [int(step[0]) for step in steps if step[2:4] == ["0", "0"]]
    os.kill(pid, signal.SIGSTOP)
    call("scontrol", "update", f"JobId={last}", "TimeLimit=2")
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # Slurm may wake it first.
        wait_until(lambda: usr1_is_pending(pid))
        os.kill(pid, signal.SIGCONT)
    restart_now(last)
    log = finish(last)
    assert "Stopped   by SIGUSR1" in log and "Resumed" in log
    assert (field(first, "Restarts"), field(last, "Restarts")) == ("0", "1")

    main(["table", str(runs)])
    assert "| 2    | 1 2    |" in capsys.readouterr().out
    main(["sweep", str(sweep), "--index=1", "--train_kimg=20", f"--train_dir={tmp_path}/whole"])
    (interrupted,) = runs.glob("*.2@*")
    assert outcome(interrupted) == outcome(only_run(tmp_path / "whole"))


def test_an_installed_sweep_is_submitted_shown_and_finished_after_a_kill(tiny, tmp_path):
    runs, sweep = tmp_path / "my $(runs); 'here' \"100%a\"", tmp_path / "a sweep.toml"
    tiny |= {"train_dir": str(runs), "train_kimg": 20}
    datasets = [tiny.pop("dataset"), "missing.npz", "digits.1@40-0"]
    flags = "\n".join(f"{name} = {json.dumps(value)}" for name, value in tiny.items())
    text = f"[flags]\n{flags}\n[grid]\nmethod = 'supervised'\ndataset = {json.dumps(datasets)}"
    sweep.write_text(text)
    fewlabels = installed(tmp_path) / "bin/fewlabels"

    def command(*options):
        return run(fewlabels, "sweep", sweep, *options, cwd=tmp_path)

    def states():
        return re.findall(r"(?m)^ +\d  (\w+) .*?: (.*)", command("--status"))

    first, second = re.findall(r"job (\d+)", command("--slurm", "--sbatch=--hold --time=30"))
    assert "job" not in command("--slurm") and field(second, "TimeLimit") == "00:30:00"
    assert [state for state, detail in states() if "JobHeld" in detail] == ["waiting"] * 3
    sweep.write_text("An edit changes no task.")
    call("scontrol", "release", first)
    wait_until(lambda: newest(runs) > 0)
    steps = [
        line.split()
        for line in call("scontrol", "listpids", field(f"{first}_0", "JobId")).splitlines()
    ]
    (pid,) = [int(step[0]) for step in steps if step[2:4] == ["0", "0"]]
    os.kill(pid, signal.SIGSTOP)
    sweep.write_text(text)
    assert re.fullmatch(r"running \d+% saved; task \d+_0 on localhost", " ".join(states()[0]))
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not call("squeue", "--noheader", f"--jobs={first}"))
    killed, missing, held = map(" ".join, states())
    assert re.match(r"failed .*Killed.*\d+% saved", killed) and held.startswith("waiting")
    assert re.match("failed .*missing.npz", missing)

    shutil.copy(datasets[0].partition(".1@")[0], tmp_path / "missing.npz")
    (again,) = re.findall(r"job (\d+), with 2 of", command("--slurm"))
    call("scontrol", "release", second)
    wait_until(lambda: not call("squeue", "--noheader"))
    assert "Resumed" in (runs / f"logs/{again}_0.out").read_text()
    assert [state for state, _ in states()] == ["finished"] * 3 and "job" not in command("--slurm")


@pytest.mark.parametrize("script", ["sweep.sbatch", "nodes.sbatch"])
@pytest.mark.parametrize("option", ["--cpus-per-task=2", "--exclusive"])
def test_a_script_gives_its_task_all_the_jobs_cpus(script, option, tmp_path, monkeypatch):
    stand_in("echo $SLURM_CPUS_ON_NODE", tmp_path, monkeypatch)  # The step's.
    job = submit(tmp_path, "--array=0", option, RUNS / script)
    assert finish(job) == "2\n"


@pytest.mark.parametrize("script", ["sweep.sbatch", "nodes.sbatch"])
def test_a_requeued_job_tries_xlas_cache_then_does_without_and_clears_it(
    script, tmp_path, monkeypatch
):
    starts = """
    echo "start [$TF_XLA_FLAGS]"
    [ "$SLURM_RESTART_COUNT" ] || exit 138
    [ -z "$TF_XLA_FLAGS" ] || { mkdir -p ${TF_XLA_FLAGS#*=}; exit 1; }
    """
    stand_in(starts, tmp_path, monkeypatch)
    job = submit(tmp_path, "--array=0", RUNS / script)
    wait_until(lambda: field(job, "Restarts") == "1")
    restart_now(job)
    first, cached, without = re.findall(r"start \[(.*)\]", finish(job))
    assert first == without == ""
    assert cached.startswith(f"--tf_xla_persistent_cache_directory=.xla-cache-{job}/")
    assert not list(tmp_path.glob(".xla-cache*"))


def test_a_command_typed_in_an_srun_pty_has_no_other_workers_but_an_srun_there_has(tmp_path):
    script = "from libml.backend.cluster import *; print('workers', len(find_cluster()[0]))"
    count = shlex.join([sys.executable, "-c", script])
    typed = (
        f"{count} >{tmp_path}/shell; sbatch -o {tmp_path}/batch --wrap {shlex.quote(count)};"
        f"srun --overlap -n2 {count} >{tmp_path}/nested </dev/null; true"
    )
    keyboard, terminal = pty.openpty()
    with open(keyboard), open(terminal):  # noqa: PTH123 (they are descriptors)
        srun = "srun", "-n2", "--pty", "bash", "-c", f"[ $SLURM_PROCID = 0 ] || exit 0; {typed}"
        subprocess.run(srun, stdin=terminal, stdout=terminal, check=True, timeout=PATIENCE)
    wait_until(lambda: not call("squeue", "--noheader"))
    counts = [
        re.findall(r"workers (\d)", (tmp_path / name).read_text())
        for name in ("shell", "batch", "nested")
    ]
    assert counts == [["0"], ["0"], ["2", "2"]]


def test_two_tasks_of_an_srun_train_one_run(tiny, tmp_path):
    settings = tiny | {"batch": 257, "train_kimg": 1, "warmup_pos": 0}
    script = "--ntasks-per-node=2", RUNS / "nodes.sbatch", "mean_teacher"
    job = submit(tmp_path, *script, *as_flags(settings))
    load_method("mean_teacher")(**settings | {"train_dir": tmp_path / "one"}).train()
    log = finish(job)
    assert ", 2 workers," in " ".join(log.split()) and log.count("Result") == 1
    assert_close_runs(only_run(tiny["train_dir"]), only_run(tmp_path / "one"))


def test_a_job_of_two_tasks_requeues_itself(tiny, tmp_path):
    script = "--ntasks-per-node=2", RUNS / "nodes.sbatch", "supervised"
    job = submit(tmp_path, *script, *as_flags(tiny | {"train_kimg": 20}))
    wait_until(lambda: newest(tiny["train_dir"]) > 0)
    call("scancel", "--signal=USR1", job)
    restart_now(job)
    log = finish(job)
    assert [log.count(word) for word in ("Stopped", "Resumed", "Result")] == [1, 1, 1]


@pytest.mark.parametrize("script", ["sweep.sbatch", "nodes.sbatch"])
def test_a_job_that_saves_nothing_three_times_in_a_row_fails(script, tmp_path, monkeypatch):
    stand_in(
        '[ -e saved ] || { touch saved; rm "$FEWLABELS_STALLS"; }; exit 138', tmp_path, monkeypatch
    )
    for name in "srun", "scontrol":  # Slurm would hold each start back.
        (tmp_path / name).write_text(
            '#!/bin/sh\nexec "$@"' if name == "srun" else "#!/bin/sh\necho $1"
        )
        (tmp_path / name).chmod(0o755)
    job = {f"SLURM_{name}_ID": "7" for name in ("JOB", "ARRAY_JOB", "ARRAY_TASK")}
    options = {"cwd": tmp_path, "env": os.environ | job, "capture_output": True, "text": True}
    starts = [subprocess.run(["bash", RUNS / script], **options) for _ in range(4)]
    assert [(one.returncode, one.stdout) for one in starts] == [(138, "requeue\n")] * 3 + [(1, "")]
    assert "saved nothing" in starts[-1].stderr and not list(tmp_path.glob(".stalls*"))


@pytest.fixture
def site(tmp_path, monkeypatch, capsys):
    """Gives `fewlabels sweep` of four runs, whose tasks only print their variables."""
    monkeypatch.chdir(tmp_path)
    Path("it.toml").write_text("[grid]\nmethod = 'supervised'\nseed = [1, 2, 3, 4]")
    monkeypatch.setattr("libml.sweeps.sweep_file.PlannedRun.process", lambda _: ["/usr/bin/env"])

    def sweep(*options):
        capsys.readouterr()
        main(["sweep", "it.toml", *options])
        return capsys.readouterr().out

    yield sweep
    call("scancel", "--partition=all")
    wait_until(lambda: not call("squeue", "--noheader"))


def waiting():
    return call("squeue", "--array", "--noheader", "--format=%i").split()


def test_tasks_on_a_named_cluster_are_found_there(site, tmp_path, monkeypatch):
    site("--slurm", "--sbatch=--hold --clusters=test")
    # One node has no second cluster, so the default one is made to look empty.
    script = f'#!/bin/sh\ncase "$*" in *--clusters=test*) exec {shutil.which("squeue")} "$@";; esac'
    (tmp_path / "squeue").write_text(script)
    (tmp_path / "squeue").chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path), prepend=":")
        assert site("--status").count("JobHeld") == 4 and "job" not in site("--slurm")


def test_a_sweep_is_submitted_as_far_as_the_sites_limit_allows(site, capsys):
    def limit(count):
        call("sacctmgr", "--immediate", "modify", "user", "root", "set", f"MaxSubmitJobs={count}")
        shown = "scontrol", "show", "assoc_mgr", "users=root", "flags=assoc"
        wait_until(lambda: (f"MaxSubmitJobs={count}(" in call(*shown)) or count < 0)

    limit(3)
    try:
        for _ in range(2):
            with pytest.raises(SystemExit, match=r"^1$"):
                site("--slurm", "--sbatch=--hold")
            assert "no room for 1 of the runs" in capsys.readouterr().err and len(waiting()) == 3
        limit(4)
        assert "with 1 of the 4 runs" in site("--slurm", "--sbatch=--hold")
    finally:
        limit(-1)


def test_a_limit_on_running_tasks_spans_the_arrays(site):
    first, second = re.findall(r"job (\d+)", site("--slurm", "--sbatch=--hold --array=%1"))
    assert field(first, "ArrayTaskThrottle") == "1"
    assert field(second, "Dependency").startswith(f"afterany:{first}")


def test_quiet_is_recorded_and_a_test_submits_nothing(site):
    assert "to start at" in site("--slurm", "--sbatch=--test-only") and not waiting()
    site("--slurm", "--sbatch=--quiet --hold")
    assert site("--status").count("JobHeld") == 4


def test_a_sweep_takes_nothing_from_the_job_that_submits_it(site, monkeypatch):
    outer = call("srun", "--mem-per-cpu=100", "--cpus-per-task=2", "--ntasks=1", "env", "-0")
    inherited = dict(pair.split("=", 1) for pair in outer.split("\0") if pair.startswith("SLURM"))
    with monkeypatch.context() as patch:
        for name, value in (inherited | {"SLURM_CPU_BIND": "mask_cpu:0xF00"}).items():
            patch.setenv(name, value)
        (job,) = re.findall(r"job (\d+)", site("--slurm", "--index=0", "--sbatch=--mem=500"))
    log = finish(f"{job}_0")
    assert "SLURM_CPUS_ON_NODE=1" in log and "0xF00" not in log


@pytest.mark.parametrize("script", ["sweep.sbatch", "nodes.sbatch"])
def test_a_script_drops_an_outer_jobs_memory_and_binding(script, tmp_path, monkeypatch):
    stand_in('echo "[$SLURM_CPU_BIND]"', tmp_path, monkeypatch)
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setenv("SLURM_CPU_BIND", "mask_cpu:0xF00")
    assert finish(submit(tmp_path, "--array=0", "--mem=500", RUNS / script)) == "[]\n"


def test_a_task_gets_its_variables_where_the_site_exports_none(site, monkeypatch):
    monkeypatch.setenv("SBATCH_EXPORT", "NONE")
    # Such a job would look for the configuration of the machine's own Slurm.
    text = Path(RUNS / "sweep.sbatch").read_text()
    own = f"set -u\nexport SLURM_CONF={os.environ['SLURM_CONF']}\n"
    Path("own.sbatch").write_text(text.replace("set -u\n", own))
    monkeypatch.setattr("libml.sweeps.slurm._SCRIPT", Path("own.sbatch"))
    (job,) = re.findall(r"job (\d+)", site("--slurm", "--index=0"))
    assert re.search(r"FEWLABELS_STALLS=.*\.stalls-\d+", finish(f"{job}_0"))
