"""A data set's list, made into a source whose images are decoded when they are asked for."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from libml.data.images import Sizing
from libml.data.packs import pixel_key
from libml.data.pictures import glimpse, try_opening
from libml.data.source import DecodedData, Importer
from libml.data.streaming.images import StreamedImages
from libml.data.survey import settled
from libml.utils.files import digest

_SIDE, _SURVEYED = 224, 128  # The usual side, and the pictures whose headers are read at the start.


class _Streamed(DecodedData):
    def keyed(
        self, rows: np.ndarray
    ) -> tuple[np.ndarray, Callable[[np.ndarray], Iterable[np.ndarray]]]:
        """By their pixels, since a cache of features serves all data sets."""
        _, images = super().keyed(rows)
        keys = (pixel_key(self.image(row).tobytes()) for row in rows.tolist())
        return np.fromiter(keys, self.keys.dtype, len(rows)), images


def streamed(
    importer: Importer, sizing: Sizing, crop_area: float, skip_unreadable: bool, cache_dir: str
) -> DecodedData:
    """A picture is known by its name and its size in bytes, in place of its pixels."""
    manifest, files = importer.to_stream(cache_dir)
    hashes = (
        hashlib.blake2b(f"{size} {name}".encode(errors="surrogateescape"), digest_size=8).digest()
        for name, size in zip(files.names, files.sizes(), strict=True)
    )
    keys = np.fromiter(hashes, "V8", len(files.names)).view("<u8")
    train = len(manifest.train_labels)

    def each(rows: list[int], read: Any) -> dict[int, Any]:
        named = ((files.name(row), files.opened(row, sizing.window)) for row in rows)
        pairs = zip(rows, try_opening(named, read, {}, at_once=4), strict=True)
        return {row: found for row, (_, found) in pairs if found is not None}

    headers = each(np.argsort(keys[:train])[:_SURVEYED].tolist(), lambda picture: picture.header)
    window = settled(
        sizing.window,
        headers,
        lambda rows: (one for row in rows for one in each([row], glimpse).values()),
    )
    shape = sizing.shape or (side := sizing.side or _SIDE, side, 3)
    sizing = sizing._replace(window=window, shape=shape)
    parts: list[Any] = [
        StreamedImages(files, first, count, sizing, crop_area, skip_unreadable)
        for first, count in ((0, train), (train, len(keys) - train))
    ]
    labels = np.concatenate([manifest.train_labels, manifest.test_labels]).astype("<i4")
    contents = hashlib.sha256(keys.tobytes() + labels.tobytes())
    for row in headers:  # Uncompressed files keep their sizes when all are made anew.
        contents.update(files.read(row))
    form = [shape, window, manifest.all_classes, train, manifest.own_valid]
    return _Streamed(
        **vars(manifest),
        train_images=parts[0],
        test_images=parts[1],
        keys=keys,
        digest=digest([contents.hexdigest(), *form]),
        window=window,
    )
