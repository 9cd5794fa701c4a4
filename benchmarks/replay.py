"""Trains and times an exported run through jaxlib, with the product's own sampler and evaluation.

It stops at the run's end or after --minutes, and the same command goes on. Each minute it saves its
variables in OUTPUT/state.npz, and its reports and timings in OUTPUT/replayed.json.
"""

from __future__ import annotations

import argparse
import json
import math
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.program import DESCRIPTION, START, Program, load_data, save_arrays
from libml import UserError
from libml.core.console import headed, say
from libml.core.errors import as_command
from libml.core.files import digest, read_json, read_npz, write_json
from libml.data.feed import Feed
from libml.distribute.workers import Workers
from libml.model import load_method, trainer_of
from libml.run.evaluation import Evaluator, describe
from libml.run.records import summary
from libml.step.length import LengthSettings

RESULT, STATE = "replayed.json", "state.npz"
_BLOCK_SECONDS, _SAVE_SECONDS = 1.0, 60.0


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
        save_arrays(output / STATE, program.state() | {RESULT: json.dumps(result)})
        write_json(output / RESULT, result)

    for end, scalars, seconds in _blocks(
        program, length, trainer.feed(data), result["step"], total
    ):
        if end in (total, length.next_due(result["step"], length.report_kimg)) and not timed_only:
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


def _blocks(
    program: Program, length: LengthSettings, feed: Feed, step: int, total: int
) -> Iterator[tuple[int, dict[str, float], float]]:
    """Run each block while the next is gathered; yield its end, scalars and seconds."""
    count, longest = 1, 1
    with ThreadPoolExecutor(max_workers=1) as gatherer:
        upcoming = gatherer.submit(feed.block, step, count)
        while step < total:
            started, arrays, end = time.monotonic(), upcoming.result(), step + count
            following = min(longest, length.next_due(end, length.report_kimg) - end, total - end)
            upcoming = gatherer.submit(feed.block, end, following)
            scalars = program.block(arrays, count)
            if not math.isfinite(scalars["losses/total"]):
                raise UserError(f"Training diverged by step {end}.")
            seconds = time.monotonic() - started
            yield end, scalars, seconds
            longest = min(max(int(_BLOCK_SECONDS * count / seconds), 1), feed.capacity)
            step, count = end, following


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what benchmarks.export wrote")
    parser.add_argument("output", type=Path, help="a folder for the state and the results")
    parser.add_argument("--minutes", type=float, default=8, help="counted from the command")
    parser.add_argument("--timed_only", action="store_true", help="no reports, and no compile time")
    with as_command():
        replay(**vars(parser.parse_args()))
