"""Recognises files that were decoded before, so that new labels and `predict` cost no decoding."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from libml.data.images import Shape, Sizing
from libml.data.packs import Packs
from libml.data.pictures import pixels_in, try_each
from libml.data.source import file_identity
from libml.data.store import DECODING, Store
from libml.utils.console import counted
from libml.utils.errors import UserError, explained
from libml.utils.files import add_rows, cache_root, digest, read_npz

FILES = "files"  # The cache's folder of .npz files, whose rows are a stamp and its `Seen`.


class Seen(NamedTuple):
    """What a file's pixels turned out to be."""

    key: int
    blank: bool


def stamps_of(paths: list[str], shape: Shape, sizing: Sizing) -> list[int]:
    """For each file, a hash of its place, its state on the disk, and how it is decoded."""
    return _stamps(paths, [DECODING, shape, sizing.fit, sizing.window])


def content_hash(path: str | Path) -> str:
    """Of a file's bytes: the first 16 digits of their SHA-256."""
    with explained(f"Cannot read {path}"), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def content_hashes(paths: list[str], cache_dir: str) -> list[str]:
    """The same for many files. Those that the cache knows are not read again."""
    stamps, root = _stamps(paths, "bytes"), cache_root(cache_dir)
    seen = seen_before(root, stamps)
    unknown = [pair for pair in zip(stamps, paths, strict=True) if pair[0] not in seen]
    new = {
        s: Seen(int(content_hash(p), 16), False)
        for s, p in counted(unknown, len(unknown), "hashing")
    }
    remember(root, new)
    seen |= new
    return [f"{seen[stamp].key:016x}" for stamp in stamps]


def _stamps(paths: list[str], way: object) -> list[int]:
    whole = functools.cache(os.path.realpath)
    places = (f"{whole(folder)}/{name}" for folder, name in map(os.path.split, paths))
    return [int(digest([way, file_identity([place])])[:16], 16) for place in places]


def seen_before(root: Path, stamps: list[int]) -> dict[int, Seen]:
    """What the cache knows of those stamps."""
    found, wanted = dict[int, Seen](), np.array(stamps, "<u8")
    paths = list((root / FILES).glob("*.npz"))
    with contextlib.suppress(OSError):  # The newest are the likeliest to have them.
        paths.sort(key=lambda path: -path.stat().st_mtime)
    for path in paths:
        with contextlib.suppress(UserError, KeyError):  # It may be damaged, or just gone.
            rows = (every := read_npz(path)["rows"])[np.isin(every[:, 0], wanted)]
            found |= {stamp: Seen(key, bool(blank)) for stamp, key, blank in rows.tolist()}
            if not len(wanted := wanted[~np.isin(wanted, rows[:, 0])]):
                break
    return found


def remember(root: Path, seen: Mapping[int, Seen]) -> None:
    """Add to what the cache knows, if it can be written."""
    if seen:
        with contextlib.suppress(UserError, OSError):
            rows = [(stamp, *one) for stamp, one in seen.items()]
            add_rows(root / FILES, {"rows": np.array(rows, "<u8")})


def write_files(store: Store, shape: Shape, paths: list[str], unreadable: dict[str, str]) -> None:
    """Write the pictures in order. Those that fail are left out, and go to `unreadable`."""
    sizing, root = store.sizing, store.folder.parent
    stamps, packs = stamps_of(paths, shape, sizing), Packs(root, shape)
    seen = seen_before(root, stamps)
    known = {stamp: found[2] for stamp, one in seen.items() if (found := packs.find(one.key))}
    new = [path for path, stamp in zip(paths, stamps, strict=True) if stamp not in known]
    written = []

    def pictures() -> Iterator[np.ndarray]:
        decoded = try_each(new, pixels_in(shape, sizing), unreadable, sizing.window)
        for stamp in stamps:
            if (pixels := known[stamp] if stamp in known else next(decoded)[1]) is not None:
                yield pixels
                written.append(stamp)

    store.write(shape, len(paths), enumerate(pictures()), known=len(paths) - len(new))
    blank, rows = set(store.blank), enumerate(zip(written, store.keys.tolist(), strict=True))
    remember(root, {s: Seen(key, row in blank) for row, (s, key) in rows if s not in seen})
