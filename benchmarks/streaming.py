"""`--stream` beside a PyTorch DataLoader, on folders of 100,000 and 1,000,000 files.

python -m benchmarks.streaming [PYTHON]

PYTHON is one that has torchvision, if this one has not. It needs `caltech_2k` under $ML_DATA, Linux
and a quiet machine, and writes results/labelling/streaming.json.
"""

import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_COUNTS, _CLASSES, _SIDE = (100_000, 1_000_000), 1000, 224
_BATCH, _UNLABELLED, _STEPS = 64, 5 * 64, 24  # One card's share of the ImageNet recipe.
_LOADERS = "fewlabels", "Pillow", "torchvision.io", "Pillow, RandAugment"


def ours(folder: str) -> Iterator[int]:
    """The number of images in each step."""
    from libml.data.feed import Feed
    from libml.data.loading import load_data
    from libml.data.settings import DataSettings

    flags = {"dataset": folder, "stream": True, "fit": "inset", "crop_area": 0.08}
    feed = Feed(load_data(DataSettings.of(flags)), _BATCH, _UNLABELLED, seed=0)
    for step in itertools.count():
        block = feed.block(step, 1)
        yield block["x"].shape[1] + block["u"].shape[1]


def torchs(folder: str, kind: str) -> Iterator[int]:
    """The same, as uint8 and with a process for each core."""
    import torch
    from torchvision import datasets, io
    from torchvision.transforms import v2

    steps = [v2.RandomResizedCrop(_SIDE), *[v2.RandAugment()] * ("RandAugment" in kind)]
    reader = {"loader": lambda path: io.decode_image(path, "RGB")} if "io" in kind else {}
    images = datasets.ImageFolder(folder, v2.Compose([*steps, v2.PILToTensor()]), **reader)
    workers = len(os.sched_getaffinity(0))
    for batch, _ in torch.utils.data.DataLoader(images, _BATCH, True, num_workers=workers):
        yield len(batch)


def measure(folder: str, kind: str, started: float) -> dict[str, float]:
    """In a process of its own, which was `started` then."""
    next(batches := ours(folder) if kind == "fewlabels" else torchs(folder, kind))
    first, images = time.time(), 0
    while images < _STEPS * (_BATCH + _UNLABELLED):
        images += next(batches)
    rate = images / (time.time() - first) / len(os.sched_getaffinity(0))
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    # A page that several processes share counts once.
    texts = "".join(Path(f"/proc/{one}/smaps_rollup").read_text() for one in ["self", *children])
    memory = sum(map(int, re.findall(r"^Pss:\s*(\d+)", texts, re.MULTILINE))) / 1e6
    return {"seconds": round(first - started, 1), "GB": round(memory, 2), "rate": round(rate)}


def _photos(folder: Path) -> list[Path]:
    """Of ImageNet's usual 500x375 pixels, with noise that brings them near its mean of 110 kB."""
    from PIL import Image

    noise = Image.effect_noise((500, 375), 60).convert("RGB")
    for number, path in enumerate(Path(os.environ["ML_DATA"], "caltech_2k").rglob("*.jpg")):
        photo = Image.open(path).convert("RGB").resize(noise.size)
        Image.blend(photo, noise, 0.1).save(folder / f"{number}.jpg", quality=95, subsampling=0)
    return sorted(folder.glob("*.jpg"))


def main(python: str = sys.executable) -> None:
    """The files are hard links to 2,500 photos, so the disk plays no part."""
    from benchmarks.answering import FOLDER
    from libml.utils.files import write_json

    found: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as scratch:
        photos = _photos(Path(scratch))
        size = round(sum(path.stat().st_size for path in photos) / len(photos) / 1000)
        for count in _COUNTS:
            folder = Path(scratch, str(count))
            for label in range(_CLASSES):
                (own := folder / f"n{label:08}").mkdir(parents=True)
                for row in range(label, count, _CLASSES):
                    os.link(photos[row % len(photos)], own / f"{own.name}_{row}.JPEG")
            for kind in _LOADERS:
                command = sys.executable if kind == "fewlabels" else python, "-m", __spec__.name
                said = subprocess.check_output([*command, folder, kind, str(time.time())])
                found[f"{count:,}: {kind}"] = json.loads(said.splitlines()[-1]) | {"kB": size}
                print(count, kind, found[f"{count:,}: {kind}"], flush=True)
    write_json(FOLDER / "streaming.json", found)


if __name__ == "__main__":
    if len(sys.argv) == 4:
        print(json.dumps(measure(sys.argv[1], sys.argv[2], float(sys.argv[3]))))
    else:
        main(*sys.argv[1:])
