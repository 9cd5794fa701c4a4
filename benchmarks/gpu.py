"""All that we want from a GPU machine that has JAX and PyTorch but no TensorFlow.

python -m benchmarks.gpu prepare FOLDER [FLAG...]   where TensorFlow is; flags go to every run
python -m benchmarks.gpu run FOLDER OUTPUT          on the GPU machine, until all is done
python -m benchmarks.gpu record OUTPUT              puts the GPU's results in results/

benchmarks/README.md has the steps.
"""

import argparse
import importlib.util
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks import parts
from benchmarks.replay import RESULT, STATE
from libml.config.fields import as_flags
from libml.utils.console import headed, say, warn
from libml.utils.errors import UserError, as_command
from libml.utils.files import read_json, write_json

REPLAYED = Path(__file__).parents[1] / "results/gpu/replayed.json"
_DATASET = "--dataset=cifar10.3@250-5000"
_REPORTED = "--arch=cnn13", "--fit=crop", "--train_kimg=8192", "--nocorrect_averages"
_ALL_TRAINED_ON = "--dataset=cifar10.3@250-1"
# The rows of runs/reference.toml, which come first. A test keeps the two alike.
REFERENCE = {
    "reference_pseudo_label": ("pseudo_label", *_REPORTED, "--nomask_per_example"),
    **{
        f"reference_{method}": (method, *_REPORTED)
        for method in ("mean_teacher", "pi_model", "vat", "mixup", "ict", "mixmatch")
    },
    "reference_uda": ("uda", *_REPORTED, _ALL_TRAINED_ON),
    "reference_fixmatch": ("fixmatch", *_REPORTED, _ALL_TRAINED_ON, "--nocta_translate"),
}
TIMED = "pseudo_label", "fixmatch"  # These are only timed, each beside PyTorch.
# --preset=scratch with a network and batch that fill a GPU. Its length is a guess at ten minutes.
GPU_SIZED = {"preset": "scratch", "filters": 128, "repeat": 2, "batch": 64, "uratio": 7, "lr": 0.01}
GPU_SIZED |= {"augment": "d.d.rac", "train_kimg": 6144, "report_kimg": 256, "save_kimg": 256}
RUNS = {  # In their order of worth.
    **REFERENCE,
    **{method: (method,) for method in TIMED},
    "scratch": ("remixmatch", *as_flags(GPU_SIZED)),
}
_SENT_BYTES, _RETURNED_BYTES = 50_000_000, 15_000_000  # In a part.
_TIMED_MINUTES = 0.2
_LEAST_SECONDS = 60  # Not enough to compile another run.


def prepare(folder: Path, flags: list[str]) -> None:
    """Export every run, and pack them with the images into the parts that are to be sent."""
    from benchmarks.export import export
    from libml.config.flags import parse_flags
    from libml.training.method import load_method

    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty, and may hold a GPU's work. Name another folder.")
    with tempfile.TemporaryDirectory() as exports:
        for name, (method, *own) in RUNS.items():
            headed("Export", name)
            given = parse_flags(load_method(method).fields(), [_DATASET, *own, *flags])
            export(Path(exports, name), method, given)
        for path in parts.pack(Path(exports), folder / "bundle", _SENT_BYTES):
            headed("Send", f"{path} ({path.stat().st_size / 1e6:.1f} MB)")


def run(folder: Path, output: Path, minutes: float) -> None:
    """Do the unfinished jobs in order, for that long. `output` always has what is done so far."""
    deadline, work = time.monotonic() + 60 * minutes, folder / "work"
    if not (folder / "exports").exists():
        parts.unpack(folder / "bundle", folder / "exports")
    if not work.exists() and parts.parts_of(folder / "progress"):  # From another machine.
        parts.unpack(folder / "progress", work)
    work.mkdir(exist_ok=True)
    if not importlib.util.find_spec("torch"):
        warn("PyTorch is not installed, so the step times will have no baseline.")
    failed, late = [], False
    for name in _jobs():
        if _results(work).get(name, {}).get("finished"):
            continue
        if not late and not _do(name, folder, output, deadline):
            failed.append(name)  # The next may still work.
        late = deadline - time.monotonic() < _LEAST_SECONDS
    _publish(work, output, with_state=True)
    left = [name for name in _jobs() if not _results(work).get(name, {}).get("finished")]
    if failed:
        raise UserError(f"{', '.join(failed)} failed. Unfinished: {', '.join(left)}.")
    say(f"Left for the same command: {', '.join(left)}." if left else "All is done.")


def record(output: Path, recorded: Path = REPLAYED) -> None:
    """Keep what a GPU gave, unfinished runs too. A run that had come further is not replaced."""
    results = read_json(recorded) if recorded.exists() else {}
    for name, result in read_json(output / "results.json").items():
        if result["platform"] != "gpu":
            raise UserError(f"{output} is a rehearsal: {name} ran on {result['device']}.")
        if result["finished"] or result["step"] > results.get(name, {}).get("step", 0):
            curve = " ".join(f"{report['accuracy']:.2f}" for report in result.pop("reports", []))
            results[name] = result | {"curve": curve}
    write_json(recorded, results)


def _jobs() -> list[str]:
    jobs = []
    for name in RUNS:
        jobs.append(name)
        if name in TIMED and importlib.util.find_spec("torch"):
            jobs.append(f"torch_{name}")
    return jobs


def _do(name: str, folder: Path, output: Path, deadline: float) -> bool:
    """One job, in a process of its own, so that it frees the card. Returns whether it worked."""
    headed("Job", name)
    work = folder / "work"
    if name not in RUNS:
        worked = _time_pytorch(name.removeprefix("torch_"), work / name)
    else:
        minutes = _TIMED_MINUTES if name in TIMED else (deadline - time.monotonic()) / 60
        command = [sys.executable, "-m", "benchmarks.replay", str(folder / "exports" / name)]
        command += [str(work / name), f"--minutes={minutes}", *["--timed_only"] * (name in TIMED)]
        with subprocess.Popen(command) as process:
            while not _ends_within(process, seconds=60):
                _publish(work, output, with_state=True)
        worked = process.returncode == 0
    if _results(work).get(name, {}).get("finished"):
        (work / name / STATE).unlink(missing_ok=True)
    _publish(work, output, with_state=False)
    return worked


def _time_pytorch(method: str, folder: Path) -> bool:
    """The faster of its two memory layouts."""
    timings = []
    for layout in [], ["--channels_last"]:
        command = [sys.executable, "-m", "benchmarks.torch_baseline", method, *layout]
        if (done := subprocess.run(command, stdout=subprocess.PIPE)).returncode:
            return False
        timings.append(json.loads(done.stdout.splitlines()[-1]))
    best = min(timings, key=lambda timing: timing["step"])
    best["seconds_a_step"] = best.pop("step")
    write_json(folder / RESULT, best | {"finished": True})
    return True


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True


def _results(work: Path) -> dict[str, dict[str, Any]]:
    return {path.parent.name: read_json(path) for path in work.glob(f"*/{RESULT}")}


def _publish(work: Path, output: Path, with_state: bool) -> None:
    """The results, and the parts from which another machine could go on."""
    write_json(output / "results.json", _results(work))
    if with_state:
        parts.pack(work, output / "progress", _RETURNED_BYTES)


def main() -> None:
    """Run the action on the command line."""
    parser = argparse.ArgumentParser(usage=__doc__)
    actions = parser.add_subparsers(required=True)
    preparing, running, recording = map(actions.add_parser, ("prepare", "run", "record"))
    for action in preparing, running:
        action.add_argument("folder", type=Path)
    for action in running, recording:
        action.add_argument("output", type=Path)
    preparing.add_argument("flags", nargs=argparse.REMAINDER)
    running.add_argument("--minutes", type=float, default=9, help="then it saves and stops")
    for action, function in (preparing, prepare), (running, run), (recording, record):
        action.set_defaults(function=function)
    options = vars(parser.parse_args())
    with as_command():
        options.pop("function")(**options)


if __name__ == "__main__":
    main()
