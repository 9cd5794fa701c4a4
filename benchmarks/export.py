"""Writes a run's own compiled block and evaluation, for `replay` on a machine with no TensorFlow.

python -m benchmarks.export FOLDER METHOD [FLAGS]

The images go beside FOLDER, where other exports share them. The precision is
bfloat16 unless --precision says otherwise.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.program import DESCRIPTION, START, parameters, save_data
from libml import UserError, tf
from libml.config.flags import parse_flags
from libml.training.evaluation import batch_shape, compiled_predict
from libml.training.method import load_method
from libml.training.run import trainer_of
from libml.training.step.blocks import CompiledBlock
from libml.utils.errors import as_command
from libml.utils.files import write_json, write_npz

_LOCAL = "cache_dir", "data_dir", "train_dir"


def export(folder: Path, method: str, given: dict[str, Any], for_training: bool = True) -> None:
    """Export the run at its start. If it is not `for_training`, only the text of its block."""
    given = {"precision": "bfloat16"} | given
    trainer = trainer_of(load_method(method)(**given))
    step = trainer.build(data := trainer.load())
    example, shape = trainer.feed(data).block(0, 1), batch_shape(data, xla=True)
    block = CompiledBlock(step, example, xla=True)
    functions: dict[str, tuple[Any, ...]] = {"block": (block.function, example, np.int32(1))}
    if for_training:
        trainer.initialize(step, data)
        predict = compiled_predict(step.classifier, shape, xla=True)
        functions["predict"] = predict, np.zeros(shape, np.uint8)
    frozen = {
        f"frozen/{weight.path}": weight.value for weight in step.classifier.description.frozen
    }
    variables = step.variables() | frozen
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
    if for_training:
        write_npz(folder / START, state)
    description = {
        "method": method,
        "settings": {name: value for name, value in given.items() if name not in _LOCAL},
        "data": for_training and save_data(folder.parent, data),
        "scalars": sorted(block.function.get_concrete_function().structured_outputs),
        "predict_batch": shape[0],
        "programs": programs,
    }
    write_json(folder / DESCRIPTION, description)


def _writes(hlo: str, arguments: int, reads: list[str]) -> dict[str, int]:
    """Each updated variable's place among the outputs, from the aliases in the module's header."""
    aliases = re.findall(r"\{(\d+)\}: \((\d+), \{\}", hlo.partition("\n")[0])
    return {reads[int(parameter) - arguments]: int(output) for output, parameter in aliases}


def _portable(text: str) -> str:
    """With no MHLO. TensorFlow leaves in its copy, which JAX's CUDA plugin refuses."""
    text = re.sub(r"\bmhlo\.copy\b", "stablehlo.convert", text)  # To the same type.
    text = re.sub(
        r"\bmhlo\.erf (\S+) : (tensor<\w+>)", r"chlo.erf \1 : \2 -> \2", text
    )  # As in JAX.
    if foreign := re.search(r'custom_call|= "?mhlo\.\w+', text):
        raise UserError(f"This step has an op that only this XLA may know: {foreign[0]}.")
    return text


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    with as_command():
        flags = parse_flags(load_method(sys.argv[2]).fields(), sys.argv[3:])
        export(Path(sys.argv[1]), sys.argv[2], flags)
