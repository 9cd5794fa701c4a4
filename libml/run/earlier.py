"""What a run takes over from an earlier one: its weights by `--start_from`, or its folder."""

import contextlib
import glob
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from libml.core.configuration import Configuration
from libml.core.console import muted, note
from libml.core.errors import UserError
from libml.core.fields import as_flags
from libml.core.formats import current_format, former_defaults
from libml.core.settings import base_values
from libml.core.state import variables_in
from libml.data.dataset import Dataset
from libml.data.images import FALLBACK_SIDE
from libml.data.levels import FORMAT_2, Levels
from libml.data.loading import DataSettings
from libml.data.source import NO_CLASS, means_no_class
from libml.networks.classifier import Classifier
from libml.networks.weights import identity_of
from libml.store.checkpoints import Checkpoint, saved_in
from libml.store.folder import Experiment
from libml.store.records import damage_named, finished, read_record, records
from libml.store.sources import SOURCES_FILE, same_sources, write_sources

Load = Callable[[DataSettings], Dataset]
_LENGTHS = {"train_kimg", "epochs", "stop_kimg", "report_kimg"}
_OF_THE_STEP = "fit", "flip", "imbalance", "balance_classes"


def start_from(run: str, classifier: Classifier, classes: list[str]) -> None:
    """Take a run's averaged weights. Its last layer is taken only if it has the same classes."""
    saved = Checkpoint.find(run)
    classifier.start_from(saved.restore, with_head=saved.classes == classes)
    saved.restore(variables_in({"classifier/inputs": classifier.inputs}))  # They expect that input.
    if saved.classes != classes:
        note(f"{run} has other classes, so its last layer is not taken.")


def mention_finished(folder: Path, new: Experiment) -> None:
    """Of the same method and data's name, with the same settings but for the length."""
    for other in _namesakes(folder.parent, new):
        with contextlib.suppress(UserError), damage_named(other):
            run, reports = records(other)
            changed = {k for k, _ in run["changed"].items() ^ new.changed.items()}
            if not (finished(run, reports) and saved_in(other / "tf")) or changed - _LENGTHS:
                continue
            reasons = [f"another --{name}" for name in sorted(changed)]
            reasons += ["other images or labels"] * (run["data"] != new.data)
            if not same_sources(run["sources"], new.sources):
                reasons.append("other code or weights")
            note(
                "This run starts from the beginning. A finished one beside it had "
                f"{' and '.join(reasons) or 'another backbone or other bands'}. "
                f"To start from its weights, add {shlex.quote(f'--start_from={other}')}."
            )
            return


def earlier_run(
    parent: Path, new: Experiment, given: Configuration, load: Load
) -> tuple[str, dict[str, Any]]:
    """The name of a stored run that is this one under another hash, and its former defaults.

    It may be from before code and files were hashed, or its `--start_from` may be gone. If its
    defaults have changed since, it is taken up only if that makes no difference or it is
    unfinished. Otherwise a note says how to get it.
    """
    notes = []
    with contextlib.suppress(OSError):
        for other in () if (parent / new.folder_name()).exists() else _namesakes(parent, new):
            with contextlib.suppress(UserError), damage_named(other):
                (run, reports), settings = records(other), read_record(other)[1]
                stored = given.schema.recall(settings)
                former = {flag: stored[flag] for flag in given.differences(stored)}
                if not (stored and same_sources(run["sources"], new.sources)):
                    continue
                if not former.keys() <= _may_have_changed(run, given):
                    continue
                resumable = not finished(run, reports) and saved_in(other / "tf")
                kept = map(given.schema.base_flag, _OF_THE_STEP if resumable else ["fit"])
                flags = former | _other_former_settings(run, new)
                reading = _former_reading(run, new, given, flags, load)
                as_then = replace(new, data=run["data"], split=run["split"])
                if former.keys() <= set(kept) and _same_data(
                    run, as_then if resumable and reading else new
                ):
                    _take_up(other, new, former := former | reading)
                    return other.name, former
                if run["first_format"] < current_format() and (flags := flags | reading):
                    add = f"To use it and not a new run, add {shlex.join(as_flags(flags))}."
                    notes.append(f"{other} has earlier defaults. {add}")
    for text in notes:
        note(text)
    return "", {}


def _may_have_changed(run: dict[str, Any], given: Configuration) -> set[str]:
    """The flags that are left to a default which was another when the run began."""
    names = [*former_defaults(run["first_format"]), *["flip"] * (run["first_format"] < 3)]
    return set(map(given.schema.base_flag, names)) - given.given


def _former_reading(
    run: dict[str, Any], new: Experiment, given: Configuration, flags: dict[str, Any], load: Load
) -> dict[str, Any]:
    """The flag that reads the data as earlier formats did, if only that gives the run's."""

    def gives_it(settings: dict[str, Any]) -> bool:
        with contextlib.suppress(UserError), muted():
            data = load(DataSettings.of(given.for_parts() | base_values(settings)))
            return (data.source.digest, data.split_hash()) == (run["data"], run["split"])
        return False

    flag = given.schema.base_flag("reading")
    open_ = run["first_format"] < 3 and flag not in given.given and not _same_data(run, new)
    needed = open_ and gives_it(flags | {flag: FORMAT_2}) and not gives_it(flags)
    return {flag: FORMAT_2} if needed else {}


def _same_data(run: dict[str, Any], new: Experiment) -> bool:
    def facts(one: Mapping[str, Any]) -> list[Any]:
        levels = Levels(**one["levels"]).unusual()
        return [one["data"], one["split"], identity_of(one["backbone"]), levels]

    return facts(run) == facts(vars(new))


def _take_up(folder: Path, new: Experiment, former: dict[str, Any]) -> None:
    if former:
        note(f"This run keeps {shlex.join(as_flags(former))}, the default when it began.")
    if new.sources and not (folder / SOURCES_FILE).exists():
        with contextlib.suppress(UserError):
            write_sources(folder, new.sources)
        note(
            f"This run began before hashes of {' and '.join(s.name for s in new.sources.values())} "
            "were kept. If you have changed that since, pass --rerun=NAME."
        )


def _other_former_settings(run: dict[str, Any], new: Experiment) -> dict[str, Any]:
    """Those that name a folder only by way of its data or its features."""
    marks = any(means_no_class(name, NO_CLASS) for name in run["counts"]["labelled"])
    shrunk = run["shape"][:2] == [FALLBACK_SIDE] * 2 != list(new.shape[:2])
    former = {
        "no_class": ("", marks),
        "quantize": (False, "rounding" in new.backbone),
        "image_size": (FALLBACK_SIDE, shrunk),
    }
    return {name: value for name, (value, needed) in former.items() if needed}


def _namesakes(parent: Path, new: Experiment) -> list[Path]:
    """The runs in the folder of the same method and data's name, the newest first."""
    pattern = glob.escape(f"{new.dataset}_{new.method}_") + "?" * 10
    return sorted(parent.glob(pattern), key=lambda path: -path.stat().st_mtime)
