"""Which runs a table may average: those of one experiment, each split and seed once."""

import collections
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from libml.sweeps.outdated import OLDER
from libml.sweeps.results import NOT_RUN, Result


class Repeats(NamedTuple):
    """Independent runs of one experiment, and what a reader should know of their choice."""

    runs: list[Result]
    notes: list[str]

    @property
    def outdated(self) -> str:
        """They all have the same code, so one that is known to be current speaks for the rest."""
        return min(run.outdated for run in self.runs)

    @property
    def is_final(self) -> bool:
        """Whether they are finished, and not known to be of older code."""
        return self.runs[0].status in ("", "original") and self.outdated != OLDER


def grouped(results: list[Result]) -> Iterator[Repeats]:
    """Runs that differ in any setting are apart, and so are unfinished and finished ones."""
    experiments = collections.defaultdict(list)
    for run in sorted(results, key=lambda run: run.rerun):
        settings = json.dumps(run.settings, sort_keys=True)
        key = run.dataset, run.method, run.data, settings, run.division, run.status
        experiments[key].append(run)
    for _, runs in sorted(experiments.items()):
        yield from _independent(runs)


def _independent(runs: list[Result]) -> Iterator[Repeats]:
    """A copy is left out. The same run with another result, as after an edit, gets its own row."""
    copies = collections.defaultdict(list)
    for run in runs:
        copies[_draw(run), json.dumps(run.scores)].append(run)
    contested = len({draw for draw, _ in copies}) < len(copies)
    rows, earlier = collections.defaultdict(list), collections.Counter[Any]()
    for (draw, _), same in copies.items():
        rerun = same[0].rerun if contested else ""
        rows[rerun, earlier[rerun, draw]].append(same)
        earlier[rerun, draw] += 1
    for (rerun, number), members in sorted(rows.items()):
        left_out = sum(len(same) - 1 for same in members) * (runs[0].status != NOT_RUN)
        notes = {
            f"rerun {rerun}": rerun,
            f"repeat {number}": number,
            f"{left_out} cop{'y' if left_out == 1 else 'ies'} left out": left_out,
        }
        yield Repeats([same[0] for same in members], [text for text, on in notes.items() if on])


def _draw(run: Result) -> tuple[Any, ...]:
    """What is random in a run. The original has no seed, so only its results tell copies."""
    return run.split, json.dumps(run.scores) if run.shown is None else run.seed
