"""Finds the other workers, in TF_CONFIG or in the variables that `srun` sets."""

import json
import os
import re
from pathlib import Path

from libml.backend.tensorflow import tf
from libml.utils.console import note
from libml.utils.errors import UserError, explained

# Under Linux's range for outgoing connections. A job's id picks its ports, to keep jobs apart.
_FIRST_PORT, _PORT_GROUPS, _PORTS_PER_GROUP = 20_000, 750, 16
_MALFORMED = LookupError, TypeError, ValueError, AttributeError
_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


def find_cluster() -> tuple[list[str], int]:
    """Every worker's address, the chief's first, and this one's place. Empty for a lone process."""
    if text := os.environ.get("TF_CONFIG", "").strip():
        return _from_tf_config(text)
    if (tasks := int(os.environ.get("SLURM_STEP_NUM_TASKS", "1"))) == 1:
        return [], 0
    if _under_a_lone_shell():
        note(f"Training alone: the {tasks} tasks of srun --pty do not all run this command.")
        return [], 0
    return _from_srun()


def _under_a_lone_shell() -> bool:
    """Under `srun --pty bash` only the task with the terminal lives, whatever their number.

    What that shell starts inherits its variables. A batch script is alone too, but an srun is not.
    """
    task = Path("/proc", os.environ.get("SLURM_TASK_PID", "none"))
    if "SLURM_PTY_PORT" not in os.environ or task.name == str(os.getpid()):
        return False
    try:
        has_terminal = (task / "fd/0").readlink().is_relative_to("/dev/pts")
        return has_terminal or b"/slurm_script" in (task / "cmdline").read_bytes()
    except OSError:
        return True


def _from_tf_config(text: str) -> tuple[list[str], int]:
    with explained(f"TF_CONFIG must be JSON like {_EXAMPLE}, and is wrong at", *_MALFORMED):
        config = json.loads(text)
        if config == {}:  # The way to keep the tasks of an `srun` apart.
            return [], 0
        cluster, task = config["cluster"], config["task"]
        if cluster.keys() - {"chief", "worker"}:
            raise UserError("TF_CONFIG's cluster may have the jobs chief and worker, and no other.")
        addresses = [*cluster.get("chief", []), *cluster.get("worker", [])]
        well_formed = all(re.fullmatch(r"\S+:[0-9]+", address) for address in addresses)
        if not well_formed or len(set(addresses)) < len(addresses):
            raise UserError("TF_CONFIG must list each worker once, as HOST:PORT.")
        return addresses, addresses.index(cluster[task["type"]][int(task["index"])])


def _from_srun() -> tuple[list[str], int]:
    first_port = _FIRST_PORT + int(os.environ["SLURM_JOB_ID"]) % _PORT_GROUPS * _PORTS_PER_GROUP
    # It only lists the addresses, for which it wants a GPU per task, whatever the nodes have.
    resolver = tf.distribute.cluster_resolver.SlurmClusterResolver(
        port_base=first_port, gpus_per_node=1024, gpus_per_task=1, auto_set_gpu=False
    )
    addresses = resolver.cluster_spec().job_tasks("worker")
    own = f"{os.environ['SLURMD_NODENAME']}:{first_port + int(os.environ['SLURM_LOCALID'])}"
    return addresses, addresses.index(own)
