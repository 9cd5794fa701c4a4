"""`make bench`: speed and memory on this machine, as Markdown tables. It needs Linux.

Each measurement is a process of its own, on random images of CIFAR-10's size and number.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.tables import table
from libml.data.loading import load_data
from libml.data.settings import DataSettings
from libml.utils.console import muted

# Forward passes' worth of work in a default step. A trained image costs three.
_PASSES = {"pseudo_label": 3 * 128, "mean_teacher": 3 * 128 + 64, "fixmatch": 3 * 960}
_SECONDS, _LONG_SECONDS = 10, 120
_IMAGES = 50_000

Figures = dict[str, float]


def main() -> None:
    """Measure everything, and print each table when it is whole."""
    with tempfile.TemporaryDirectory() as folder:
        usual, tenfold = (_stand_in(Path(folder), count) for count in (_IMAGES, 10 * _IMAGES))
        _defaults(usual)
        _quick(usual, tenfold)


def _defaults(data: list[str]) -> None:
    columns = {}
    for method, passes in _PASSES.items():
        rates, run = _figures("matmul"), _train(method, _SECONDS, data)
        rate = passes * run["forward_flop"] / run["step"]
        columns[method] = {
            "Seconds a step": f"{run['step']:.2f}",
            "GFLOP/s": f"{rate / 1e9:.0f}",
            **{
                f"Share of {name}'s matrix product rate": f"{rate / top:.0%} of {top / 1e9:.0f}"
                for name, top in rates.items()
            },
            **_common(run),
            "Evaluated images a second": f"{run['evaluation']:,.0f}",
        }
        for layout, flags in ("PyTorch", []), ("PyTorch, channels last", ["--channels_last"]):
            step = _figures("torch_baseline", method, *flags)["step"]
            columns[method][f"{layout}: seconds a step"] = f"{step:.2f} ({step / run['step']:.1f}x)"
    table("Defaults", columns)


def _quick(usual: list[str], tenfold: list[str]) -> None:
    runs = {
        "pseudo_label": ("pseudo_label", _SECONDS, usual),
        "The same, 500,000 images": ("pseudo_label", _SECONDS, tenfold),
        "fixmatch": ("fixmatch", _LONG_SECONDS, usual),
    }
    columns = {}
    for name, (method, seconds, data) in runs.items():
        run = _train(method, seconds, [*data, "--preset=quick"])
        columns[name] = {
            "Milliseconds a step": f"{1000 * run['step']:.1f}",
            **_common(run),
            "Steps run": f"{run['steps']:,}",
            "GB without mapped files: a quarter in, at the end": (
                f"{run['own_early'] / 1e9:.2f}, {run['own_late'] / 1e9:.2f}"
            ),
        }
    table("`--preset=quick`", columns)


def _common(run: Figures) -> dict[str, str]:
    share = run["input"] / run["step"]
    return {
        "Input and augmentation alone": f"{1000 * run['input']:.1f} ms, {share:.1%}",
        "Peak memory, GB": f"{run['peak'] / 1e9:.2f}",
        "Seconds from the command to the end of step 1": f"{run['first_step']:.1f}",
    }


def _train(method: str, seconds: int, flags: list[str]) -> Figures:
    endless = [f"--{name}_kimg=65536" for name in ("train", "report", "save")]
    with tempfile.TemporaryDirectory() as folder:
        started = time.time()
        run = _figures("one_run", str(seconds), method, *flags, *endless, f"--train_dir={folder}")
    return run | {"first_step": run["first_step_at"] - started}


def _figures(module: str, *arguments: str) -> Figures:
    command = [sys.executable, "-m", f"benchmarks.{module}", *arguments]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output.splitlines()[-1])


def _stand_in(folder: Path, count: int) -> list[str]:
    """The flags of a data set with that many training images, which is then in the cache."""
    images = np.random.default_rng(0).integers(0, 256, (count + 10_000, 32, 32, 3), np.uint8)
    x_train, x_test = np.split(images, [count])
    labels, path = np.arange(count) % 10, folder / f"random{count}.npz"
    np.savez(path, x_train=x_train, y_train=labels, x_test=x_test, y_test=labels[:10_000])
    dataset = f"{path}.3@250-5000"
    with muted():
        load_data(DataSettings(dataset=dataset, cache_dir=str(folder)))
    return [f"--dataset={dataset}", f"--cache_dir={folder}"]


if __name__ == "__main__":
    main()
