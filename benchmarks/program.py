"""An exported run's files, and its programs on JAX's first device. It needs no TensorFlow."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from libml.data.dataset import Dataset
from libml.data.names import DatasetName
from libml.data.source import DecodedData
from libml.utils.files import digest, read_json, read_npz, write_npz

DESCRIPTION, START = "program.json", "start.npz"
_SPLIT = "labeled", "unlabeled", "valid"


def parameters(arguments: Sequence[Any]) -> list[Any]:
    """The arguments that a program takes: TensorFlow compiles empty arrays in as constants."""
    return [argument for argument in arguments if argument.size]


def save_data(folder: Path, data: Dataset) -> str:
    """Write a split, and its images unless they are there. Returns the split's file's name."""
    source, split = vars(data.source), {name: getattr(data, name) for name in _SPLIT}
    images = f"images-{digest([data.source.digest, data.source.train_labels.tolist()])[:10]}.npz"
    if not (folder / images).exists():
        arrays = {key: np.asarray(one) for key, one in source.items() if hasattr(one, "shape")}
        rest = {key: source[key] for key in source.keys() - arrays}
        write_npz(folder / images, arrays | {"rest": json.dumps(rest)})
    name = f"data-{digest([images, *(rows.tolist() for rows in split.values())])[:10]}.npz"
    write_npz(folder / name, split | {"of": json.dumps([dataclasses.astuple(data.name), images])})
    return name


def load_data(path: Path) -> Dataset:
    """What `save_data` wrote."""
    name, images = json.loads((split := read_npz(path))["of"].item())
    arrays = read_npz(path.with_name(images))
    rest = json.loads(arrays.pop("rest").item())
    labeled, unlabeled, valid = map(split.__getitem__, _SPLIT)
    return Dataset(DatasetName(*name), DecodedData(**rest | arrays), labeled, unlabeled, valid)


class Program:
    """An exported run, whose variables stay on the device between calls."""

    def __init__(self, folder: Path, state: dict[str, np.ndarray]) -> None:
        import jax
        from jax.extend.backend import get_backend
        from jaxlib import xla_client

        jax.config.update("jax_enable_x64", True)  # The step counter and the random keys.
        self.description = read_json(folder / DESCRIPTION)
        self._put, device = jax.device_put, jax.devices()[0]
        self.platform = device.platform
        self.device = f"{device.device_kind}, jaxlib {jax.lib.__version__}"
        self._state = self._put(state)
        self._compiled = {
            name: get_backend().compile_and_load(
                program["text"], xla_client.DeviceList((device,)), xla_client.CompileOptions()
            )
            for name, program in self.description["programs"].items()
        }

    def state(self) -> dict[str, np.ndarray]:
        """Every variable, under its name in a checkpoint."""
        return {name: np.array(array) for name, array in self._state.items()}

    def block(self, arrays: dict[str, np.ndarray], count: int) -> dict[str, float]:
        """As `CompiledBlock`. TensorFlow orders a dictionary's values by their keys."""
        outputs = self._call("block", [*(arrays[name] for name in sorted(arrays)), np.int32(count)])
        return dict(zip(self.description["scalars"], map(float, outputs), strict=False))

    def predict(self, pixels: np.ndarray) -> np.ndarray:
        """As `compiled_predict`."""
        return np.asarray(self._call("predict", [pixels])[0])

    def _call(self, name: str, arguments: Sequence[Any]) -> list[Any]:
        program = self.description["programs"][name]
        inputs = self._put(parameters(arguments)) + [self._state[read] for read in program["reads"]]
        outputs = self._compiled[name].execute(inputs)
        self._state.update({written: outputs[at] for written, at in program["writes"].items()})
        return outputs
