"""Takes a file's pixels from an earlier entry of the cache, so that new labels cost no decoding."""

import contextlib
from collections.abc import Iterator

import numpy as np

from libml.core.files import digest
from libml.data.images import Shape
from libml.data.pictures import pixels_in, try_each
from libml.data.source import file_identity
from libml.data.store import DECODING, KEYS_FILE, PIXELS_FILE, Store, pixel_key

_STAMPS_FILE = "stamps.npy"  # For each row, a hash of its file's identity and how it was decoded.


def write_files(store: Store, shape: Shape, paths: list[str], unreadable: dict[str, str]) -> None:
    """Write the pictures in order. Those that fail are left out, and go to `unreadable`."""
    sizing = store.sizing
    way = [DECODING, shape, sizing.fit, sizing.levels]
    stamps = [int(digest([way, file_identity([path])])[:16], 16) for path in paths]
    known = _earlier(store, shape, stamps)
    new = [path for path, stamp in zip(paths, stamps, strict=True) if stamp not in known]
    written = []

    def pictures() -> Iterator[np.ndarray]:
        decoded = try_each(new, pixels_in(shape, sizing), unreadable, sizing.levels)
        for stamp in stamps:
            if (pixels := known[stamp] if stamp in known else next(decoded)[1]) is not None:
                yield pixels
                written.append(stamp)

    store.write(shape, len(paths), enumerate(pictures()))
    np.save(store.folder / _STAMPS_FILE, np.array(written, "<u8"))


def _earlier(store: Store, shape: Shape, stamps: list[int]) -> dict[int, np.ndarray]:
    """The memory-mapped pixels of those that a whole entry has."""
    found, wanted = dict[int, np.ndarray](), np.array(stamps, "<u8")
    for path in store.folder.parent.glob(f"*/{_STAMPS_FILE}"):
        if path.parent.suffix == ".partial" or not len(wanted):
            continue
        with contextlib.suppress(OSError, ValueError, EOFError):  # It may be damaged, or just gone.
            theirs = np.load(path)
            if len(rows := np.flatnonzero(np.isin(theirs, wanted))):
                pixels = np.memmap(path.with_name(PIXELS_FILE), "u1", "r", 0, (len(theirs), *shape))
                keys = np.load(path.with_name(KEYS_FILE))
                whole = [row for row in rows if pixel_key(pixels[row].tobytes()) == keys[row]]
                found |= {int(theirs[row]): np.asarray(pixels)[row] for row in whole}
                wanted = np.setdiff1d(wanted, theirs[whole])
    return found
