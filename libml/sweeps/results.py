"""Reads the accuracies of runs: ours, and the original's experiment folders."""

import collections
import dataclasses
import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from libml.backend.tensorflow import tf
from libml.config.fields import BASE
from libml.config.settings import base_values, in_force
from libml.data.importers.flags import NONE
from libml.data.names import DatasetName
from libml.data.settings import DataSettings
from libml.store.best import best_report
from libml.store.folder import ARITHMETIC
from libml.store.manifest import PLACES
from libml.store.records import (
    ACCURACY_FILE,
    ARGS_FILE,
    MAP,
    RUN_FILE,
    StoredRun,
    damage_named,
    medians,
    run_folders,
)
from libml.store.sources import CODE, Fingerprints, differing_sources
from libml.training.defaults import is_uneven
from libml.training.evaluation import TOP5, tag
from libml.training.settings import RunSettings
from libml.utils.console import tell
from libml.utils.files import digest, read_json

NOT_RUN = "not run"
NO_VALIDATION = "no validation images"
SHARES_GROUPS = "shares groups with training"
CHOSEN = "test_at_best_valid"  # The test score of the report that was best on validation images.
# The flags that say how the files are read. A stored run is known by the hash of the data that
# they gave. A planned run has no such hash, so a table compares the flags that its sweep varies.
_READING = [
    flag
    for flag, field in DataSettings.fields().items()
    if not field.hashed and flag not in (*PLACES, "cache_dir", "label_list")
    if flag not in ("image_size", "names", "names_weights", "tags")  # Compared in other ways.
]
_GROUPING = "group_column", "group_pattern"  # Always shown, as the data's hash ignores groups.
Part = Literal["test", "validation"]  # The images whose accuracy a table has.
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
    run: StoredRun | None = None
    rerun: str = ""
    sources: Fingerprints = dataclasses.field(default_factory=dict)
    uneven: bool = False  # Whether its labels are.
    outdated: str = ""  # A note, if today's code is not what trained it.
    reading: dict[str, Any] = dataclasses.field(default_factory=dict)  # Its given _READING flags.

    @classmethod
    def of(
        cls, dataset: str, flags: dict[str, Any], values: dict[str, Any], **known: Any
    ) -> "Result":
        """From its data's name with the split's seed, its given flags, and all its values."""
        name = DatasetName.recorded(dataset)
        shown = {flag: value for flag, value in flags.items() if flag != "seed"}
        shown |= {flag: values[flag] for flag in _GROUPING if values[flag] not in ("", NONE)}
        if values["label_list"]:
            shown["label_list"] = _for_any_split(values["label_list"], name.seed)
        known["reading"] = {k: values[k] for k in _READING if values[k] != getattr(DataSettings, k)}
        return cls(str(dataclasses.replace(name, seed=None)), shown=shown, split=name.seed, **known)

    def showing(self, flags: Set[str]) -> "Result":
        """With those of its `reading` flags among the shown ones, where they set it apart."""
        more = {flag: value for flag, value in self.reading.items() if flag in flags}
        return dataclasses.replace(self, shown=(self.shown or {}) | more) if more else self

    def is_done_by(self, other: "Result") -> bool:
        """Whether this planned run is the other, on data of the same name."""
        return self.has_settings_of(other) and not differing_sources(self.sources, other.sources)

    def has_settings_of(self, other: "Result") -> bool:
        """The same, whatever their code and weights."""
        return (
            other.shown is not None
            and self.key == other.key
            and self.settings.items() <= (self.settings | other.settings).items()
        )

    @property
    def key(self) -> tuple[object, ...]:
        """What a planned run and its result surely have in common."""
        return self.dataset, self.method, self.split, self.seed

    @property
    def division(self) -> tuple[str, ...]:
        """Its label list, its groups and the `reading` flags that it shows. Repeats share them."""
        return tuple(str((self.shown or {}).get(flag, "")) for flag in ("label_list", *_READING))

    @functools.cached_property
    def code(self) -> str:
        """A short hash of the code that is the user's own or edited, if there is any."""
        own = {kind: one.hash or one.name for kind, one in self.sources.items() if kind in CODE}
        return digest(own)[:6] if own else ""


def _for_any_split(label_list: str, split: int | None) -> str:
    """The path as a sweep file here has it, with {split} where that number last stands."""
    path = os.path.relpath(Path(label_list).expanduser())
    return path if split is None else re.sub(rf"^(.*\D|){split}(?!\d)", r"\1{split}", path)


def varied_reading(plans: Iterable[Result]) -> set[str]:
    """The `reading` flags in which runs on the same data set differ."""
    first = dict[str, dict[str, Any]]()
    pairs = ((one.reading, first.setdefault(one.dataset, one.reading)) for one in plans)
    return {flag for own, other in pairs for flag, _ in own.items() ^ other.items()}


def by_key(results: Iterable[Result]) -> dict[tuple[object, ...], list[Result]]:
    """Any other key gives none."""
    found = collections.defaultdict(list)
    for result in results:
        found[result.key].append(result)
    return found


def find_results(roots: Sequence[Path], part: Part = "test") -> list[Result]:
    """The result of each of the `run_folders`."""
    results = []
    for folder in run_folders(roots):
        with damage_named(folder):
            results.append((_ours if (folder / RUN_FILE).exists() else _original)(folder, part))
    return results


def _ours(folder: Path, part: Part) -> Result:
    run, tags = StoredRun.read(folder), (tag(part), tag(part, MAP))
    scores, status = dict[str, float](), run.status
    if figures := [report[key] for report in run.reports for key in tags if key in report]:
        scores = medians(figures) | {"best": max(figures)}
        if tag(part, TOP5) in run.reports[-1]:
            scores[TOP5] = run.reports[-1][tag(part, TOP5)]
        if part == "test" and (chosen := best_report(run.reports)):
            scores[CHOSEN] = chosen["accuracy"]
    if part == "validation" and run.finished:
        status = "" if scores else NO_VALIDATION
    settings = _shaping(run.settings) | ({"quantize": True} if "rounding" in run.backbone else {})
    if counts := next(iter(run.groups.values()), None):  # A column can give groups with no flag.
        settings["groups"] = counts.name
    for kind, (name, contents) in run.sources.items():
        settings[f"{kind}_{'hash' if contents else 'name'}"] = contents[:10] or name
    return Result.of(
        run.dataset,
        run.flags,
        run.values,
        data=run.data,
        method=run.method,
        settings=settings,
        status=status,
        scores=scores,
        seed=run.values["seed"],
        extent=Extent(run.images, run.pool, sum(run.counts.get("test", {}).values()), run.jpeg),
        run=run,
        rerun=run.values["rerun"],
        sources=run.sources,
        uneven=is_uneven(run.counts["labelled"].values()),
    )


def _shaping(stored: dict[str, Any]) -> dict[str, Any]:
    """Without the seed, places on the disk, and settings that others keep from being read."""
    fields = RunSettings.fields()
    hashed = {name for name in in_force(fields, base_values(stored)) if fields[name].hashed}
    kept = (hashed - {"seed"}) | {"image_size", "names", "tags", *ARITHMETIC}
    return {
        flag: value
        for flag, value in stored.items()
        if (name := flag.removeprefix(BASE)) in kept or name not in fields or BASE + flag in stored
    }


def _original(folder: Path, part: Part) -> Result:
    settings = read_json(folder / ARGS_FILE)
    method = folder.name.split(f"_{min(settings)}")[0]  # The rest of the name is the settings.
    dataset, split = f"? ({folder.parent.name})", None  # If moved, it has lost its data's name.
    for parent in folder.parents:
        if match := _ORIGINAL_DATA.fullmatch(parent.name):
            name, augment, seed, labels, valid = match.groups("")
            dataset, split = name + labels + valid, int(seed) if seed else None
            settings |= {"augment": augment, "under": folder.parent.relative_to(parent).as_posix()}
            break
    if accuracies := list(_event_accuracies(folder / "tf", tag(part))):
        scores = medians(accuracies)
    else:
        has_summary = part == "test" and (folder / ACCURACY_FILE).exists()
        stored = read_json(folder / ACCURACY_FILE) if has_summary else {}
        scores = {name: float(value) for name, value in stored.items()}
    state = "original" if scores else "no report yet"
    return Result(dataset, "", method, settings, None, state, split, scores)


def _event_accuracies(folder: Path, wanted: str) -> Iterator[float]:
    for path in sorted(folder.glob("events.out.tfevents.*")):
        try:
            for event in tf.compat.v1.train.summary_iterator(str(path)):
                for value in event.summary.value:
                    if value.tag == wanted:
                        in_tensor = value.HasField("tensor")
                        yield (
                            float(tf.make_ndarray(value.tensor))
                            if in_tensor
                            else value.simple_value
                        )
        except tf.errors.OpError:  # A killed job leaves half a record at the end.
            tell(f"note: {path} is damaged; it counts up to that point.")
