"""Trains and times an exported run through jaxlib, with the product's own sampler and evaluation.

It stops at the run's end or after --minutes, and the same command goes on. Each minute it saves its
variables in OUTPUT/state.npz, and its reports and timings in OUTPUT/replayed.json.
"""

from __future__ import annotations

import argparse
import functools
import json
import math
import statistics
import time
from pathlib import Path
from typing import Any

from benchmarks.program import DESCRIPTION, START, Program, load_data
from libml import UserError
from libml.backend.workers import Workers
from libml.store.records import summary
from libml.training.evaluation import Evaluator, describe
from libml.training.method import load_method
from libml.training.pacing import paced
from libml.training.run import trainer_of
from libml.utils.console import headed, say
from libml.utils.errors import as_command
from libml.utils.files import digest, read_json, read_npz, write_json, write_npz

RESULT, STATE = "replayed.json", "state.npz"
_SAVE_SECONDS = 60.0


def replay(folder: Path, output: Path, minutes: float, timed_only: bool = False) -> None:
    """Train on from what `output` holds, if anything. A `timed_only` run ends after its minutes."""
    started, description = time.monotonic(), read_json(folder / DESCRIPTION)
    state, result = _so_far(folder, output, description)
    trainer = trainer_of(load_method(description["method"])(**description["settings"]))
    length, precision = trainer.settings.step.length, trainer.configuration.values["precision"]
    data, program = load_data(folder.parent / description["data"]), Program(folder, state)
    evaluate = Evaluator(program.predict, description["predict_batch"], data, Workers())
    headed("Replayed", f"{description['method']} on {program.device}, {precision}")
    result |= {"device": program.device, "platform": program.platform, "precision": precision}
    result["steps"] = total = length.last_step(len(data.unlabeled))
    saved, rates = time.monotonic(), list[float]()
    deadline = (saved if timed_only else started) + 60 * minutes

    def save() -> None:
        result["seconds_a_step"] = statistics.median(rates[1:] or rates)
        result["accuracy"] = summary(result["reports"])
        write_npz(output / STATE, program.state() | {RESULT: json.dumps(result)})
        write_json(output / RESULT, result)

    due = functools.partial(length.next_due, period_kimg=length.report_kimg)
    blocks = paced(program.block, trainer.feed(data), range(result["step"], total), due, Workers())
    for end, scalars, seconds in blocks:
        if not math.isfinite(scalars["losses/total"]):
            raise UserError(f"Training diverged by step {end}.")
        if end in (total, due(result["step"])) and not timed_only:
            scores = evaluate(last=end == total)
            result["reports"].append({"images": end * length.batch} | scalars | scores)
            say(f"kimg {end * length.batch // 1024}  accuracy: {describe(result['reports'][-1])}")
        rates.append(seconds / (end - result["step"]))
        result |= {"step": end, "seconds": result["seconds"] + seconds}
        over = len(rates) > 1 and time.monotonic() >= deadline
        result["finished"] = end == total or (over and timed_only)
        if over or result["finished"] or time.monotonic() - saved >= _SAVE_SECONDS:
            save()
            saved = time.monotonic()
        if over:
            break
    write_json(output / RESULT, result)  # Also if a kill came between the two files of the end.


def _so_far(
    folder: Path, output: Path, description: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The variables, and the result that goes with them."""
    if not (output / STATE).exists():
        run = {name: description[name] for name in ("method", "settings")}
        fresh = {"program": digest(description), "reports": [], "step": 0, "seconds": 0.0}
        return read_npz(folder / START), run | fresh
    state = read_npz(output / STATE)
    result = json.loads(state.pop(RESULT).item())
    if result["program"] != digest(description):
        raise UserError(f"{output} holds the state of another export than {folder}.")
    return state, result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what benchmarks.export wrote")
    parser.add_argument("output", type=Path, help="a folder for the state and the results")
    parser.add_argument("--minutes", type=float, default=8, help="counted from the command")
    parser.add_argument("--timed_only", action="store_true", help="no reports, and no compile time")
    with as_command():
        replay(**vars(parser.parse_args()))
