"""Decodes each data set once, into a memory-mapped array."""

import glob
import os
import shutil
import uuid
from pathlib import Path

import numpy as np

from libml.core.console import say
from libml.core.errors import UserError, explained
from libml.core.files import digest, read_json, write_json
from libml.core.locks import locked
from libml.data.images import Sizing
from libml.data.source import Contents, Reader, Source
from libml.data.store import DECODING, KEYS_FILE, PIXELS_FILE, Store

_AS_GIVEN = ("classes", "own_valid", "files", "unreadable", "remark")
_UNTRAINED = "strangers"  # The key of `untrained_classes` in entries of this format.


def cache_root(cache_dir: str) -> Path:
    """The folder that `--cache_dir` stands for."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(cache_dir).expanduser() if cache_dir else home / "fewlabels"


def cached(reader: Reader, sizing: Sizing, cache_dir: str) -> Source:
    """The reader's data, decoded now unless the cache has it."""
    root = cache_root(cache_dir)
    sized = sizing.side if sizing == Sizing(sizing.side) else sizing  # As in existing entries.
    with explained(f"Cannot read the data set {reader.name}"):
        entry = root / f"{reader.name}-{digest([DECODING, reader.identity(), sized])[:16]}"
    with explained(f"Cannot write the data cache in {root} (--cache_dir moves it)"):
        if not entry.exists():
            root.mkdir(parents=True, exist_ok=True)
            with locked(root / f".{entry.name}.lock", f"the cache of {reader.name}", wait=True):
                if not entry.exists():
                    _fill(entry, reader, sizing)
    try:
        return _open(entry)
    except (OSError, EOFError, ValueError, KeyError, UserError) as error:
        raise UserError(f"The cache {entry} is damaged. Delete it to decode again.") from error


def _fill(entry: Path, reader: Reader, sizing: Sizing) -> None:
    """Build the entry under another name, so that it is either whole or absent."""
    for dead in entry.parent.glob(f".{glob.escape(entry.name)}.*.partial"):
        shutil.rmtree(dead, ignore_errors=True)
    # A name of its own, in case a job that was frozen for longer than its lease wakes up.
    partial = entry.with_name(f".{entry.name}.{uuid.uuid4().hex}.partial")
    partial.mkdir()
    try:
        say(f"Reading {reader.name}; later runs will use the cache.")
        store = Store(partial, sizing)
        _write(store, reader.read(store))
        try:
            partial.rename(entry)
        except OSError:
            if not entry.exists():  # Otherwise another job finished the same entry first.
                raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _write(store: Store, contents: Contents) -> None:
    labels = np.concatenate([contents.train_labels, contents.test_labels]).astype("<i4")
    np.save(store.folder / "labels.npy", labels)
    np.save(store.folder / KEYS_FILE, store.keys)
    store.hash.update(labels.tobytes())
    meta = {"shape": store.shape, "classes": contents.classes, "train": len(contents.train_labels)}
    held_out = [contents.own_valid] * bool(contents.own_valid) + contents.untrained_classes
    meta["digest"] = digest([meta, store.hash.hexdigest(), *held_out])
    meta |= {name: getattr(contents, name) for name in _AS_GIVEN}
    meta[_UNTRAINED] = contents.untrained_classes
    if store.resized:
        meta["remark"] = (
            f"{store.resized:,} images were resized (see --image_size and --fit). {meta['remark']}"
        )
    write_json(store.folder / "meta.json", meta)


def _open(entry: Path) -> Source:
    meta = read_json(entry / "meta.json")
    labels = np.load(entry / "labels.npy")
    images = np.memmap(entry / PIXELS_FILE, np.uint8, "r", shape=(len(labels), *meta["shape"]))
    train = meta["train"]
    return Source(
        train_images=images[:train],
        train_labels=labels[:train],
        test_images=images[train:],
        test_labels=labels[train:],
        keys=np.load(entry / KEYS_FILE),
        untrained_classes=meta[_UNTRAINED],
        **{name: meta[name] for name in ("digest", *_AS_GIVEN)},
    )
