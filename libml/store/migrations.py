"""Brings what earlier releases stored up to today's format, as it is read.

Nothing else knows how the formats of runs and checkpoints differ. The files stay as they are until
a run trains on.
"""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from libml.augment.views import NEVER_FLIPPED, AugmentSettings
from libml.config.fields import BASE
from libml.config.imports import is_import_path
from libml.config.settings import base_values, in_force
from libml.data.dataset import Dataset
from libml.data.images import Sizing
from libml.data.importers.flags import ReadingFlags
from libml.data.importers.listed import ListedImporter
from libml.data.loading import find_importer, load_data, read_by
from libml.data.names import DatasetName
from libml.data.settings import DataSettings
from libml.data.window import FORMAT_1, FORMAT_3
from libml.networks.settings import NetworkSettings
from libml.store.released import is_released
from libml.utils.errors import LaterFormat, UserError
from libml.utils.files import read_npz

UNKNOWN = "unknown"  # The hash of a user's code, in a run from before such hashes were kept.
EARLIER_CLASSIFIER = "classifier"  # The source that marks a last layer as an earlier release's.
Json = dict[str, Any]


@dataclass(frozen=True)
class Change:
    """The settings that a format added, each with the value that does what earlier runs did."""

    new_settings: Mapping[str, Any] = field(default_factory=dict)
    # The same for a method's own, under a setting that only the method and its subclasses have.
    new_method_settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


# The first leads from format 1 to 2. Never edit a released one.
CHANGES = [
    Change(
        new_settings={"fit": "crop", "frozen": False, "lora": 0, "patches": 0}
        | {"pixel_range": FORMAT_1, "bands": "", "path_column": "", "label_column": ""}
        | {"image_dir": "", "start_from": "", "cross_validate": None}
        | {"guide": "", "trust": 0.4, "refit": True, "turn": False, "zoom": 0.0}
        | {"imbalance": "no", "prior_weight": 1.0, "prior_span": 0.02, "abc_confidence": 0.95}
        | {"long_tail": 0.0, "pool_tail": "same", "pool_most": 0, "rotation": 0.0}
        | {"muon": False},
        new_method_settings={
            "prediction_decay": {"weak_targets": False},
            "redux": {"blend_weak": True, "ema_teacher": "no"},
        },
    ),
    Change(
        new_settings={"class_sizes": "equal", "abstain": False, "no_class": "", "quantize": False}
        | {"reading": "format2", "split_column": "", "missing": "auto", "one_label": False}
        | {"unlisted": None, "subfolders": "auto", "fall_back": False, "reviewed": False}
        | {"tags": False, "names": "", "names_weights": "", "clip_norm": 0.0, "self_train": 0},
    ),
    Change(
        new_settings={"rescale_dropout": True, "eager": False, "hide_test": False}
        | {"group_column": "none", "group_pattern": "", "learn_from": ""}
        | {"stream": False, "crop_area": 0.5, "label_list": "", "random_init": False}
        | {"lr_batch": 0, "lr_stages": 3, "lr_warmup": 0.0}
    ),
]


def current_format() -> int:
    """The format in which run folders and checkpoints are written."""
    return 1 + len(CHANGES)


def upgraded(stored: Json, path: Path) -> Json:
    """What a run's record and a checkpoint both have: the settings, backbone and window."""
    if stored["format"] > current_format():
        raise LaterFormat(path)
    settings, added = stored["settings"], dict[str, Any]()
    for change in CHANGES[stored["format"] - 1 :]:
        added |= {_flag(name, settings, True): v for name, v in change.new_settings.items()}
        for sign, own in change.new_method_settings.items():
            added |= own if sign in settings else {}
    stored = {"backbone": {}} | stored | {"settings": (settings := added | settings)}
    if stored["format"] < 4:  # The decoder's version was given by two flags.
        window = base_values(settings) | stored.pop("levels", {})
        pixel_range, decoder = window["pixel_range"], window["reading"] or FORMAT_3
        if pixel_range == FORMAT_1:
            pixel_range, decoder = "", FORMAT_1
        if settings[flag := _flag("pixel_range", settings)] == FORMAT_1:
            settings[flag] = ""
        del settings[_flag("reading", settings)]
        stored["window"] = {"pixel_range": pixel_range, "bands": window["bands"]}
        stored["window"]["decoder"] = decoder
    return stored


def upgraded_record(record: Json, folder: Path) -> Json:
    """A run's run.json, which has been given its `settings`, and its `sources` if it has any."""
    record = {"first_format": record["format"], "defined_in": ""} | upgraded(record, folder)
    settings, values = record["settings"], base_values(record["settings"])
    if record["format"] < 4:
        del record["changed"]
        record["import_path"], record["groups"] = "", {}
        name, augment = DatasetName.recorded(record["dataset"]).name, AugmentSettings.of(settings)
        if record["format"] < 3 and augment.flip is None and name.lower() not in NEVER_FLIPPED:
            values["flip"] = True
        settings[_flag("flip", settings)] = AugmentSettings.of(values).flips(name)
        if record["format"] < 3:  # What was a default then takes a flag now.
            former = {"fit": "crop", "class_sizes": "equal", "abstain": False}
            former |= {} if augment.flips(name) else {"flip": True}
            read = in_force(DataSettings.fields() | AugmentSettings.fields(), values)
            former = {name: value for name, value in former.items() if read.get(name) == value}
            former |= {"fall_back": False} if values["guide"] else {}
            record["flags"] |= {_flag(name, settings): value for name, value in former.items()}
    if "sources" not in record:
        record["sources"] = _named_sources(record)
    if record["first_format"] < 4 and not record["images"]:  # Its last layer is all of it.
        record["sources"][EARLIER_CLASSIFIER] = {"name": "the classifier", "hash": "format 3"}
    return record


def upgraded_detector(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Before format 4, the outlier detector had no whitening, and took no batch for unusual."""
    parts, _, width = arrays["examples"].shape
    whitening = np.tile(np.eye(width, dtype=np.float16), (parts, 1, 1))
    return {"whitening": whitening, "usual": np.array(np.inf)} | arrays


def earlier_readings(
    values: Json, shape: Any, decoder: str, images_file: Path
) -> Iterator[Dataset]:
    """What the data may have been for a run with no manifest. Its hashes tell which it was."""

    class AsThen(DataSettings):
        """With the run's decoder. Formats 1 and 2 took tables and folders as they stood."""

        def sizing(self, sides: tuple[int, ...]) -> Sizing:
            sizing = super().sizing(sides)
            return sizing._replace(window=sizing.window._replace(decoder=decoder))

        def reading_flags(self) -> ReadingFlags:
            flags = super().reading_flags()
            return flags if decoder == FORMAT_3 else flags.as_verbatim()

    settings, seed, sides = AsThen.of(values), values["seed"], NetworkSettings.of(values).sides()
    with contextlib.suppress(UserError):
        yield load_data(settings, seed, sides, shape)
    if decoder != FORMAT_3 or settings.unlisted is False or not images_file.exists():
        return
    # Format 3 guessed which unlisted pictures to take, and kept the hashes of those that it took.
    settings = AsThen.of(values | {"unlisted": True})
    name, importer = find_importer(settings, labels_needed=not settings.names)
    if isinstance(importer, ListedImporter):
        every = read_by(
            name, importer, settings, settings.sizing(sides)._replace(shape=shape)
        ).source
        taken = np.isin(every.keys, read_npz(images_file)["keys"]) | (every.labels >= 0)
        paths = {
            every.place_of(file) for file, kept in zip(every.files, taken, strict=True) if kept
        }
        entries = [one for one in importer.entries if os.path.normpath(one.path) in paths]
        yield load_data(settings, seed, sides, shape, (name, importer.only(entries)))


def _flag(name: str, settings: Json, is_new: bool = False) -> str:
    """The flag of a base setting. A stored setting with a newer one's name was the method's own."""
    return BASE + name if (name if is_new else BASE + name) in settings else name


def _named_sources(record: Json) -> Json:
    """Before format 3, only a run's settings named the user's code and files."""
    values, method, file = base_values(record["settings"]), record["method"], record["defined_in"]
    network = NetworkSettings.of(values)
    code = {"network": network.arch, "guide": values["guide"]}
    sources = {
        k: {"name": name, "hash": UNKNOWN} for k, name in code.items() if is_import_path(name)
    }
    if not is_released(f"algorithms.{method}") or file not in ("", f"{method}.py"):
        sources["method"] = {"name": file, "hash": UNKNOWN}
    if network.weights and network.pretrained():
        sha256 = record["backbone"].get("sha256", "")
        sources["weights"] = {"name": os.path.normpath(network.weights), "hash": sha256}
    if values["start_from"]:
        sources["start_from"] = {"name": os.path.normpath(values["start_from"]), "hash": ""}
    return sources
