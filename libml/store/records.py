"""Reads run folders: where they are, what they record, and how far their runs have come."""

import contextlib
import statistics
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from libml.augment.views import AugmentSettings
from libml.core.console import muted, tell, warn
from libml.core.errors import UserError, explained
from libml.core.files import read_json
from libml.core.formats import BASE, former_defaults, upgraded
from libml.core.places import without_places
from libml.core.receipts import keep, kept
from libml.core.settings import base_values, in_force
from libml.data.dataset import Dataset
from libml.data.loading import DataSettings, find_reader, load_data
from libml.data.names import DatasetName
from libml.data.readers.tfds import TfdsReader
from libml.networks.settings import NetworkSettings
from libml.store.checkpoints import Checkpoint
from libml.store.sources import FILES, read_sources

RUN_FILE = Path("args/run.json")
BASELINE = "supervised"  # The method that learns from the labels alone.
ARGS_FILE = Path("args/args.json")
LABELED_FILE = Path("args/labeled.json")
ACCURACY_FILE = Path("stats/accuracy.json")
NO_TEST = "no test images"
REPORTS_FILE = Path("stats/reports.json")
MAP = "mean_average_precision"  # With tags, reports have this in place of the accuracy.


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
    return "" if summary(reports) else NO_TEST


def records(folder: Path) -> tuple[dict[str, Any], list[dict[str, float]]]:
    """The run.json and the reports of one of our runs."""
    run, _ = read_record(folder)
    return run, read_json(folder / REPORTS_FILE) if (folder / REPORTS_FILE).exists() else []


def with_places(saved: Checkpoint) -> Checkpoint:
    """With the paths that it leaves out, if it is still in its run's folder."""
    if not (saved.run / RUN_FILE).exists():
        return saved
    with damage_named(saved.run):
        run, settings = read_record(saved.run)

    def restored(own: dict[str, Any], whole: dict[str, Any]) -> dict[str, Any]:
        brief = without_places(whole)
        return {k: whole[k] if k in brief and brief[k] == v else v for k, v in own.items()}

    backbone = restored(saved.backbone, run["backbone"])
    return replace(saved, settings=restored(saved.settings, settings), backbone=backbone)


def settings_from_anywhere(saved: Checkpoint) -> dict[str, Any]:
    """A checkpoint's, with the whole paths that its run's folder records, if they still exist."""
    run = saved.run
    if not (run / RUN_FILE).exists():
        return saved.settings
    with damage_named(run):
        places = read_record(run)[0]["starts"][-1]["data"]
    settings = DataSettings.of(saved.settings | places)
    with contextlib.suppress(UserError):
        if not isinstance(find_reader(settings)[1], TfdsReader):
            return saved.settings | {
                BASE * (BASE + k in saved.settings) + k: v for k, v in places.items()
            }
    return saved.settings


def own_data(saved: Checkpoint, download: bool) -> Dataset | None:
    """What the run was trained on, if that can be found and is unchanged."""
    with contextlib.suppress(UserError), damage_named(saved.run), muted():
        run, settings = read_record(saved.run)[0], settings_from_anywhere(saved)
        own, sides = DataSettings.of(settings), NetworkSettings.of(settings).sides()
        if download or not isinstance(find_reader(own)[1], TfdsReader):
            data = load_data(own, sides=sides, shape=saved.shape)
            if (data.source.digest, data.split_hash()) == (run["data"], run["split"]):
                return data
    return None


def remember_latest(run: Path) -> None:
    """From now on, the folder above it stands for this run, unless it is that one's baseline."""
    parent = run.resolve().parent
    with contextlib.suppress(UserError), damage_named(run):
        latest = parent / (kept("latest", str(parent)) or run.name)
        own, other = read_record(run)[0], read_record(latest)[0]
        same_data = all(own[key] == other[key] for key in ("data", "split"))
        if same_data and own["method"] == BASELINE != other["method"]:
            return
    keep("latest", str(parent), run.name)


def one_run(place: Path) -> Path:
    """The place itself, or for a folder of runs the one that was last trained or asked for."""
    runs = sorted(path.parent.parent for path in place.glob(f"*/{ARGS_FILE.as_posix()}"))
    if len(runs) > 1:
        runs = [run for run in runs if run.name == kept("latest", str(place.resolve()))]
    if runs:
        tell(f"Using {runs[0]}, the latest run there.")
    return runs[0] if runs else place


def warn_if_unfinished(run: Path) -> None:
    """For commands that take a run folder's newest checkpoint."""
    if (run / RUN_FILE).exists() and not finished(*records(run)):
        warn(f"{run} is unfinished. Its newest checkpoint is used.")


def read_record(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """A run's run.json and args.json, in today's format. The second may not be written yet."""
    run = read_json(folder / RUN_FILE)
    run = {"backbone": {}, "levels": {}, "first_format": run["format"]} | run
    stored = read_json(folder / ARGS_FILE) if (folder / ARGS_FILE).exists() else {}
    settings = upgraded(stored, run["format"], folder)  # It refuses a later format.
    settings = settings if stored else {}
    run["sources"] = read_sources(folder, run, settings)
    if run["format"] < 3 and settings:
        _to_format_3(run, settings)
    return run, settings


def _to_format_3(run: dict[str, Any], settings: dict[str, Any]) -> None:
    """What was a default then takes a flag now, and files no longer count by their paths."""

    def flag(name: str) -> str:
        return BASE * (BASE + name in settings) + name

    values = in_force(DataSettings.fields(), base_values(settings))
    values |= {"fall_back": False} if settings[flag("guide")] else {}
    former = {k: v for k, v in former_defaults(run["format"]).items() if values.get(k) == v}
    run["flags"] |= {flag(name): value for name, value in former.items()}
    run["changed"] = {k: v for k, v in run["changed"].items() if k not in map(flag, FILES)}
    augment, name = AugmentSettings.of(settings), DatasetName.recorded(run["dataset"]).name
    if augment.flipped_before_format_3(name) and "flip" in in_force(
        augment.fields(), base_values(settings)
    ):
        for record in settings, run["changed"], run["flags"]:
            record[flag("flip")] = True


def medians(accuracies: Sequence[float]) -> dict[str, float]:
    """The original's summary: the median of the last 1, 10, 20 and 50 reports, or of all."""
    return {f"last{n:02d}": statistics.median(accuracies[-n:]) for n in (1, 10, 20, 50)}


def on_the_test_set(reports: Sequence[dict[str, float]]) -> list[float]:
    """Each report's accuracy, or with tags its mean average precision."""
    return [report[key] for report in reports for key in ("accuracy", MAP) if key in report]


def summary(reports: Sequence[dict[str, float]]) -> dict[str, float]:
    """Their medians; none if there are no test images."""
    return medians(scores) if (scores := on_the_test_set(reports)) else {}
