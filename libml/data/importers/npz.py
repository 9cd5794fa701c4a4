"""Data held in the arrays of an .npz file."""

import dataclasses
import hashlib
import re
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from libml.data.arrays import as_images, as_labels, sample_of, window_for
from libml.data.decoders import given
from libml.data.source import (
    Importer,
    Manifest,
    check_count,
    file_identity,
    number_classes,
)
from libml.data.store import Store
from libml.data.survey import losses, remarks, settled
from libml.data.window import IntensityWindow, found_span
from libml.utils.errors import UserError, explained
from libml.utils.files import digest, replacing, write_npz
from libml.utils.locks import locked
from libml.utils.rows import UNLABELED

LEVELS_KEY = "fewlabels_levels"  # How pictures that `Model.train` was given became these arrays.
SHARED, _SHARED_KEY = "images", "fewlabels_images"  # Where its arrays of images are kept.
_PARTS = ("train", "unlabeled", "valid", "test")
_KEYS = [f"{kind}_{part}" for part in _PARTS for kind in "xy" if (kind, part) != ("y", "unlabeled")]
_ALIASES = dict(zip(_PARTS, _PARTS, strict=True)) | {"unlabelled": "unlabeled", "val": "valid"}
_SPELLINGS = {
    spelling: key
    for alias, part in _ALIASES.items()
    for kind, noun in (("x", "images"), ("y", "labels"))
    if (key := f"{kind}_{part}") in _KEYS
    for spelling in (f"{kind}_{alias}", f"{alias}_{kind}", f"{alias}_{noun}")
} | {
    "x": "x_train",
    "images": "x_train",
    "y": "y_train",
    "labels": "y_train",
    LEVELS_KEY: LEVELS_KEY,
    _SHARED_KEY: _SHARED_KEY,
}


class NpzImporter(Importer):
    """A file of x_train and y_train, and maybe x_unlabeled and the pairs for valid and test."""

    def __init__(self, path: Path) -> None:
        self.name = path.stem
        self._path = path

    def identity(self) -> Any:
        return file_identity([self._path.resolve()])

    def read(self, store: Store) -> Manifest:
        with tempfile.TemporaryDirectory(dir=store.folder) as folder:
            arrays, unread = self._mapped(Path(folder), store)
            try:
                if "x_train" in arrays and not self.labels_needed:
                    arrays.setdefault("y_train", np.full(arrays["x_train"].shape[:1], UNLABELED))
                if missing := [key for key in _KEYS[:2] if key not in arrays]:
                    found = ", ".join([*arrays, *unread]) or "nothing"
                    raise ValueError(f"it lacks {', '.join(missing)} and has {found}.")
                contents = store_arrays(arrays, store, self.labels_needed, self.no_class)
            except ValueError as error:
                raise UserError(f"Cannot use {self._path}: {error}") from error
        remark = f"Not read: {', '.join(unread)}." if unread else ""
        return dataclasses.replace(contents, remark=f"{contents.remark} {remark}".strip())

    def _mapped(self, folder: Path, store: Store) -> tuple[dict[str, np.ndarray], list[str]]:
        """The arrays, unpacked to the disk so that they need not fit in memory; and those left."""
        arrays, unread = dict[str, np.ndarray](), []
        # One changed byte can raise almost any exception from the zip and header parsers.
        with explained(f"Cannot read {self._path}", Exception), zipfile.ZipFile(self._path) as file:
            for member in file.infolist():
                # A wrong length makes zipfile take the next entries for this one's remarks.
                if b"PK\x01\x02" in member.extra + member.comment:
                    raise ValueError("its list of arrays is damaged.")
                name = member.filename.removesuffix(".npy")
                if (key := _SPELLINGS.get(name.lower())) is None:
                    file.open(member).close()  # Fails if damage has garbled a name that we read.
                    unread.append(name)
                    continue
                if key in arrays:
                    raise ValueError(f"it has two arrays for {key}.")
                store.reserve(member.file_size)
                with file.open(member) as packed, (folder / key).open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
                arrays[key] = np.lib.format.open_memmap(folder / key, "r")  # Never unpickles.
            for line in arrays.pop(_SHARED_KEY, ()):
                if match := re.fullmatch(r"(x_[a-z]+) ([0-9a-f]{32})", line):
                    shared = self._path.resolve().parents[1] / SHARED / f"{match[2]}.npy"
                    arrays[match[1]] = np.lib.format.open_memmap(shared, "r")
        return arrays, unread


def save_arrays(named: Mapping[str, ArrayLike], root: Path) -> Path:
    """A file under `root` that holds the arrays, and is the same file for the same arrays."""
    if unknown := named.keys() - {*_KEYS, LEVELS_KEY}:
        raise UserError(f"There is no array {min(unknown)}. The names are {', '.join(_KEYS)}.")
    arrays, running = {}, hashlib.sha256()
    for key in sorted(named):
        with explained(f"Cannot use {key}", ValueError, TypeError):
            array = np.ascontiguousarray(named[key])
            if array.dtype == object:  # As pandas holds text.
                array = np.array(array.tolist())
            if array.dtype == object:
                raise ValueError("it holds Python objects. Mark a missing label with -1.")
        running.update(f"{key} {array.dtype} {array.shape}".encode())
        running.update(array.reshape(-1).view(np.uint8).data)
        arrays[key] = array
    shared = {key: arrays.pop(key) for key in _KEYS if key[0] == "x" and key in arrays}
    path = root / running.hexdigest()[:16] / "arrays.npz"
    with explained(f"Cannot write the data cache in {root} (cache_dir moves it)"):
        path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path.with_name(".lock"), "these arrays", wait=True):
        if not path.exists():
            names = [f"{key} {_saved_once(array, root)}" for key, array in shared.items()]
            write_npz(path, arrays | {_SHARED_KEY: np.array(names, str)})
    return path


def _saved_once(images: np.ndarray, root: Path) -> str:
    """The name of their file, which the same images with other labels share."""
    contents = hashlib.sha256(images.reshape(-1).view(np.uint8).data).hexdigest()
    name = digest([str(images.dtype), images.shape, contents])[:32]
    if not (path := root / SHARED / f"{name}.npy").exists():
        with replacing(path) as file:
            np.save(file, images, allow_pickle=False)
    return name


def store_arrays(
    arrays: Mapping[str, np.ndarray], store: Store, labels_needed: bool = True, no_class: str = ""
) -> Manifest:
    """Check arrays with the names of such a file, and write their pixels."""
    images: dict[str, np.ndarray] = {}
    labels: dict[str, list[str | None]] = {part: [] for part in _PARTS}
    for part in _PARTS:
        x, y = f"x_{part}", f"y_{part}"
        if y in _KEYS and (x in arrays) != (y in arrays):
            raise ValueError(f"it has only one of {x} and {y}.")
        if x in arrays and (arrays[x].size or part == "train"):
            images[x] = as_images(x, arrays[x])
            if images[x].shape[1:] != images["x_train"].shape[1:]:
                first = images["x_train"].shape
                raise ValueError(f"x_train is {first} but {x} is {images[x].shape}.")
            count = len(images[x])
            labels[part] = as_labels(y, arrays[y], count) if y in _KEYS else [None] * count
    in_text = {key: arrays[key].dtype.kind in "SU" for key in arrays if key[0] == "y"}
    for key in in_text:
        if arrays[key].size and in_text[key] != in_text["y_train"]:
            raise ValueError(f"one of y_train and {key} holds numbers and the other text.")
    check_count(sum(map(len, labels.values())))
    train, pool, valid, test = labels.values()
    contents = number_classes(train + pool, valid, test, labels_needed, no_class)
    remark, warnings = _write(images, store)
    if LEVELS_KEY in arrays:
        store.sizing = store.sizing._replace(window=IntensityWindow(*arrays[LEVELS_KEY].tolist()))
    return dataclasses.replace(contents, remark=remark, warnings=warnings)


def _write(images: Mapping[str, np.ndarray], store: Store) -> tuple[str, list[str]]:
    """Returns what the run should say of it, and its warnings."""
    flags, first = store.sizing.window, images["x_train"][0]
    trained = [one for key in _KEYS[::2][:2] if key in images for one in sample_of(images[key])]
    headers = dict(enumerate(given(image).header for image in trained))
    window = settled(flags, headers, lambda rows: (trained[row] for row in rows))
    if not flags.span:
        _refuse_other_scales(images, window)
    # A part of another type than the training images' is on a scale like theirs.
    own = {k: window if window.span else window_for(k, part, window) for k, part in images.items()}
    store.sizing = store.sizing._replace(window=window)
    shape = store.sizing.shape_for([first.shape[:2]], window.is_grey(first.shape[-1]))
    count = sum(map(len, images.values()))
    pixels = (own[key].applied(one) for key, part in images.items() for one in np.asarray(part))
    store.write(shape, count, enumerate(pixels))
    every = {f"image {row}": headers[0] for row in range(count)}
    lost = losses(store.sizing, shape, flags, every)
    return " ".join(remarks(window, [*every.values()])), list(lost)


def _refuse_other_scales(images: Mapping[str, np.ndarray], window: IntensityWindow) -> None:
    if all(part.dtype == np.uint8 for part in images.values()):
        return
    spans = {
        key: (0, 255)
        if part.dtype == np.uint8
        else found_span(window.parts(i)[0] for i in sample_of(part))
        for key, part in images.items()
    }
    widths = [high - low for low, high in spans.values()]
    if max(widths) > 50 * min(widths):
        scales = " and ".join(
            f"{key} from {low:g} to {high:g}" for key, (low, high) in spans.items()
        )
        raise ValueError(f"the pixels are on different scales: {scales}.")
