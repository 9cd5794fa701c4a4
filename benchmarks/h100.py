"""`make h100`: compiles the step of every method and network for an H100, with no card.

python -m benchmarks.h100 [CASE...]

A case is a method, a network under pseudo_label, or one of the recipes in `cases`. Figures go to
results/gpu/modelled.json. It fails if XLA refuses a step, or if a step has an inner loop or a round
trip to the host.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.export import export
from benchmarks.gpu import GPU_SIZED
from benchmarks.record import RESULTS
from libml.config.methods import method_names
from libml.sweeps.sweep_file import read_sweep
from libml.utils.console import muted, say
from libml.utils.errors import UserError, as_command
from libml.utils.files import read_json, write_json

CARDS = 16  # That share the ImageNet recipe's batch.
MODELLED = RESULTS / "gpu/modelled.json"
_JAX_PYTHON = RESULTS.parent / ".venv/replay/bin/python"
_NETWORKS: dict[str, dict[str, Any]] = {
    "lean": {},
    "cnn13": {},
    "shake": {},
    "convlarge": {"filters": 128},
    "mlp": {},
    "resnet18": {"image_size": 224},
    "resnet50": {"image_size": 224},
    "mobilenetv3_small": {"image_size": 224},
    "mobilenetv3_large": {"image_size": 224},
    "mobilenetv4_small": {"image_size": 224},
    "dinov2_small": {"image_size": 224},
    "dinov2_base": {"image_size": 224},
    "vit_base": {"image_size": 224},
    "siglip_base": {"image_size": 224},
}


def cases() -> dict[str, tuple[str, dict[str, Any]]]:
    """The method and the settings of each. All else is at its default."""
    networks = {name: ("pseudo_label", {"arch": name} | own) for name, own in _NETWORKS.items()}
    imagenet = read_sweep(RESULTS.parent / "runs/imagenet.toml", [])[0].settings
    recipes: dict[str, tuple[str, dict[str, Any]]] = {
        "scratch": ("remixmatch", GPU_SIZED),
        "autoaugment": ("uda", {"augment": "d.d.aac"}),
        "imagenet": ("fixmatch", imagenet),
        "imagenet_share": ("fixmatch", imagenet | {"batch": imagenet["batch"] // CARDS}),
    }
    return {name: (name, {}) for name in method_names()} | networks | recipes


def measure(method: str, settings: dict[str, Any], scratch: Path) -> dict[str, Any]:
    """The figures of a step on blank images: as many as CIFAR-10 has, or 250 to be resized."""
    count, path = 250 if "image_size" in settings else 50_000, scratch / "blank.npz"
    np.savez(path, x=np.zeros((count, 32, 32, 3), np.uint8), y=np.arange(count) % 10)
    data = {"dataset": f"{path}.3@250-0", "cache_dir": scratch}
    if settings.get("stream"):  # One image for each of ImageNet's classes.
        data |= {"dataset": f"{scratch}/blank", "label_list": ""}
        for label in range(1000):
            (folder := scratch / f"blank/{label}").mkdir(parents=True)
            Image.new("RGB", (32, 32)).save(folder / "blank.jpg")
    with muted():
        export(scratch / "step", method, settings | data, for_training=False)
    command = [str(_JAX_PYTHON), "-m", "benchmarks.deviceless", str(scratch / "step")]
    done = subprocess.run(command, cwd=RESULTS.parent, capture_output=True, text=True)
    if done.returncode:
        raise UserError(f"{method} does not compile for an H100:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout)


def main(names: list[str]) -> None:
    """Measure those cases, or all. The others keep their figures."""
    if unknown := set(names) - cases().keys():
        raise UserError(f"There is no case {min(unknown)}. The cases are {', '.join(cases())}.")
    slow = []
    for name in names or cases():
        with tempfile.TemporaryDirectory() as scratch:
            found = measure(*cases()[name], Path(scratch))
        write_json(MODELLED, (read_json(MODELLED) if MODELLED.exists() else {}) | {name: found})
        say(f"{name}: {found}")
        slow += [name] * bool(found["loops"] or found["host_trips"])
    if slow:
        raise UserError(f"An inner loop or a round trip to the host is in {', '.join(slow)}.")


if __name__ == "__main__":
    with as_command():
        main(sys.argv[1:])
