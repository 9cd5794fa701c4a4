"""Seconds of `suggest`, `inspect` and `predict` on real pictures whose features are cached.

python -m benchmarks.cached_commands FOLDER

FOLDER has pictures in class folders, and 40 keep their labels. Only the command line is used, so
with another release in $PYTHONPATH this times that release.
"""

import csv
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from libml.backend.hardware import prefers_int8

_SPACES = "fewlabels/features/*/spaces"


def seconds(scratch: str, *arguments: str) -> float:
    """Of one command in a process of its own."""
    started, line = time.monotonic(), [sys.executable, "-m", "fewlabels", *arguments]
    subprocess.run(line, cwd=scratch, check=True, capture_output=True)
    return time.monotonic() - started


def main(folder: Path) -> None:
    """It deletes the cache's graphs, to time each command with and without them."""
    paths = sorted(folder.resolve().rglob("*.jpg"))
    known = set(random.Random(0).sample(paths, 40))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    with tempfile.TemporaryDirectory() as scratch:
        with Path(scratch, "pile.csv").open("w", newline="") as file:
            rows = ((path, path.parent.name * (path in known)) for path in paths)
            csv.writer(file).writerows([("path", "label"), *rows])
        flags = "--preset=frozen", "--dataset=pile.csv", f"--quantize={prefers_int8()}"
        seconds(scratch, "train", "label_spreading", *flags)  # It has the features of `suggest`.
        (run,) = Path(scratch, "experiments").iterdir()
        for command in [
            ("suggest", "pile.csv", "--count=40", "--output=next.csv"),
            ("inspect", "pile.csv"),
            ("predict", str(run), str(folder.resolve()), "--output=labels.csv"),
        ]:
            for spaces in cache.glob(_SPACES):
                shutil.rmtree(spaces)
            first, *later = (seconds(scratch, *command) for _ in range(4))
            print(f"{command[0]}: {first:.1f} seconds with no graphs, then {sorted(later)[1]:.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
