"""Trains and times an exported run through jaxlib, with the product's own sampler and evaluation.

It stops at the run's end or after --minutes, and saves the state that --resume goes on from.
"""

from __future__ import annotations

import argparse
import math
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.program import Program, identity, refuse_to_replace, save_state
from libml import Model, UserError
from libml.console import headed, say
from libml.data.dataset import Dataset
from libml.errors import as_command
from libml.evaluation import Evaluator, describe
from libml.files import digest, read_json, write_json
from libml.methods import load_method
from libml.run_folder import summary
from libml.workers import Workers

_RESULT = "replayed.json"
_BLOCK_SECONDS = 1.0


def replay(
    folder: Path, output: Path | None, resume: Path | None, minutes: float, data_dir: str
) -> None:
    """Go on from the state in `resume`, or else from the start."""
    deadline = time.monotonic() + 60 * minutes
    if output:
        refuse_to_replace(output)
    program = Program(folder, resume or folder)
    description = program.description
    model = load_method(description["method"])(**description["settings"], data_dir=data_dir)
    data = model._load()
    if identity(data) != description["data"]:
        raise UserError(f"{folder} was exported for other data than this {data.name}.")
    result = {name: description[name] for name in ("method", "settings")}
    result |= {"program": digest(description), "reports": [], "starts": []}
    if resume:
        earlier = read_json(resume / _RESULT)
        if earlier["program"] != result["program"]:
            raise UserError(f"{resume} holds the state of another export than {folder}.")
        result = earlier
    headed("Replayed", f"{description['method']} on {program.device}, {model.precision}")
    result["starts"].append(_train(program, model, data, result["reports"], deadline))
    if result["starts"][-1]["finished"]:
        result["accuracy"] = summary(result["reports"])
    for name, value in result["starts"][-1].items():
        say(f"{name}: {value}")
    if output:
        save_state(output, program.state())
        write_json(output / _RESULT, result)


def _train(
    program: Program, model: Model, data: Dataset, reports: list[dict[str, float]], deadline: float
) -> dict[str, Any]:
    """Run blocks, each while the next is gathered, and add to the reports. Returns the timings."""
    feed, total = model._feed(data), model.last_step(len(data.unlabeled))
    evaluate = Evaluator(program.predict, program.description["predict_batch"], data, Workers())
    step = int(program.state()["seen"]) // model.batch
    times: list[tuple[int, float]] = []  # Each block's steps and seconds.
    evaluations, count, length = [], 1, 1
    with ThreadPoolExecutor(max_workers=1) as gatherer:
        upcoming = gatherer.submit(feed.block, step, count)
        while step < total and (len(times) < 2 or time.monotonic() < deadline):
            started, arrays, end = time.monotonic(), upcoming.result(), step + count
            following = min(length, model.next_due(end, model.report_kimg) - end, total - end)
            upcoming = gatherer.submit(feed.block, end, following)
            scalars = program.block(arrays, count)
            if not math.isfinite(scalars["losses/total"]):
                raise UserError(f"Training diverged by step {end}.")
            times.append((count, time.monotonic() - started))
            length = min(max(int(_BLOCK_SECONDS * count / times[-1][1]), 1), feed.capacity)
            if end in (total, model.next_due(step, model.report_kimg)):
                started, scores = time.monotonic(), evaluate()
                evaluations.append(time.monotonic() - started)
                reports.append({"images": end * model.batch} | scalars | scores)
                say(f"kimg {end * model.batch // 1024}  accuracy: {describe(scores)}")
            step, count = end, following
    rates = [seconds / steps for steps, seconds in times[1:]]
    return {
        "device": program.device,
        "step": step,
        "finished": step == total,
        "seconds_a_step": statistics.median(rates) if rates else None,
        "seconds_training": sum(seconds for _, seconds in times),
        "seconds_an_evaluation": statistics.median(evaluations) if evaluations else None,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what benchmarks.export wrote")
    parser.add_argument("--output", type=Path, help="a new folder for the state and the results")
    parser.add_argument("--resume", type=Path, help="the --output of an earlier command")
    parser.add_argument("--minutes", type=float, default=8, help="counted from the command")
    parser.add_argument("--data_dir", default="", help="where the data set is on this machine")
    with as_command():
        replay(**vars(parser.parse_args()))
