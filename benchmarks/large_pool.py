"""Seconds and memory after the features: the commands on a pile, and a refit after ten labels.

python -m benchmarks.large_pool IMAGES [--classes=10] [train] [suggest] [inspect] [refit] [pile]

`pile app` also times the app on that pile, in Chromium.

The features are made up: overlapping classes in 64 dimensions, spread over dinov2_small's 1920.
The images only name them, and are 14 pixels a side. It needs Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from algorithms.label_spreading import LabelSpreading
from benchmarks.app_speed import speed
from libml import Pile
from libml.config.fields import as_flags
from libml.data.dataset import Dataset
from libml.embeddings.cache import FeatureCache
from libml.embeddings.head import fit_head
from libml.embeddings.outliers import OutlierDetector
from libml.embeddings.pool import Pool
from libml.labelling.opening import pool_of
from libml.networks.backbone import Backbone
from libml.training.run import trainer_of
from libml.utils.console import muted


def main(images: int, classes: int, commands: list[str]) -> None:
    """Each command is a process of its own, and finds the graphs of those before it."""
    with tempfile.TemporaryDirectory() as scratch:
        dataset = f"{scratch}/pool.npz.1@{4 * classes}-0"
        shared = {"image_size": 14, "quantize": False, "cache_dir": scratch}
        settings = {"preset": "frozen", "dataset": dataset, "train_dir": scratch} | shared
        data, pile = _made_up(images, classes, settings), [dataset, *as_flags(shared)]
        arguments: dict[str, list[str]] = {
            "train": ["label_spreading", *as_flags(settings)],
            "suggest": [*pile, "--count=40", f"--output={scratch}/next.csv"],
            "inspect": [*pile, f"--output={scratch}/findings.csv"],
        }
        for command in commands or [*arguments, "refit", "pile", "app"]:
            if command == "app":  # On the pile as that has left it.
                speed([f"{scratch}/pile.npz", f"--folder={scratch}/labels", *as_flags(shared)])
                continue
            if command == "pile":
                np.savez(
                    f"{scratch}/pile.npz",
                    x=(x := data.source.train_images[:]),
                    y=-np.ones(len(x), int),
                )
                _pile(Pile(f"{scratch}/pile.npz", f"{scratch}/labels", **shared), data)
                continue
            if command == "refit":
                _refit(data, pool_of(data, data.unlabeled, data.labeled, shared))
                continue
            started, line = time.monotonic(), [sys.executable, "-m", "fewlabels", command]
            _, status, usage = os.wait4(
                subprocess.Popen(line + arguments[command], cwd=scratch).pid, 0
            )
            if status:
                sys.exit(f"{command} failed.")
            seconds, gigabytes = time.monotonic() - started, usage.ru_maxrss * 1024 / 1e9
            print(f"{command}, {images:,} images: {seconds:.0f} seconds, {gigabytes:.1f} GB")


def _made_up(count: int, classes: int, settings: dict[str, Any]) -> Dataset:
    generator, labels = np.random.default_rng(0), np.arange(count + 1000) % classes
    images = generator.integers(0, 256, (len(labels), 14, 14, 1), np.uint8)
    (x, x_test), (y, y_test) = np.split(images, [count]), np.split(labels, [count])
    np.savez(
        Path(cache_dir := settings["cache_dir"], "pool.npz"), x=x, y=y, x_test=x_test, y_test=y_test
    )
    with muted():
        data = (trainer := trainer_of(LabelSpreading(**settings))).images()
    backbone = Backbone(trainer.settings.network, data.shape, cache_dir)
    (folder := FeatureCache(backbone, cache_dir).folder).mkdir(parents=True)
    centres, mixing = generator.normal(size=(classes, 64)) / 2, generator.normal(size=(64, 1920))
    for rows in np.array_split(np.arange(len(labels)), count // 8192 + 1):
        hidden = centres[labels[rows]] + generator.normal(size=(len(rows), 64))
        features = (hidden @ mixing).astype(np.float32)
        np.savez(folder / f"{rows[0]}.npz", keys=data.source.keys[rows], rows=features)
    return data


def _pile(pile: Pile, data: Dataset) -> None:
    """The slowest of five rounds of `answer` and `ask`, at several numbers of answers."""
    truth, done = data.source.labels, 0

    def answer(paths: list[str]) -> None:
        pile.answer({path: truth[int(Path(path).name.partition("-")[0])] for path in paths})

    for count in 200, 500, 2000:
        answer(pile.ask(count - done))
        asked, seconds, done = pile.ask(10), [], count + 50
        for _ in range(5):
            started = time.perf_counter()
            answer(asked)
            asked = pile.ask(10)
            seconds.append(time.perf_counter() - started)
        print(f"answer and ask, after {count:,} answers: {max(seconds):.2f} seconds")


def _refit(data: Dataset, pool: Pool) -> None:
    """The median of five rounds of ten more labels, after a first that makes the graphs."""
    labels, truth, seconds = pool.labels.copy(), data.source.labels[pool.index], list[list[float]]()
    for _ in range(6):
        asked = np.flatnonzero(labels < 0)[:10]
        labels[asked], clocks = truth[asked], [time.perf_counter()]
        pool = Pool(pool.index, labels, pool.marked, pool.classes, pool.space)
        fit_head(pool.space, labels, pool.guess().probabilities)
        clocks.append(time.perf_counter())
        OutlierDetector.fit(pool)
        seconds.append(np.diff([*clocks, time.perf_counter()]).tolist())
    refit, detector = np.median(seconds[1:], axis=0)
    print(
        f"refit, {pool.classes} classes: {refit:.2f} seconds; the rule for no class {detector:.2f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("images", type=int)
    parser.add_argument("commands", nargs="*")
    parser.add_argument("--classes", type=int, default=10)
    main(**vars(parser.parse_intermixed_args()))
