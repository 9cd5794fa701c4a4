"""Seconds and memory from cached features to a model, for `label_spreading --preset=frozen`.

python -m benchmarks.large_pool IMAGES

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


def main(count: int) -> None:
    """The run is a process of its own."""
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
        started = time.monotonic()
        command = [sys.executable, "-m", "fewlabels", "train", "label_spreading"]
        _, status, usage = os.wait4(subprocess.Popen([*command, *as_flags(settings)]).pid, 0)
    if status:
        sys.exit("The run failed.")
    seconds, gigabytes = time.monotonic() - started, usage.ru_maxrss * 1024 / 1e9
    print(f"{count:,} images: {seconds:.0f} seconds, {gigabytes:.1f} GB")


if __name__ == "__main__":
    main(int(sys.argv[1]))
