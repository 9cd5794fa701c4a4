"""Finds, decodes and splits the data set that the settings name."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from libml.data.cache import cached
from libml.data.class_names import Names, read_names, spelt_like, whole_setting, with_names
from libml.data.dataset import Dataset
from libml.data.given import stacked
from libml.data.groups import with_groups
from libml.data.images import Sizing
from libml.data.importers import local_importer
from libml.data.importers.flags import NONE, ReadingFlags
from libml.data.importers.folder import FolderImporter
from libml.data.importers.npz import save_arrays
from libml.data.importers.tfds import TfdsImporter
from libml.data.names import DatasetName
from libml.data.pictures import listed
from libml.data.settings import DataSettings
from libml.data.source import DecodedData, Importer, check_classes
from libml.data.streaming.source import streamed
from libml.data.tails import long_tailed
from libml.utils.console import warn
from libml.utils.errors import UserError, explained
from libml.utils.files import cache_root


def dataset_name(settings: DataSettings) -> DatasetName:
    """The parts of `dataset`. Nothing is decoded or fetched."""
    place = _data_dir(settings), settings.reading_flags()
    with explained(f"Cannot read --dataset={settings.dataset}"):
        return DatasetName.parse(settings.dataset, lambda text: bool(local_importer(text, *place)))


def load_data(
    settings: DataSettings,
    seed: int = 0,
    sides: tuple[int, ...] = (),
    shape: Any = None,
    found: tuple[DatasetName, Importer] | None = None,
) -> Dataset:
    """Find the data, unless it is `found`, and decode and split it.

    `seed` chooses the labels to corrupt. A stored run gives its `shape`, which holds if the
    pictures would now get another.
    """
    names, sizing = read_names(settings.names), settings.sizing(sides)
    found = found or (_named_importer(settings, names) if names else find_importer(settings))
    data = read_by(*found, settings, sizing, names)
    if shape and data.shape != tuple(shape):
        data = read_by(*found, settings, sizing._replace(shape=tuple(shape)), names)
    check_groups(settings, data)
    if settings.long_tail:
        data = long_tailed(data, settings.long_tail, settings.pool_tail, settings.pool_most)
    return data.corrupted(settings.corrupt_labels, seed) if settings.corrupt_labels else data


def read_data(
    settings: DataSettings, sizing: Sizing, labels_needed: bool, pool_needed: bool = False
) -> Dataset:
    """Without `labels_needed`, there may be no labels, and every listed image is there."""
    return read_by(*find_importer(settings, labels_needed, pool_needed), settings, sizing)


def read_by(
    name: DatasetName,
    importer: Importer,
    settings: DataSettings,
    sizing: Sizing,
    names: Names | None = None,
) -> Dataset:
    """The same from what `find_importer` gives. The `names` join its classes."""
    source = source_of(importer, sizing, settings)
    if importer.labels_needed and not importer.tags:
        check_classes(source.classes)
    if source.unreadable:
        problem = f"In {dataset_name(settings).name}, {listed(source.unreadable)}"
        problem += f"\n{source.advice}" * bool(source.advice)
        if not settings.skip_unreadable:
            raise UserError(f"{problem}\nMend or remove them, or pass --skip_unreadable.")
        warn(f"{problem}\nThey are left out.")
    source = with_groups(source, importer, settings.group_pattern)
    return Dataset.split(
        name, with_names(source, names) if names else source, importer, settings.label_list
    )


def source_of(importer: Importer, sizing: Sizing, settings: DataSettings) -> DecodedData:
    """From the cache, or streamed."""
    if not settings.stream:
        return cached(importer, sizing, settings.cache_dir)
    with explained(f"Cannot read the data set {importer.name}"):
        options = settings.crop_area, settings.skip_unreadable, settings.cache_dir
        return streamed(importer, sizing, *options)


def check_groups(settings: DataSettings, data: Dataset) -> None:
    """Refuse a flag for groups that finds none."""
    if data.source.groups:
        return
    if pattern := settings.group_pattern:
        example = f", such as {files[0]}" if (files := data.source.files) else ""
        raise UserError(f"--group_pattern={pattern} matches no path of {data.name.name}{example}.")
    if (column := settings.group_column) not in ("", NONE):
        raise UserError(
            f"{data.name.name} has no column {column!r} with groups in it. If the images' paths "
            "name their groups, use --group_pattern."
        )


def find_importer(
    settings: DataSettings, labels_needed: bool = True, pool_needed: bool = False
) -> tuple[DatasetName, Importer]:
    """The name with no path in it, as a run has it, and what would read the data."""
    name, data_dir = dataset_name(settings), _data_dir(settings)
    with explained(f"Cannot read --dataset={settings.dataset}"):
        importer = local_importer(name.name, data_dir, settings.reading_flags()) or TfdsImporter(
            name.name, data_dir
        )
    if settings.tags and not importer.tags:
        raise UserError(
            f"--tags takes a table or a folder of pictures, and {name.name} is neither."
        )
    importer.labels_needed, importer.marks_needed = (
        labels_needed,
        settings.abstain or not labels_needed,
    )
    importer.pool_needed = pool_needed and name.labels is None and not name.valid
    importer.no_class = settings.no_class
    importer.pools_checks = not settings.reading_flags().verbatim
    return dataclasses.replace(name, name=importer.name), importer


def _named_importer(settings: DataSettings, names: Names) -> tuple[DatasetName, Importer]:
    """There need be no labels. Subfolders give some only if all of them are among the names."""
    name, importer = find_importer(settings, labels_needed=False, pool_needed=True)
    importer.lenient = True
    folders = (
        importer.maybe_classes if isinstance(importer, FolderImporter) and importer.entries else []
    )
    if folders and spelt_like(names, folders).keys() >= set(folders):
        return find_importer(DataSettings.of(vars(settings) | {"subfolders": "classes"}), False)
    return name, importer


def absolute_paths(settings: DataSettings) -> dict[str, str]:
    """The settings that find the same data from any folder."""
    name = dataset_name(settings).name
    path, data_dir = Path(name).expanduser(), _data_dir(settings)
    whole = (
        str(path.resolve())
        if local_importer(name, None, ReadingFlags()) and (path.exists() or "*" in name)
        else name
    )
    labelled = settings.label_list and str(Path(settings.label_list).expanduser().resolve())
    return {
        "dataset": whole + settings.dataset.removeprefix(name),
        **({"names": whole_setting(settings.names)} if settings.names else {}),
        **({"label_list": labelled} if labelled else {}),
        "data_dir": str(data_dir.resolve()) if data_dir else "",
        "image_dir": str(Path(settings.image_dir).expanduser().resolve())
        if settings.image_dir
        else "",
        "cache_dir": str(cache_root(settings.cache_dir).resolve()) if settings.cache_dir else "",
    }


def dataset_of_arrays(
    settings: DataSettings, sides: tuple[int, ...], arrays: Mapping[str, Any], default: str
) -> str:
    """Save them in the cache, where later commands can find them. Returns the new `dataset`."""
    root = cache_root(settings.cache_dir) / "arrays"
    if settings.dataset != default and not Path(settings.dataset).is_relative_to(root):
        raise UserError("Give arrays or a dataset, not both.")
    return str(save_arrays(stacked(arrays, settings.sizing(sides)), root))


def _data_dir(settings: DataSettings) -> Path | None:
    folder = settings.data_dir or os.environ.get("ML_DATA")
    return Path(folder).expanduser() if folder else None
