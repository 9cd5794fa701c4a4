"""An exported run's files, and its programs on JAX's first device. It needs no TensorFlow."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from libml.data.dataset import Dataset
from libml.errors import UserError, explained
from libml.files import digest, read_json, replacing

DESCRIPTION = "program.json"
_PART_BYTES = 15 << 20  # Borrowed machines may limit the size of a file that they hand back.


def identity(data: Dataset) -> str:
    """A hash of the sizes, labels and split. Not of the pixels: JPEG decoders differ a little."""
    source = data.source
    arrays = source.train_labels, source.test_labels, data.labeled, data.valid
    return digest([data.shape, *(array.tolist() for array in arrays)])


def parameters(arguments: Sequence[Any]) -> list[Any]:
    """The arguments that a program takes: TensorFlow compiles empty arrays in as constants."""
    return [argument for argument in arguments if argument.size]


def save_state(folder: Path, state: dict[str, np.ndarray]) -> None:
    """Write the arrays as one .npz file, cut into parts."""
    refuse_to_replace(folder)
    np.savez_compressed(file := io.BytesIO(), allow_pickle=False, **state)
    whole = file.getvalue()
    for number, start in enumerate(range(0, len(whole), _PART_BYTES)):
        with replacing(folder / f"state.{number:03}") as part:
            part.write(whole[start : start + _PART_BYTES])


def load_state(folder: Path) -> dict[str, np.ndarray]:
    """What `save_state` wrote."""
    with explained(f"Cannot read the state in {folder}", Exception):
        whole = b"".join(part.read_bytes() for part in sorted(folder.glob("state.*")))
        return dict(np.load(io.BytesIO(whole)))


def refuse_to_replace(folder: Path) -> None:
    """A saved state may be the only copy of hours of work."""
    if any(folder.glob("state.*")):
        raise UserError(f"{folder} already holds a state. Name another folder.")


class Program:
    """An exported run, whose variables stay on the device between calls."""

    def __init__(self, folder: Path, state: Path) -> None:
        import jax
        from jax.extend.backend import get_backend
        from jaxlib import xla_client

        jax.config.update("jax_enable_x64", True)  # The step counter and the random keys.
        self.description = read_json(folder / DESCRIPTION)
        self._put, device = jax.device_put, jax.devices()[0]
        self.device = f"{device.device_kind}, jaxlib {jax.lib.__version__}"
        self._state = self._put(load_state(state))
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
        """As `predictor`."""
        return np.asarray(self._call("predict", [pixels])[0])

    def _call(self, name: str, arguments: Sequence[Any]) -> list[Any]:
        program = self.description["programs"][name]
        inputs = self._put(parameters(arguments)) + [self._state[read] for read in program["reads"]]
        outputs = self._compiled[name].execute(inputs)
        self._state.update({written: outputs[at] for written, at in program["writes"].items()})
        return outputs
