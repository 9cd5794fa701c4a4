"""Converts timm's pretrained weights."""

import numpy as np

from libml.networks.weights import read_weights

_NAMES = {"weight": "gamma", "bias": "beta", "running_mean": "moving_mean"}
_NAMES["running_var"] = "moving_variance"


def timm_weights(arch: str, source: str) -> dict[str, np.ndarray]:
    """The arrays at `--weights`, under the names and in the layout of our variables."""
    arrays = {}
    for name, array in read_weights(arch, source).items():
        layer, _, kind = name.rpartition(".")
        if array.ndim == 4:
            order = (2, 3, 0, 1) if "dw" in layer else (2, 3, 1, 0)  # Depthwise, or not.
            arrays[f"{layer}/kernel"] = array.transpose(order).astype(np.float32)
        elif ".se." in layer:
            arrays[f"{layer}/bias"] = array.astype(np.float32)
        elif kind in _NAMES:
            arrays[f"{layer}/{_NAMES[kind]}"] = array.astype(np.float32)
    return arrays
