"""Reads some images, with or without labels, as a frozen backbone sees them."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from libml.config.presets import PRESETS
from libml.data.dataset import Dataset
from libml.data.images import as_picture
from libml.data.importers.folder import FolderImporter
from libml.data.loading import check_groups, find_importer, read_by, read_data
from libml.data.names import DatasetName
from libml.data.settings import DataSettings
from libml.data.source import Importer
from libml.embeddings.cache import FeatureCache
from libml.embeddings.pool import Pool
from libml.embeddings.space import EmbeddingSpace
from libml.networks.backbone import Backbone
from libml.networks.settings import NetworkSettings
from libml.networks.weights import refuse_further_parts
from libml.utils.console import headed, warn
from libml.utils.errors import UserError, explained
from libml.utils.rows import UNLABELED

# The settings that say how a table or a folder is read, where things are, and all that piles take.
READING = (
    *("path_column", "label_column", "split_column", "missing", "one_label", "reviewed"),
    *("image_dir", "subfolders", "skip_unreadable"),
)
PLACES = "data_dir", "cache_dir"
SETTINGS = (
    *(*READING, *PLACES, "unlisted", "image_size", "fit", "pixel_range", "bands", "no_class"),
    *("arch", "weights", "quantize"),
)
GROUPING = "group_column", "group_pattern"
# `suggest` and `inspect` lack the further ones.
PILE_SETTINGS = (*SETTINGS, *GROUPING, "names", "names_weights", "tags")


def checked_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The values as their settings take them."""
    if unknown := [name for name in flags if name not in PILE_SETTINGS]:
        known = ", ".join(sorted(PILE_SETTINGS))
        raise UserError(f"A pile has no setting {unknown[0]}. It has {known}.")
    fields = DataSettings.fields() | NetworkSettings.fields()
    return {name: fields[name].check(value) for name, value in flags.items()}


def open_pile(flags: Mapping[str, Any]) -> Dataset:
    """Read and introduce the images as `--preset=frozen` would. There need be no labels."""
    return read_pile(*pile_importer(flags, pool_needed=False, lenient=False), flags)


def pile_importer(
    flags: Mapping[str, Any], pool_needed: bool, lenient: bool
) -> tuple[DatasetName, Importer]:
    """The first half of that, which reads no picture."""
    refuse_further_parts(_network(flags))
    name, importer = find_importer(DataSettings.of(flags), False, pool_needed)
    importer.lenient = lenient
    if isinstance(importer, FolderImporter):
        importer.asks = lenient
    return name, importer


def read_pile(name: DatasetName, importer: Importer, flags: Mapping[str, Any]) -> Dataset:
    """The second half."""
    settings = DataSettings.of(flags)
    data = read_by(name, importer, settings, settings.sizing(_network(flags).sides()))
    check_groups(settings, data)
    headed("Data", data.describe(semi_supervised=True))
    for text in data.source.warnings:
        warn(text)
    return data


def space_of(data: Dataset, rows: np.ndarray, flags: Mapping[str, Any]) -> EmbeddingSpace:
    """Of those rows, which count on through the test images."""
    source, cache_dir = data.source, DataSettings.of(flags).cache_dir
    backbone = Backbone(_network(flags), data.shape, cache_dir)
    cache = FeatureCache(backbone, cache_dir)
    return EmbeddingSpace(
        functools.partial(cache.features, *source.keyed(rows)),
        np.arange(len(rows)),
        backbone.layer_groups,
        functools.partial(cache.space_folder, source.keys[rows]),
    )


def pool_of(data: Dataset, rows: np.ndarray, known: np.ndarray, flags: Mapping[str, Any]) -> Pool:
    """The same with the labels of the `known` rows."""
    source, rows = data.source, data.source.by_pixels(rows)
    labels = np.where(np.isin(rows, known), source.labels[rows], UNLABELED)
    marked = np.isin(rows, data.marked) | ((labels == data.no_class) & (labels != UNLABELED))
    labels, classes = np.where(marked, UNLABELED, labels), len(source.all_classes)
    return Pool(rows, labels, marked, classes, space_of(data, rows, flags))


def sample(data: Dataset, rows: np.ndarray, most: int) -> np.ndarray:
    """As good as random, and the same images in every round."""
    return data.source.by_pixels(rows)[:most]


def saved_as_pictures(settings: DataSettings, folder: Path) -> list[str]:
    """A table can only name files, so arrays are written out, at their own size."""
    source = read_data(settings, settings.sizing(()), labels_needed=False).source
    paths = [folder / f"{row}-{key:016x}.png" for row, key in enumerate(source.keys.tolist())]
    with explained(f"Cannot write {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        for row, path in enumerate(paths):
            if not path.exists():
                as_picture(source.image(row)).save(partial := folder / ".partial", "PNG")
                partial.replace(path)
    headed("Pictures", str(folder))
    return list(map(str, paths))


def _network(flags: Mapping[str, Any]) -> NetworkSettings:
    (network := NetworkSettings.of({**PRESETS["frozen"], **flags})).check()
    return network.for_guessing()
