"""A published transformer's arrays, under the names and in the layout of ours."""

import numpy as np

from libml.networks.pretrained import TRANSFORMERS, Family
from libml.networks.transformer import HEAD_WIDTH
from libml.networks.weights import part_names, read_weights
from libml.utils.errors import explained

Arrays = dict[str, np.ndarray]


def converted(arch: str, source: str, family: Family, grid: tuple[int, int] | None) -> Arrays:
    """The family says which tower. One for images has a `grid` of patches."""
    stored, arrays = read_weights(arch, source, family.prefix), Arrays()
    names = part_names(family, TRANSFORMERS[arch].blocks)
    with explained("--weights are those of another network", KeyError, ValueError):
        loose = {ours: stored[theirs] for ours, theirs in names.items() if theirs in stored}
        for ours in names.keys() - loose.keys():
            weight, bias = (stored[f"{names[ours]}.{kind}"] for kind in ("weight", "bias"))
            if weight.ndim == 1:
                arrays |= {f"{ours}/gamma": weight, f"{ours}/beta": bias}
            else:  # A LayerScale is folded into the layer before it.
                scale = loose.get(f"{ours}_scale", 1.0)
                kernel = weight.transpose(2, 3, 1, 0) if weight.ndim == 4 else weight.T
                arrays |= {f"{ours}/kernel": kernel * scale, f"{ours}/bias": bias * scale}
        positions: np.ndarray = loose["positions"].reshape(-1, loose["positions"].shape[-1])
        if not grid:
            arrays["words/embeddings"] = loose["words"]
        elif family.class_token:  # It is folded into the first position.
            first = positions[0] + loose["class_token"]
            positions = np.append(first, _resized(positions[1:], grid))
        else:
            positions = _resized(positions, grid)
            arrays |= _pooling(loose)
        arrays["positions/embeddings"] = positions.reshape(1, -1)
    return {name: array.astype(np.float32, copy=False) for name, array in arrays.items()}


def _pooling(loose: Arrays) -> Arrays:
    """The keys' bias would add the same to all of a head's scores."""
    (query, key, value), biases = np.split(loose["pool.in_weight"], 3), loose["pool.in_bias"]
    query_bias, _, value_bias = np.split(biases, 3)
    query = (query @ loose["pool.probe"].ravel() + query_bias) * HEAD_WIDTH**-0.5
    scores = (key.T * query).reshape(len(key), -1, HEAD_WIDTH).sum(axis=2)
    arrays = {"pool.scores/kernel": scores, "pool.scores/bias": np.zeros(scores.shape[1])}
    return arrays | {"pool.value/kernel": value.T, "pool.value/bias": value_bias}


def _resized(positions: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """From a square grid's rows to another grid."""
    side = round(len(positions) ** 0.5)
    rows, columns = (_bicubic(side, size) for size in grid)
    return columns @ np.tensordot(rows, positions.reshape(side, side, -1), 1)


def _bicubic(old: int, new: int) -> np.ndarray:
    """PyTorch's resizing, as a matrix. Its cubic has a = -0.75, and TensorFlow's has -0.5."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    t = np.abs(centres - taps)
    weights = np.where(t < 1, (1.25 * t - 2.25) * t**2 + 1, -0.75 * (t - 1) * (t - 2) ** 2)
    return np.einsum("nt,nto->no", weights, np.eye(old)[taps.clip(0, old - 1)])
