"""A run's manifest: the file, pixel hash, label and part of each of its examples.

With it, a run gets its data again without its table, and with none of the importers' rules.
"""

import contextlib
import dataclasses
import functools
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from libml.data.dataset import Dataset
from libml.data.encoded import Files
from libml.data.images import Sizing
from libml.data.importers.listed import ListedImporter
from libml.data.importers.tfds import TfdsImporter
from libml.data.loading import find_importer, load_data, source_of
from libml.data.names import DatasetName
from libml.data.pictures import listed
from libml.data.reuse import write_files
from libml.data.settings import DataSettings
from libml.data.source import DecodedData, Importer, Manifest, file_identity
from libml.data.store import Store
from libml.data.window import IntensityWindow
from libml.networks.settings import NetworkSettings
from libml.store.migrations import earlier_readings
from libml.store.records import StoredRun, damage_named
from libml.utils.console import muted
from libml.utils.errors import UserError
from libml.utils.files import read_json, replacing

MANIFEST_FILE, IMAGES_FILE = Path("args/manifest.json"), Path("args/images.npz")
PLACES = "dataset", "data_dir", "image_dir"  # The settings that say where the data is.
_LISTS = (
    *("folder", "files", "classes", "untrained_classes", "own_valid", "marks", "texts"),
    *("groups", "group_name"),
)
_ARRAYS = {"keys": "<u8", "train_labels": "<i4", "test_labels": "<i4"}
_ARRAYS |= {"tags": "i1", "whole_tags": "?"}
_PARTS = "labeled", "unlabeled", "valid"
_ELSEWHERE = "If the data has moved, give --dataset."


def write_manifest(run: Path, data: Dataset) -> None:
    """Keep it in the run's folder. The parts are positions in the other lists."""
    stored = {name: getattr(data.source, name) for name in (*_LISTS, *_ARRAYS)}
    stored |= {name: getattr(data, name) for name in (*_PARTS, "no_class", "picked")}
    with replacing(run / MANIFEST_FILE) as file:
        file.write(json.dumps(stored, default=np.ndarray.tolist).encode())


def trained_data(run: StoredRun, flags: Mapping[str, Any]) -> tuple[Dataset, dict[str, str]]:
    """Exactly what the run was trained on, and the settings that say where that is now.

    It is looked for where the `flags` say, or else where it was, and then beside the run as it was.
    """
    errors = []
    for places, folder in _candidates(run, flags):
        try:
            return _found_at(run, run.values | places, folder), places
        except UserError as error:
            errors.append(error)
    raise UserError(f"Cannot get the data of {run.folder}. {errors[0]}\n{_ELSEWHERE}")


def trained_groups(run: Path) -> set[str]:
    """The names of the groups that a run has learnt from, as far as its folder tells."""
    stored = read_json(run / MANIFEST_FILE) if (run / MANIFEST_FILE).exists() else {}
    if not (groups := stored.get("groups")):
        return set()
    return {groups[row] for row in stored["labeled"] + stored["unlabeled"]}


def data_if_at_hand(run: StoredRun, download: bool) -> Dataset | None:
    """The same without a word, or None if it is gone or has changed."""
    with contextlib.suppress(UserError), muted():
        importer = find_importer(DataSettings.of(run.values | run.starts[-1]["data"]))[1]
        if download or not isinstance(importer, TfdsImporter):
            return trained_data(run, {})[0]
    return None


def _candidates(run: StoredRun, flags: Mapping[str, Any]) -> Iterator[tuple[dict[str, str], str]]:
    """The settings to try, each with the folder of the manifest's files if that is known."""
    start, manifest = run.starts[-1], run.folder / MANIFEST_FILE
    places = start["data"] | {"cache_dir": flags.get("cache_dir", start["data"]["cache_dir"])}
    if not Path(places["cache_dir"]).is_dir() and "cache_dir" not in flags:
        places["cache_dir"] = ""
    if given := {name: flags[name] for name in PLACES if name in flags}:
        yield places | dict.fromkeys(PLACES[1:], "") | given, ""
        return
    folder = read_json(manifest)["folder"] if manifest.exists() else ""
    yield places, folder

    def moved(path: str) -> str:
        if not (Path(path).is_absolute() and "folder" in start):
            return path
        return os.path.normpath(run.folder.resolve() / os.path.relpath(path, start["folder"]))

    yield places | {name: moved(places[name]) for name in PLACES}, moved(folder)
    # A published set, or one under $ML_DATA, is found by its name on any machine.
    yield places | {"dataset": run.values["dataset"], "data_dir": "", "image_dir": ""}, ""


def _found_at(run: StoredRun, values: dict[str, Any], folder: str) -> Dataset:
    if not (run.folder / MANIFEST_FILE).exists():
        decoder, images = run.window["decoder"], run.folder / IMAGES_FILE
        for data in earlier_readings(values, run.shape, decoder, images):
            if (data.source.digest, data.split_hash()) == (run.data, run.split):
                return data
        raise UserError(f"{values['dataset']} is gone, or has other images or labels now.")
    stored, settings = read_json(run.folder / MANIFEST_FILE), DataSettings.of(values)
    with damage_named(run.folder):
        pixels = _pixels(run, stored, settings, folder)
        found = {name: np.array(stored[name], kind) for name, kind in _ARRAYS.items()}
        if len(found["keys"]) != len(pixels.keys):
            raise UserError(f"{values['dataset']} has another number of images now.")
        if len(changed := np.flatnonzero(found["keys"] != pixels.keys)):
            raise UserError(f"{len(changed):,} images have changed: {pixels.name_of(changed[0])}.")
        found |= {name: stored[name] for name in _LISTS[1:]}
        source = dataclasses.replace(pixels, **found, digest=run.data)  # type: ignore[arg-type]
        parts: dict[str, Any] = {name: np.array(stored[name], int) for name in _PARTS}
        parts |= {name: stored[name] for name in ("no_class", "picked")}
        return Dataset(DatasetName.recorded(run.dataset), source, **parts)


def _pixels(
    run: StoredRun, stored: dict[str, Any], settings: DataSettings, folder: str
) -> DecodedData:
    if not stored["folder"]:  # Arrays and published sets have no files of their own.
        settings = DataSettings.of(vars(settings) | {"label_list": ""})
        return load_data(settings, 0, NetworkSettings.of(run.values).sides(), run.shape).source
    if not folder and isinstance(importer := find_importer(settings)[1], ListedImporter):
        folder = str(importer.folder)
    height, width, channels = run.shape
    window, name = IntensityWindow(**run.window), DatasetName.recorded(run.dataset).name
    sizing = Sizing(fit=settings.fit, window=window, shape=(height, width, channels))
    return source_of(_ManifestImporter(name, folder, stored), sizing, settings)


class _ManifestImporter(Importer):
    """Decodes the files of a manifest, in its order."""

    def __init__(self, name: str, folder: str, stored: dict[str, Any]) -> None:
        self.name, self._folder, self._stored = name, folder, stored

    @functools.cached_property
    def _paths(self) -> list[str]:
        return [str(Path(self._folder, file)) for file in self._stored["files"]]

    def identity(self) -> Any:
        return ["manifest", file_identity(self._paths), len(self._stored["test_labels"])]

    def read(self, store: Store) -> Manifest:
        assert store.sizing.shape
        write_files(store, store.sizing.shape, self._paths, unreadable := dict[str, str]())
        if unreadable:
            raise UserError(listed(unreadable))
        return self._manifest()

    def to_stream(self, cache_dir: str) -> tuple[Manifest, Files]:
        return self._manifest(), Files(self._folder, self._stored["files"])

    def _manifest(self) -> Manifest:
        train, test = (np.array(self._stored[f"{part}_labels"]) for part in ("train", "test"))
        place = {"folder": self._folder, "files": self._stored["files"]}
        return Manifest(classes=[], train_labels=train, test_labels=test, **place)
