"""Finds, decodes and splits the data set that the settings name."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from libml.config.fields import FROZEN_OR_GUIDED, LISTED, UNHASHED, OnlyWith, Otherwise, Range
from libml.config.settings import Settings
from libml.data.cache import cached
from libml.data.class_names import Names, read_names, spelt_like, whole_setting, with_names
from libml.data.dataset import Dataset
from libml.data.given import stacked
from libml.data.groups import with_groups
from libml.data.images import FALLBACK_SIDE, LARGEST_KEPT_SIDE, Fit, Sizing
from libml.data.importers import local_importer
from libml.data.importers.flags import AUTO, NONE, ReadingFlags, Subfolders
from libml.data.importers.folder import FolderImporter
from libml.data.importers.npz import save_arrays
from libml.data.importers.tfds import TfdsImporter
from libml.data.names import DatasetName
from libml.data.pictures import listed
from libml.data.source import NO_CLASS, DecodedData, Importer, check_classes
from libml.data.streaming.source import streamed
from libml.data.tails import long_tailed
from libml.data.window import IntensityWindow
from libml.utils.console import warn
from libml.utils.errors import UserError, explained
from libml.utils.files import cache_root


class DataSettings(Settings):
    """Data"""

    # A run is recognised by its images and their split, in place of these settings.
    dataset: Annotated[
        str,
        "NAME.SEED@LABELS-VALID keeps that many labels; NAME-VALID and NAME keep all. NAME is a "
        "folder, a table, an .npz file, digits, something under --data_dir, or a set of "
        "tensorflow-datasets.",
        UNHASHED,
    ] = "cifar10.3@250-5000"
    data_dir: Annotated[
        str, "Where TFRecords, NAME.npz or NAME/ are looked for. Default: $ML_DATA.", UNHASHED
    ] = ""
    cache_dir: Annotated[
        str, "Where decoded images are kept. Default: ~/.cache/fewlabels.", UNHASHED
    ] = ""
    image_size: Annotated[
        int,
        "Resize images to this side. 0 keeps a size that most have, up to "
        f"{LARGEST_KEPT_SIDE}, and is {FALLBACK_SIDE} otherwise. With DINOv2 or --frozen, 0 picks "
        "112, 168 or 224, and with another transformer 224.",
        Range(0, 1024),
        UNHASHED,
    ] = 0
    # Hashed, since it shapes `predict` even if no training image needs it.
    fit: Annotated[
        Fit,
        "For a picture of other proportions: keep its centre, or 7/8 of that (inset), add black "
        "bars, or distort it.",
    ] = "stretch"
    stream: Annotated[
        bool,
        "For data too large to cache: decode a random crop from each file for every batch. The "
        "images are in colour, and by default 224 pixels a side.",
    ] = False
    crop_area: Annotated[
        float, "The least share of a picture in such a crop.", Range(0.001, 1), OnlyWith("stream")
    ] = 0.5
    pixel_range: Annotated[
        str,
        "LOW,HIGH: the values of 16-bit, signed and float images that become black and white. "
        "Default: found from the training images.",
        UNHASHED,
    ] = ""
    bands: Annotated[
        str,
        "The band or page to use as grey, or three as red, green and blue, such as 4,3,2; or "
        "alpha, if the last is transparency. Default: found from the training images.",
        UNHASHED,
    ] = ""
    path_column: Annotated[
        str, "A table's column that names the pictures, or FOLDERS,NAMES for two.", UNHASHED
    ] = ""
    label_column: Annotated[str, "A table's column of labels.", UNHASHED] = ""
    label_list: Annotated[
        str, "A file that names the pictures which keep their labels, one on each line.", UNHASHED
    ] = ""
    split_column: Annotated[
        str,
        "A table's column that holds rows out; NAME=VALUE,... if those values mark the test rows; "
        "or none.",
        UNHASHED,
    ] = ""
    group_column: Annotated[
        str,
        "A table's column that says which images belong together, such as a video's frames; or "
        "none. Default: one that is named like patient_id, video_id or sequence_id.",
        UNHASHED,
    ] = ""
    group_pattern: Annotated[
        str,
        "The same from the images' paths: a regular expression, whose first part in brackets is "
        "the group.",
        UNHASHED,
    ] = ""
    missing: Annotated[
        str,
        "The cells that mean no label, between commas. auto knows NA, nan, NULL and their like.",
        UNHASHED,
    ] = AUTO
    one_label: Annotated[
        bool, "Take a cell as one class even if it looks like a list of tags.", UNHASHED
    ] = False
    tags: Annotated[
        bool,
        "Give each image any number of tags, from a table with a column for each or with lists.",
        UNHASHED,
    ] = False
    names: Annotated[
        str,
        "The classes, which then need no labels: rose,tulip, or a file with one on each line. A "
        "description may follow a colon.",
        UNHASHED,
        LISTED,
    ] = ""
    names_weights: Annotated[
        str,
        "A folder with SigLIP's model.safetensors and spiece.model, in place of the download.",
        UNHASHED,
    ] = ""
    reviewed: Annotated[
        bool,
        "Take a model's labels for true ones, since you have looked at each of them.",
        UNHASHED,
    ] = False
    unlisted: Annotated[
        bool | None,
        "Use the pictures below a table's folder that it does not list, as unlabelled ones. By "
        "default they are left out, and a warning counts them.",
        UNHASHED,
    ] = None
    subfolders: Annotated[
        Subfolders,
        "What a folder's subfolders are. With auto, they are classes unless they look like batches "
        "or a table inside has the labels.",
        UNHASHED,
    ] = "auto"
    image_dir: Annotated[str, "Where a table's pictures are. Default: beside it.", UNHASHED] = ""
    skip_unreadable: Annotated[bool, "Leave out the images that cannot be read.", UNHASHED] = False
    class_sizes: Annotated[
        Literal["found", "equal"],
        "What a last layer on frozen features assumes about the sizes of the classes: that the "
        "labels and the pile show them, or that all are equal.",
        FROZEN_OR_GUIDED,
        Otherwise("equal"),
    ] = "found"
    abstain: Annotated[
        bool,
        f'Say "{NO_CLASS}" for an image that is unlike the training images, or like those that '
        "are marked so.",
        OnlyWith(("frozen", "guide", "learn_from")),
        Otherwise(False),
    ] = True
    no_class: Annotated[
        str,
        f'A further label that marks an image as of no class. If empty, even "{NO_CLASS}" is an '
        "ordinary class.",
        UNHASHED,
    ] = NO_CLASS
    corrupt_labels: Annotated[
        float, "Share of the training labels to redraw at random, to test label noise.", Range(0, 1)
    ] = 0.0
    long_tail: Annotated[
        float,
        "Drop labels until the first class has this many times as many as the last; 0 drops none.",
        Range(0),
    ] = 0.0
    pool_tail: Annotated[
        Literal["same", "flat", "reversed"],
        "The class sizes of the unlabelled images, beside those of the labels.",
        OnlyWith("long_tail"),
    ] = "same"
    pool_most: Annotated[
        int,
        "Unlabelled images of their largest class. 0 is as many as every class could give.",
        Range(0),
        OnlyWith("long_tail"),
    ] = 0

    def sizing(self, sides: tuple[int, ...]) -> Sizing:
        """`sides` are those that suit the network, if it has favourites."""
        (window := IntensityWindow(self.pixel_range, self.bands)).check()
        return Sizing(self.image_size, self.fit, () if self.image_size else sides, window)

    def reading_flags(self) -> ReadingFlags:
        """How a table or a folder is read."""
        return ReadingFlags(*(getattr(self, name) for name in ReadingFlags._fields[:-1]))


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
