"""Reads the accuracies of runs: ours, and the original's experiment folders."""

import dataclasses
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from libml.backend import tf
from libml.console import warn
from libml.data.names import DatasetName
from libml.errors import LaterFormat, UserError, explained
from libml.files import read_json
from libml.run_folder import (
    ACCURACY_FILE,
    ARGS_FILE,
    FORMAT,
    REPORTS_FILE,
    RUN_FILE,
    medians,
    summary,
)

NOT_RUN = "not run"
# The original's data folder: name, augmentation tokens, optional split, validation size.
_ORIGINAL_DATA = re.compile(r"(\w+)\.([a-z][\w.]*?)(?:\.(\d+)(@\d+))?(-\d+)")


class Extent(NamedTuple):
    """What a run's settings do not tell."""

    images: int  # Labelled images in the whole run.
    pool: int
    test: int
    jpeg: bool


@dataclass(frozen=True)
class Result:
    """One run. Runs that differ only in `split`, `seed` and `scores` repeat one experiment."""

    dataset: str  # Without the split's seed.
    data: str  # Hash of the images; empty for the original's runs.
    method: str
    settings: dict[str, Any]  # All that set it apart, but the seed.
    shown: dict[str, Any] | None  # The same in brief, if the run recorded that.
    status: str  # "", "unfinished", "original", or why there are no scores.
    split: int | None
    scores: dict[str, float]  # last01 and the rest; empty if `status` says why.
    seed: int = 0
    extent: Extent | None = None  # Of our own runs, once they have started.
    folder: Path | None = None

    @classmethod
    def of(cls, run: dict[str, Any], status: str, **more: Any) -> "Result":
        """From the method, dataset, data, changed and flags of a run.json."""
        name = DatasetName.parse(run["dataset"])
        changed, flags = (
            {k: v for k, v in run[key].items() if k != "seed"} for key in ("changed", "flags")
        )
        dataset, seed = str(dataclasses.replace(name, seed=None)), run["changed"].get("seed", 0)
        known = dataset, run["data"], run["method"], changed, flags, status, name.seed
        return cls(*known, **{"scores": {}, "seed": seed} | more)

    def repeats(self, other: "Result") -> bool:
        """Whether both are the same run, on data of the same name."""
        names = "dataset", "method", "settings", "split", "seed"
        return all(getattr(self, name) == getattr(other, name) for name in names)


def find_results(roots: Sequence[Path]) -> list[Result]:
    """The result of each of the `run_folders`."""
    results = []
    for folder in run_folders(roots):
        with damage_named(folder):
            results.append(_ours(folder) if (folder / RUN_FILE).exists() else _original(folder))
    return results


def damage_named(folder: Path) -> AbstractContextManager[None]:
    """For reading a run's records."""
    damage = KeyError, TypeError, ValueError, AttributeError
    return explained(f"The records of the run {folder} are damaged", *damage)


def run_folders(roots: Sequence[Path]) -> list[Path]:
    """Every run at or under the folders, once each."""
    folders: set[Path] = set()
    for root in roots:
        found = {path.parent.parent.resolve() for path in root.rglob(ARGS_FILE.as_posix())}
        if not found:
            cause = f"has no run (no {ARGS_FILE} under it)" if root.is_dir() else "is not a folder"
            raise UserError(f"{root} {cause}.")
        folders |= found
    return sorted(folders)


def has_runs(root: Path) -> bool:
    """Whether there is a run at or under the folder."""
    return any(root.rglob(ARGS_FILE.as_posix()))


def finished(run: dict[str, Any], reports: list[dict[str, float]]) -> bool:
    """Whether the run has reported its last step."""
    return bool(reports) and reports[-1]["images"] >= run["images"]


def status(run: dict[str, Any], reports: list[dict[str, float]]) -> str:
    """What sets a run apart from one that has its final test accuracy."""
    if not reports:
        return "no report yet"
    if not finished(run, reports):
        return "unfinished"
    return "" if summary(reports) else "no test images"


def records(folder: Path) -> tuple[dict[str, Any], list[dict[str, float]]]:
    """The run.json and the reports of one of our runs."""
    run = read_json(folder / RUN_FILE)
    if run["format"] > FORMAT:
        raise LaterFormat(folder)
    return run, read_json(folder / REPORTS_FILE) if (folder / REPORTS_FILE).exists() else []


def warn_if_unfinished(run: Path) -> None:
    """For commands that take a run folder's newest checkpoint."""
    if (run / RUN_FILE).exists() and not finished(*records(run)):
        warn(f"{run} is unfinished. Its newest checkpoint is used.")


def _ours(folder: Path) -> Result:
    run, reports = records(folder)
    if scores := summary(reports):
        scores["best"] = max(report["accuracy"] for report in reports)
    test = sum(run["counts"].get("test", {}).values())
    extent = Extent(run["images"], run["pool"], test, run["jpeg"])
    return Result.of(run, status(run, reports), scores=scores, extent=extent, folder=folder)


def _original(folder: Path) -> Result:
    settings = read_json(folder / ARGS_FILE)
    method = folder.name.split(f"_{min(settings)}")[0]  # The rest of the name is the settings.
    dataset, split = f"? ({folder.parent.name})", None  # If moved, it has lost its data's name.
    for parent in folder.parents:
        if match := _ORIGINAL_DATA.fullmatch(parent.name):
            name, augment, seed, labels, valid = match.groups("")
            dataset, split = name + labels + valid, int(seed) if seed else None
            settings |= {"augment": augment, "under": folder.parent.relative_to(parent).as_posix()}
            break
    if accuracies := list(_event_accuracies(folder / "tf")):
        scores = medians(accuracies)
    else:
        stored = read_json(folder / ACCURACY_FILE) if (folder / ACCURACY_FILE).exists() else {}
        scores = {name: float(value) for name, value in stored.items()}
    state = "original" if scores else "no report yet"
    return Result(dataset, "", method, settings, None, state, split, scores)


def _event_accuracies(folder: Path) -> Iterator[float]:
    for path in sorted(folder.glob("events.out.tfevents.*")):
        try:
            for event in tf.compat.v1.train.summary_iterator(str(path)):
                for value in event.summary.value:
                    if value.tag == "accuracy":
                        in_tensor = value.HasField("tensor")
                        yield (
                            float(tf.make_ndarray(value.tensor))
                            if in_tensor
                            else value.simple_value
                        )
        except tf.errors.OpError:  # A killed job leaves half a record at the end.
            print(f"note: {path} is damaged; it counts up to that point.", file=sys.stderr)
