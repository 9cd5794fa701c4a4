"""How near `train --dry_run` comes to the real run's time and memory.

python -m benchmarks.dry_run

It needs a quiet machine, and CIFAR-10 under $ML_DATA. It prints the table of speed.md.
"""

import os
import re
import subprocess
import sys
import tempfile
import time

from benchmarks.tables import markdown

RUNS = (
    "fixmatch --dataset=digits.1@40-0 --preset=quick",
    "pseudo_label --dataset=cifar10.3@250-5000 --stop_kimg=48",
)
_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "MB": 1e-3, "GB": 1}


def _train(*arguments: str) -> tuple[str, float, float]:
    """What the command prints, its seconds, and the most gigabytes that it holds."""
    with tempfile.TemporaryDirectory() as folder:
        command = sys.executable, "-m", "fewlabels", "train", *arguments, f"--train_dir={folder}"
        began = time.monotonic()
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert process.stdout
        printed, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
        assert not status, printed
        return " ".join(printed.split()), time.monotonic() - began, usage.ru_maxrss * 1024 / 1e9


def _row(run: str) -> list[str]:
    printed, own, _ = _train(*run.split(), "--dry_run")
    found = re.findall(r"([\d.]+) (\w+)(?:, with| of memory)", printed.partition("Dry run")[2])
    seconds, memory = (float(number) * _UNITS[unit] for number, unit in found)
    _, real, held = _train(*run.split())
    times = (f"{one:.0f}" for one in (own, seconds, real))
    return [f"`{run}`", *times, f"{memory:.2f}", f"{held:.2f}"]


if __name__ == "__main__":
    heads = ["Dry run, seconds", "Its estimate", "Real run", "Estimated GB", "Real GB"]
    print(markdown(["`fewlabels train`", *heads], map(_row, RUNS)))
