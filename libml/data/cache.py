"""Decodes each data set once. Its entry holds its labels, and where its pixels are."""

import contextlib
import functools
import hashlib
import shutil
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from libml.data.images import Sizing
from libml.data.packs import PackedImages, mapped
from libml.data.source import DecodedData, Importer, Manifest
from libml.data.store import DECODING, Store
from libml.data.window import IntensityWindow
from libml.utils.console import say, warn
from libml.utils.errors import UserError, explained
from libml.utils.files import cache_root, digest, read_json, read_npz, write_json, write_npz
from libml.utils.headway import made_headway
from libml.utils.locks import locked
from libml.utils.partials import sweep, whole_folder

_AS_GIVEN = (
    "classes",
    "own_valid",
    "untrained_classes",
    "files",
    "marks",
    "folder",
    "unreadable",
    "advice",
    "remark",
    "warnings",
)
_TAGS = "tags", "whole_tags"
_ROWS_FILE, META_FILE, _SUMS_FILE = "rows.npz", "meta.json", "sums.json"
_MOST_CHECKED = 1 << 30


def cached(importer: Importer, sizing: Sizing, cache_dir: str) -> DecodedData:
    """The reader's data, decoded now unless the cache has it."""
    root, tags = cache_root(cache_dir), ["tag marks"] * importer.tags
    with explained(f"Cannot read the data set {importer.name}"):
        identity = digest([DECODING, importer.identity(), importer.no_class, sizing, *tags])
    for pattern in "", "files", "models", "features/*", "features/*/spaces/*", "arrays/*":
        for folder in root.glob(pattern) if pattern else [root]:
            sweep(folder)  # What a killed process left.
    entry = root / f"{importer.name}-{identity[:16]}"
    with explained(f"Cannot write the data cache in {root} (--cache_dir moves it)"):
        if not _is_whole(entry):
            root.mkdir(parents=True, exist_ok=True)
            with locked(root / f".{entry.name}.lock", f"the cache of {importer.name}", wait=True):
                if not _is_whole(entry):
                    if entry.exists():
                        warn(f"The cache {entry} is damaged, and is made again.")
                        shutil.rmtree(entry)
                    _fill(entry, importer, sizing)
        return _open(entry)


def _is_whole(entry: Path) -> bool:
    """A file too large to read at every start is trusted while its size and time are unchanged."""
    with contextlib.suppress(OSError, UserError, LookupError, TypeError):
        sums = read_json(entry / _SUMS_FILE)
        return META_FILE in sums and all(
            (sums[name][0] > _MOST_CHECKED and sums[name][:2] == _state(entry / name))
            or sums[name][2] == _checksum(entry / name)
            for name in sums
        )
    return False


def _state(path: Path) -> list[int]:
    return [path.stat().st_size, path.stat().st_mtime_ns]


def _checksum(path: Path) -> int:
    with path.open("rb") as file:
        chunks = iter(lambda: file.read(1 << 22), b"")
        return functools.reduce(lambda total, chunk: zlib.crc32(chunk, total), chunks, 0)


def _fill(entry: Path, importer: Importer, sizing: Sizing) -> None:
    with whole_folder(entry) as partial:
        say(f"Reading {importer.name}; later runs will use the cache.")
        store = Store(partial, sizing)
        _write(store, importer.read(store))
    made_headway()


def _write(store: Store, contents: Manifest) -> None:
    folder, (packs, places) = store.folder, store.commit()
    labels = np.concatenate([contents.train_labels, contents.test_labels]).astype("<i4")
    rows = {"labels": labels, "keys": store.keys, "places": places}
    write_npz(folder / _ROWS_FILE, rows | {name: getattr(contents, name) for name in _TAGS})
    running, pixels = hashlib.sha256(), [mapped(pack, store.shape) for pack in packs]
    for pack, row in places:
        running.update(pixels[pack][row])
    running.update(labels.tobytes())
    meta = {"shape": store.shape, "classes": contents.classes, "train": len(contents.train_labels)}
    held_out = [contents.own_valid] * bool(contents.own_valid) + contents.untrained_classes
    held_out += _hashed_tags(contents)
    meta["digest"] = digest([meta, running.hexdigest(), *held_out])
    meta |= {name: getattr(contents, name) for name in _AS_GIVEN}
    names = [f"../{pack.relative_to(folder.parent).as_posix()}" for pack in packs]
    meta |= {"levels": store.sizing.window, "blank": sorted(store.blank), "packs": names}
    if store.resized:
        meta["remark"] = (
            f"{store.resized:,} images were resized (see --image_size and --fit). {meta['remark']}"
        )
    write_json(folder / META_FILE, meta)
    paths = {name: folder / name for name in (_ROWS_FILE, META_FILE, *names)}
    write_json(folder / _SUMS_FILE, {k: [*_state(p), _checksum(p)] for k, p in paths.items()})


def _hashed_tags(contents: Manifest) -> list[str]:
    """A letter for each mark. Stored runs are recognised by a digest of this very text."""
    marks = np.column_stack([contents.tags, np.where(contents.whole_tags, 0, -1)])
    return ["".join(row) for row in np.array(["0", "1", "?"])[marks].tolist()]


def _open(entry: Path) -> DecodedData:
    meta, rows = read_json(entry / META_FILE), read_npz(entry / _ROWS_FILE)
    packs, train = [mapped(entry / name, meta["shape"]) for name in meta["packs"]], meta["train"]
    images: list[Any] = [
        PackedImages(packs, places, meta["shape"]) for places in np.split(rows["places"], [train])
    ]
    tags: dict[str, Any] = {name: rows[name] for name in _TAGS if name in rows}
    return DecodedData(
        train_images=images[0],
        train_labels=rows["labels"][:train],
        test_images=images[1],
        test_labels=rows["labels"][train:],
        keys=rows["keys"],
        window=IntensityWindow(*meta["levels"]),
        **tags,
        **{name: meta[name] for name in ("digest", "blank", *_AS_GIVEN)},
    )
