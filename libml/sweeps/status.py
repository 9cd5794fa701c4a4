"""Whether each run of a sweep is waiting, running, finished or failed."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from libml.data.importers.tfds import TfdsImporter
from libml.data.loading import find_importer, load_data
from libml.data.settings import DataSettings
from libml.store.checkpoints import saved_in
from libml.store.records import has_runs
from libml.sweeps.attempts import Attempt
from libml.sweeps.results import SHARES_GROUPS, Part, Result, by_key, find_results
from libml.sweeps.slurm import Tasks, queue
from libml.sweeps.sweep_file import PlannedRun, part_shown
from libml.training.identity import edits_from
from libml.utils.console import muted
from libml.utils.errors import UserError
from libml.utils.locks import is_held

WAITING, RUNNING, FINISHED, FAILED = STATES = "waiting", "running", "finished", "failed"
_TAIL = 20_000  # Bytes of a log.


class RunStatus(NamedTuple):
    """Of one run."""

    kind: str
    detail: str  # Its progress, its result or its cause.
    to_do: bool  # Whether it is unfinished, and nothing is going to train it.


def states(runs: Sequence[PlannedRun]) -> list[RunStatus]:
    """In their order. Slurm is asked only if an unfinished run was given to it."""
    attempts, part = list(map(Attempt.of, runs)), part_shown(runs)
    results, tasks = list(_results(runs)), Tasks()
    pairs = zip(attempts, results, strict=True)
    if submitted := [one for one, result in pairs if one and one.task and not _is_finished(result)]:
        tasks = queue(submitted)
        results = list(_results(runs))  # One may have finished, and left the queue, meanwhile.
    return [_state(part, *each, tasks) for each in zip(runs, results, attempts, strict=True)]


def _state(
    part: Part, run: PlannedRun, result: Result | None, attempt: Attempt | None, tasks: Tasks
) -> RunStatus:
    if result and _is_finished(result):
        score = result.scores and f"{result.scores['last01']:.2f} on the {part} images"
        shared = f" ({SHARES_GROUPS})" if score and result.run and result.run.caveat(part) else ""
        return RunStatus(FINISHED, f"{score or ''}{shared}", to_do=False)
    done = _progress(result)
    if attempt and (attempt.cluster, attempt.task) in tasks:
        state, place = tasks[attempt.cluster, attempt.task]
        if state in ("RUNNING", "COMPLETING"):
            return RunStatus(
                RUNNING, f"{done or 'starting'}; task {attempt.task} on {place}", False
            )
        return RunStatus(WAITING, f"{done or 'queued'}; task {attempt.task}: {place}", False)
    if result and result.run and is_held(result.run.folder / ".lock"):
        return RunStatus(RUNNING, done or "starting", to_do=False)
    if attempt and (cause := attempt.cause or _cause(run.train_dir() / attempt.log)):
        return RunStatus(FAILED, f"{cause.rstrip('.')}; {done or 'nothing saved'}", to_do=True)
    return RunStatus(WAITING, f"stopped; {done}" if done else "not started", to_do=True)


def _is_finished(result: Result | None) -> bool:
    return bool(result and result.run and result.run.finished)


def _progress(result: Result | None) -> str:
    if not (result and result.run):
        return ""
    saved = [int(path.stem.partition("-")[2]) for path in saved_in(result.run.folder / "tf")]
    return f"{100 * saved[-1] // result.run.images}% saved" if any(saved) else ""


def _cause(log: Path) -> str:
    """Of a task that has ended. Nothing if it did its work, as on data that has changed since."""
    try:
        with log.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL, 0))
            text = file.read().decode(errors="replace")
    except OSError:
        return "It left the queue before it began"
    text = text.rpartition("\nMethod ")[2]  # The last start.
    if re.search(r"\nFolder .*(\n .*)*\s*$", text):
        return ""
    # Our own message, else Python's, else why Slurm ended it, else how it ended.
    slurms = r"(?:slurmstepd.*?|\[[-0-9T:.]+\] )error: (.*)"  # Since 25.05 a time comes first.
    patterns = "^error: (.*)", r"^([\w.]+(?:Error|Exception): .*)", slurms
    found = (re.findall(one, text, re.MULTILINE) for one in (*patterns, "^srun: error: (.*)"))
    return f"{next(filter(None, found), ['It ended with no message'])[-1].rstrip('.')} (see {log})"


def _results(runs: Sequence[PlannedRun]) -> Iterator[Result | None]:
    """Each one's folder, if it has begun on the data as that is now."""
    homes = filter(has_runs, {run.train_dir() for run in runs})
    found = {home: by_key(find_results([home], part_shown(runs))) for home in homes}
    digest_of, edits = functools.cache(_digest), functools.cache(edits_from)
    for run in runs:
        planned = functools.cache(functools.partial(run.planned, edits=edits))
        near = found.get(run.train_dir())
        own = [
            result
            for result in (near[planned(False).key] if near else ())
            if result.rerun == run.settings.get("rerun", "")
            if planned(result.uneven).is_done_by(result)
        ]
        if own:
            settings = run.trainer.settings
            data, split = digest_of(tuple(vars(settings.data).items()), settings.sides)
            own = [r for r in own if r.run and data in ("", r.data) and split in ("", r.run.split)]
        yield max(own, key=_is_finished, default=None)


def _digest(flags: tuple[tuple[str, object], ...], sides: tuple[int, ...]) -> tuple[str, str]:
    """Of the data, and of its split, which also depends on a label list and on groups.

    Nothing for a published set, which does not change, or for data that is not here.
    """
    with contextlib.suppress(UserError), muted():
        settings = DataSettings.of(dict(flags))
        if settings.label_list or not isinstance(find_importer(settings)[1], TfdsImporter):
            data = load_data(settings, sides=sides)
            return data.source.digest, data.split_hash()
    return "", ""
