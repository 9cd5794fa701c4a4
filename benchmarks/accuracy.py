"""Accuracy against wall time: whole runs of --preset=fast, and of FixMatch on the same network.

python -m benchmarks.accuracy DATASET... [FLAGS]

Each run is a command of its own, with its own schedule, and its time includes the start-up.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from algorithms.adamatch import AdaMatch
from benchmarks.tables import table
from libml.utils.files import read_json

_FAST = AdaMatch.defaults("fast")
_NETWORK = [f"--{name}={_FAST[name]}" for name in ("filters", "repeat")]
# Each recipe's command, and its lengths in kimg.
_RECIPES = {
    "`adamatch --preset=fast`": (["adamatch", "--preset=fast"], (16, _FAST["train_kimg"])),
    "`fixmatch` at its defaults": (["fixmatch", *_NETWORK], (4, 16)),
}


def timed_run(arguments: list[str], kimg: int) -> str:
    """The seconds and the final test accuracy of a run with one report."""
    with tempfile.TemporaryDirectory() as folder:
        length = [f"--{name}_kimg={kimg}" for name in ("train", "report", "save")]
        command = [sys.executable, "-m", f"algorithms.{arguments[0]}", *arguments[1:], *length]
        started = time.monotonic()
        subprocess.run([*command, f"--train_dir={folder}"], stdout=sys.stderr, check=True)
        seconds = time.monotonic() - started
        (path,) = Path(folder).glob("*/stats/accuracy.json")
        return f"{read_json(path)['last01']:.1f}% in {seconds:.0f} s"


if __name__ == "__main__":
    flags = [argument for argument in sys.argv[1:] if argument.startswith("-")]
    if not (datasets := [argument for argument in sys.argv[1:] if argument not in flags]):
        sys.exit(__doc__)
    columns = {
        dataset: {
            f"{name}, {kimg} kimg": timed_run([*command, f"--dataset={dataset}", *flags], kimg)
            for name, (command, lengths) in _RECIPES.items()
            for kimg in lengths
        }
        for dataset in datasets
    }
    table("Run", columns)
