"""Decodes each data set once, into a memory-mapped array."""

import glob
import hashlib
import math
import os
import shutil
import uuid
from pathlib import Path

import numpy as np
from tqdm import tqdm

from libml.console import say
from libml.data.images import conform, size_of
from libml.data.source import Contents, Reader, Source
from libml.errors import UserError, explained
from libml.files import digest, locked, read_json, write_json

_FORMAT = 1  # Raise it when the same files would decode differently; old entries are then unused.


def cached(reader: Reader, image_size: int, cache_dir: str) -> Source:
    """The reader's data, decoded now unless the cache has it."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = Path(cache_dir).expanduser() if cache_dir else home / "fewlabels"
    with explained(f"Cannot read the data set {reader.name}"):
        entry = root / f"{reader.name}-{digest([_FORMAT, reader.identity(), image_size])[:16]}"
    with explained(f"Cannot write the data cache in {root} (--cache_dir moves it)"):
        if not entry.exists():
            root.mkdir(parents=True, exist_ok=True)
            with locked(root / f".{entry.name}.lock", f"the cache of {reader.name}", wait=True):
                if not entry.exists():
                    _fill(entry, reader, image_size)
    try:
        return _open(entry)
    except (OSError, EOFError, ValueError, KeyError, UserError) as error:
        raise UserError(f"The cache {entry} is damaged. Delete it to decode again.") from error


def _fill(entry: Path, reader: Reader, image_size: int) -> None:
    """Build the entry under another name, so that it is either whole or absent."""
    for dead in entry.parent.glob(f".{glob.escape(entry.name)}.*.partial"):
        shutil.rmtree(dead, ignore_errors=True)
    # A name of its own, for file systems whose locks do not reach other machines.
    partial = entry.with_name(f".{entry.name}.{uuid.uuid4().hex}.partial")
    partial.mkdir()
    try:
        say(f"Reading {reader.name}; later runs will use the cache.")
        _write(partial, reader.read(image_size))
        try:
            partial.rename(entry)
        except OSError:
            if not entry.exists():  # Otherwise another job finished the same entry first.
                raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _write(folder: Path, contents: Contents) -> None:
    if len(contents.classes) < 2:
        raise UserError(f"Training needs at least two classes; found {len(contents.classes)}.")
    if not len(contents.test_labels):
        raise UserError("The data set has no test images.")
    labels = np.concatenate([contents.train_labels, contents.test_labels]).astype("<i4")
    np.save(folder / "labels.npy", labels)
    resized = 0
    # Plain writes, since a full disk kills a process that writes through a memory map.
    with (folder / "images.bin").open("w+b") as file:
        bar = tqdm(contents.pictures, total=len(labels), unit=" images", leave=False, disable=None)
        for row, picture in bar:
            resized += size_of(picture) != contents.shape[:2]
            file.seek(row * math.prod(contents.shape))
            file.write(conform(picture, contents.shape).tobytes())
        file.seek(0)
        pixels = hashlib.file_digest(file, "sha256")
        os.fsync(file.fileno())
    pixels.update(labels.tobytes())
    meta = {
        "shape": contents.shape,
        "classes": contents.classes,
        "train": len(contents.train_labels),
    }
    remark = (
        f"{resized:,} images were resized (see --image_size). " * bool(resized) + contents.remark
    )
    meta |= {"digest": digest([meta, pixels.hexdigest()]), "remark": remark}
    write_json(folder / "meta.json", meta)


def _open(entry: Path) -> Source:
    meta = read_json(entry / "meta.json")
    labels = np.load(entry / "labels.npy")
    images = np.memmap(entry / "images.bin", np.uint8, "r", shape=(len(labels), *meta["shape"]))
    train = meta["train"]
    return Source(
        classes=meta["classes"],
        train_images=images[:train],
        train_labels=labels[:train],
        test_images=images[train:],
        test_labels=labels[train:],
        remark=meta["remark"],
        digest=meta["digest"],
    )
