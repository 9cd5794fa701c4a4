"""`fewlabels doctor`: what this machine has, whether it trains correctly, and how fast.

This process never loads TensorFlow, so it can report whatever happens to those that do.
"""

import json
import os
import platform
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from libml.backend import nvidia
from libml.backend.hardware import cores, cpu_has_bfloat16
from libml.store.provenance import installed_version
from libml.utils.console import duration, headed, say
from libml.utils.errors import UserError
from libml.utils.files import read_json

_TRIAL = [sys.executable, "-P", "-m", "libml.diagnostics.trial"]
_PATIENCE = 600  # Seconds for one process.
_SETTINGS = "CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH", "XLA_FLAGS", "TF_XLA_FLAGS", "SLURM_JOB_ID"
# The reference has no GPU, XLA or oneDNN, and so shares few kernels with what it judges.
_PLAIN_CPU = {"CUDA_VISIBLE_DEVICES": "-1", "TF_ENABLE_ONEDNN_OPTS": "0"}
# How far a change may be from the reference's, as a share of the size of the reference's.
_TOLERANCES = {"float32": 0.05, "float16": 0.3, "bfloat16": 0.3}

Environment = dict[str, str]
Outcome = dict[str, Any]  # A trial's result, or its "failure".


def doctor(xla: bool | None, precision: str) -> None:
    """Print the findings. Raises UserError, with a remedy, if training would fail or be wrong."""
    _describe_software()
    cards = _describe_devices()
    settings = {"xla": xla, "precision": precision}
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(cards)))).split(",")
    alone = {f"GPU {n}": {"CUDA_VISIBLE_DEVICES": visible[n]} for n in range(cards)} or {"CPU": {}}
    _check(alone, settings, devices=1)
    timed = [(next(iter(alone.values())), settings)]
    if cards > 1:
        _check({"All GPUs": {}}, settings | {"sync_bn": False}, devices=cards)
        timed.append(({}, settings))
    elif not cards and precision == "auto" and cpu_has_bfloat16():
        timed.append(({}, settings | {"precision": "bfloat16"}))
    for environment, given in timed:
        _time(environment, given)
    if not cards and nvidia.card_expected():
        raise UserError(f"Training would work, but on the CPU. {nvidia.why_unseen()}")
    headed("Result", "This machine is ready to train.")


def _describe_software() -> None:
    system = platform.platform(), f"Python {platform.python_version()}"
    headed("System", ", ".join(system))
    names = "fewlabels", "tensorflow", "keras", "numpy"
    headed("Packages", ", ".join(f"{name} {installed_version(name)}" for name in names))
    cuda = [f"{name} {version}" for name, version in sorted(nvidia.packages().items())]
    driver = f"driver {nvidia.driver_version() or 'not found'}"
    headed("CUDA", f"{driver}; from pip: {', '.join(cuda) or 'nothing'}")
    if given := [f"{name}={os.environ[name]}" for name in _SETTINGS if name in os.environ]:
        headed("Set", " ".join(given))


def _describe_devices() -> int:
    """Returns the number of GPUs that TensorFlow sees."""
    headed(
        "CPU", f"{cores()} usable, {'with' if cpu_has_bfloat16() else 'no'} bfloat16 instructions"
    )
    found = _trial("describe", {}, {})
    if "failure" in found:
        say(found["failure"])
        raise UserError(
            "TensorFlow does not start. Install fewlabels again in a new virtual environment. "
            "On x86-64 the processor must have AVX."
        )
    for number, card in enumerate(found["cards"]):
        headed(f"GPU {number}", card)
    if not found["cards"]:
        headed("GPU", f"None. {nvidia.why_unseen()}")
    else:
        for concern in found["concerns"]:
            headed("Warning", concern)
    for library in found["libraries"]:
        headed("Loaded", library)
    return len(found["cards"])


def _check(subjects: dict[str, Environment], settings: dict[str, Any], devices: int) -> None:
    """Train on each subject, and on a CPU that is split into as many devices."""
    plain = settings | {"xla": False, "precision": "float32", "cpus": devices}
    trials = [(_PLAIN_CPU, plain), *((environment, settings) for environment in subjects.values())]
    with ThreadPoolExecutor(len(trials)) as pool:
        reference, *outcomes = pool.map(lambda trial: _trial("steps", *trial), trials)
    if "failure" in reference:
        say(reference["failure"])
        raise UserError("Training fails even on the CPU. Please report this with the text above.")
    failed = [
        name
        for name, outcome in zip(subjects, outcomes, strict=True)
        if not _agrees(name, outcome, reference)
    ]
    if failed:
        raise UserError(f"{' and '.join(failed)} failed. {_remedy(failed, subjects, settings)}")


def _agrees(name: str, outcome: Outcome, reference: Outcome) -> bool:
    if "failure" in outcome:
        headed(name, "FAILED. The steps did not run:")
        say(outcome["failure"])
        return False
    errors = {
        kind: _distance(outcome["changes"][kind], wanted)
        for kind, wanted in reference["changes"].items()
    }
    worst, limit = max(errors, key=errors.__getitem__), _TOLERANCES[outcome["precision"]]
    verdict = "Agrees with" if errors[worst] <= limit else "FAILED. Differs from"
    headed(
        name,
        f"{verdict} plain float32 on the CPU ({outcome['devices']}). The largest difference is "
        f"{errors[worst]:.2%}, in {worst}; the limit is {limit:.0%}.",
    )
    return errors[worst] <= limit


def _distance(found: list[float], wanted: list[float]) -> float:
    error = np.linalg.norm(np.subtract(found, wanted)) / max(float(np.linalg.norm(wanted)), 1e-9)
    return float(error) if np.isfinite(error) else np.inf


def _remedy(failed: list[str], subjects: dict[str, Environment], settings: dict[str, Any]) -> str:
    if failed == ["All GPUs"]:
        return (
            "Each works alone, so choose one with CUDA_VISIBLE_DEVICES. NCCL_DEBUG=INFO shows how "
            "they connect, and NCCL_P2P_DISABLE=1 avoids a faulty direct link."
        )
    if len(failed) < len(subjects):
        return "Leave out what failed with CUDA_VISIBLE_DEVICES, and tell the machine's owner."
    if settings == {"xla": False, "precision": "float32"} or failed == ["CPU"]:
        other = "TF_ENABLE_ONEDNN_OPTS=0" if failed == ["CPU"] else "LD_LIBRARY_PATH unset"
        return f"Try again with {other} and no flags, and please report it with the text above."
    return (
        "Mend any warning above. Then try `fewlabels doctor` with --precision=float32, with "
        "--noxla, and with both, and train with the flags that pass."
    )


def _time(environment: Environment, settings: dict[str, Any]) -> None:
    found = _trial("speed", environment, settings)
    if "failure" in found:
        say(found["failure"])
        raise UserError("The default network does not run. See what else is using the memory.")
    headed(
        "Speed",
        f"{1000 * found['step']:,.1f} ms a step of pseudo_label ({found['devices']}), so "
        f"{duration(found['step'] * found['steps'])} for the papers' {found['steps']:,} steps. "
        "FixMatch has 7.5 times the arithmetic.",
    )


def _trial(task: str, environment: Environment, settings: dict[str, Any]) -> Outcome:
    environment = os.environ | environment | {"TF_CPP_MIN_LOG_LEVEL": "1"}  # Warnings and errors.
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "outcome.json")
        command = [*_TRIAL, task, str(output), json.dumps(settings)]
        try:
            done = subprocess.run(command, env=environment, capture_output=True, timeout=_PATIENCE)
        except subprocess.TimeoutExpired as error:
            return _failure(error.stderr or b"", f"It was stopped after {_PATIENCE} seconds.")
        if done.returncode:
            return _failure(done.stderr, f"It ended with status {done.returncode}.")
        return read_json(output)


def _failure(log: bytes, end: str) -> Outcome:
    lines = [*log.decode(errors="replace").splitlines()[-15:], end]
    return {"failure": "\n".join(f"    {line[:300]}" for line in lines)}
