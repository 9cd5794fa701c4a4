"""Seconds and memory after the features, of `label_spreading --preset=frozen`, suggest and inspect.

python -m benchmarks.large_pool IMAGES [train] [suggest] [inspect]

The features are made up: 10 overlapping classes in 64 dimensions, spread over dinov2_small's 1920.
The images only name them, and are 14 pixels a side. It needs Linux.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from algorithms.label_spreading import LabelSpreading
from libml.core.console import muted
from libml.core.fields import as_flags
from libml.model import trainer_of
from libml.run.features import features_folder


def main(count: int, commands: list[str]) -> None:
    """Each command is a process of its own."""
    generator, labels = np.random.default_rng(0), np.arange(count + 1000) % 10
    with tempfile.TemporaryDirectory() as scratch:
        images = generator.integers(0, 256, (len(labels), 14, 14, 1), np.uint8)
        train, test = np.split(np.arange(len(labels)), [count])
        path = Path(scratch, "pool.npz")
        np.savez(path, x=images[train], y=labels[train], x_test=images[test], y_test=labels[test])
        settings = {"preset": "frozen", "dataset": f"{path}.1@40-0", "image_size": 14}
        settings |= {"cache_dir": scratch, "train_dir": scratch}
        with muted():
            data = (trainer := trainer_of(LabelSpreading(**settings))).images()
        folder = features_folder(trainer.settings.network, data.shape, scratch)
        folder.mkdir(parents=True)
        centres, mixing = generator.normal(size=(10, 64)) / 2, generator.normal(size=(64, 1920))
        for rows in np.array_split(np.arange(len(labels)), count // 8192 + 1):
            hidden = centres[labels[rows]] + generator.normal(size=(len(rows), 64))
            features = (hidden @ mixing).astype(np.float32)
            np.savez(folder / f"{rows[0]}.npz", keys=data.source.keys[rows], rows=features)
        pile = [str(settings["dataset"]), "--image_size=14", f"--cache_dir={scratch}"]
        arguments: dict[str, list[str]] = {
            "train": ["label_spreading", *as_flags(settings)],
            "suggest": [*pile, "--count=40", f"--output={scratch}/next.csv"],
            "inspect": [*pile, f"--output={scratch}/findings.csv"],
        }
        for command in commands or arguments:
            started, line = time.monotonic(), [sys.executable, "-m", "fewlabels", command]
            _, status, usage = os.wait4(subprocess.Popen(line + arguments[command]).pid, 0)
            if status:
                sys.exit(f"{command} failed.")
            seconds, gigabytes = time.monotonic() - started, usage.ru_maxrss * 1024 / 1e9
            print(f"{command}, {count:,} images: {seconds:.0f} seconds, {gigabytes:.1f} GB")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
