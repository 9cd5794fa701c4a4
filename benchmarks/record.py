"""Notes a sweep's finished runs in results/NAME.json, from which the results page is made.

python -m benchmarks.record runs/NAME.toml [DIR] [--outputs] [--validation]

Run it on the machine that trained them, before their folders are copied: a run's minutes reach from
its start to the time of its last report's file. Runs that are not under DIR keep their entries.
Long-tailed runs get their balanced accuracy. Runs with no test set are scored on validation images,
and with --validation so are all: that is for a sweep that chooses a setting.
--outputs adds the entropy and the t-SNE of each network's outputs.
"""

import argparse
import datetime
import functools
import os
import re
from pathlib import Path
from typing import Any

from libml.inference.saved_run import SavedRun
from libml.report.findings import mean_entropy, outputs_by_part, tsne
from libml.report.runs import ReportedRun
from libml.store.records import NO_TEST, REPORTS_FILE
from libml.sweeps.sweep_file import read_sweep
from libml.sweeps.table import gather
from libml.training.evaluation import tag
from libml.utils.errors import UserError, as_command
from libml.utils.files import read_json, write_json

RESULTS = Path(__file__).parents[1] / "results"
DONE = "", NO_TEST  # The statuses of finished runs.


def record(
    sweep: Path,
    folders: list[Path],
    outputs: bool,
    validation: bool = False,
    results: Path = RESULTS,
) -> None:
    """An entry for each run of the sweep, by its command; None until it has finished."""
    path, runs = results / f"{sweep.stem}.json", read_sweep(sweep, [])
    earlier, found = read_json(path) if path.exists() else {}, gather(folders, runs)
    entries = {}
    for run in runs:
        command, planned = run.command(), functools.cache(run.planned)
        entries[command] = earlier.get(command)
        for result in found:
            done = result.status in DONE and planned(result.uneven).is_done_by(result)
            if result.run and done:
                trained = ReportedRun(result.run)
                entry = _entry(trained, validation)
                entries[command] = entry | (_outputs(trained) if outputs else {})
    write_json(path, entries)


def _entry(run: ReportedRun, validation: bool) -> dict[str, Any]:
    start, *resumed = run.record.starts
    began = datetime.datetime.fromisoformat(start["time"]).timestamp()
    minutes = ((run.folder / REPORTS_FILE).stat().st_mtime - began) / 60
    library = f"TensorFlow {start['packages']['tensorflow']}"
    part = "test" if tag("test", "") in run.reports[-1] and not validation else "validation"
    measure = tag(part, "balanced" if run.settings["long_tail"] else "")
    return {
        "accuracy": " ".join(f"{report[measure]:.2f}" for report in run.reports),
        "steps": run.record.images // run.settings["batch"],
        "minutes": None if resumed else round(minutes, 1),
        "hardware": f"{_processor()}; {start['device']}; {library}",
    }


def _outputs(run: ReportedRun) -> dict[str, Any]:
    if not run.was_trained_on(data := run.data("")):
        raise UserError(f"The data of {run.folder} has changed.")
    outputs = outputs_by_part(SavedRun(run.folder), data, "test")
    logits = {name: part.outputs.logits for name, part in outputs.items()}
    points, labels = tsne(logits["test"], data.source.test_labels) or ([], [])
    return {
        "entropy": {name: float(f"{mean_entropy(rows):.3g}") for name, rows in logits.items()},
        "tsne": " ".join(f"{x:.1f},{y:.1f},{k}" for (x, y), k in zip(points, labels, strict=True)),
    }


def _processor() -> str:
    text = Path("/proc/cpuinfo").read_text()
    name = re.findall(r"^model name\s*: (.*)", text, re.MULTILINE)[:1] or ["processor"]
    vectors = "AVX-512" if "avx512f" in text else "AVX2" if "avx2" in text else "no AVX2"
    cores = len(os.sched_getaffinity(0))
    return f"{cores} core{'s' * (cores > 1)} of {name[0]} ({vectors})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sweep", type=Path)
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--outputs", action="store_true")
    parser.add_argument("--validation", action="store_true")
    with as_command():
        record(**vars(parser.parse_args()))
