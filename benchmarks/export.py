"""Writes a run's own compiled block and evaluation, for `replay` on a machine with no TensorFlow.

python -m benchmarks.export FOLDER METHOD [FLAGS]

The precision is bfloat16 unless --precision says otherwise.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.program import DESCRIPTION, identity, parameters, save_state
from libml import Model, UserError, tf
from libml.blocks import CompiledBlock
from libml.errors import as_command
from libml.evaluation import batch_shape, predictor
from libml.files import write_json
from libml.launcher import parse_flags
from libml.methods import load_method

_LOCAL = "cache_dir", "data_dir", "train_dir"


def export(folder: Path, method: str, given: dict[str, Any]) -> Model:
    """Export the run at its start. Returns its model, in the same state."""
    given = {"precision": "bfloat16"} | given
    model = load_method(method)(**given)
    data = model._load()
    model._build(data)
    model._initialize(data)
    example, shape = model._feed(data).block(0, 1), batch_shape(data, xla=True)
    block = CompiledBlock(model._step, example, xla=True)
    functions: dict[str, tuple[Any, ...]] = {
        "block": (block.function, example, np.int32(1)),
        "predict": (predictor(model.classifier, shape, xla=True), np.zeros(shape, np.uint8)),
    }
    variables = model.state()
    state = {name: variable.numpy() for name, variable in variables.items()}
    names = {id(variable.handle): name for name, variable in variables.items()}
    programs = {}
    for name, (function, *arguments) in functions.items():
        concrete = function.get_concrete_function()
        for captured in concrete.captured_inputs:
            if id(captured) not in names:
                names[id(captured)] = f"constant/{len(names)}"
                state[names[id(captured)]] = captured.numpy()
        lowered = function.experimental_get_compiler_ir(
            *tf.nest.map_structure(tf.constant, arguments)
        )
        reads = [names[id(captured)] for captured in concrete.captured_inputs]
        writes = _writes(lowered("hlo"), len(parameters(tf.nest.flatten(arguments))), reads)
        programs[name] = {"text": _portable(lowered("stablehlo")), "reads": reads, "writes": writes}
    save_state(folder, state)
    description = {
        "method": method,
        "settings": {name: value for name, value in given.items() if name not in _LOCAL},
        "data": identity(data),
        "scalars": sorted(block.function.get_concrete_function().structured_outputs),
        "predict_batch": shape[0],
        "programs": programs,
    }
    write_json(folder / DESCRIPTION, description)
    return model


def _writes(hlo: str, arguments: int, reads: list[str]) -> dict[str, int]:
    """Each updated variable's place among the outputs, from the aliases in the module's header."""
    aliases = re.findall(r"\{(\d+)\}: \((\d+), \{\}", hlo.partition("\n")[0])
    return {reads[int(parameter) - arguments]: int(output) for output, parameter in aliases}


def _portable(text: str) -> str:
    if "custom_call" in text:
        raise UserError("This step calls code that only this machine's XLA may have.")
    return text


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    with as_command():
        flags = parse_flags(load_method(sys.argv[2]), sys.argv[3:])
        export(Path(sys.argv[1]), sys.argv[2], flags)
