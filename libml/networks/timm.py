"""Reads timm's pretrained weights, from huggingface.co or from the disk."""

import contextlib
from pathlib import Path

import numpy as np

from libml.core.errors import explained

_FILE = "model.safetensors"
_NAMES = {"weight": "gamma", "bias": "beta", "running_mean": "moving_mean"}
_NAMES["running_var"] = "moving_variance"


def timm_weights(arch: str, source: str) -> dict[str, np.ndarray]:
    """The arrays at `--weights`, under the names and in the layout of `imagenet`'s variables."""
    from safetensors.numpy import load_file

    path = _located(source or f"hf://timm/{arch}.a1_in1k")
    with explained(f"Cannot read the weights {path}, which must be safetensors", Exception):
        stored = load_file(path)
    arrays = {}
    for name, array in stored.items():
        layer, _, kind = name.rpartition(".")
        if array.ndim == 4:
            arrays[f"{layer}/kernel"] = array.transpose(2, 3, 1, 0).astype(np.float32)
        elif kind in _NAMES:
            arrays[f"{layer}/{_NAMES[kind]}"] = array.astype(np.float32)
    return arrays


def _located(source: str) -> Path:
    if not source.startswith("hf://"):
        path = Path(source).expanduser()
        return path / _FILE if path.is_dir() else path
    from huggingface_hub import hf_hub_download

    problem = f"Cannot download {source} (--weights also takes a folder with its {_FILE})"
    repository = source.removeprefix("hf://")
    with explained(problem, Exception):
        # Otherwise the hub is asked first, and a node with no internet waits for its time-out.
        with contextlib.suppress(FileNotFoundError):
            return Path(hf_hub_download(repository, _FILE, local_files_only=True))
        return Path(hf_hub_download(repository, _FILE))
