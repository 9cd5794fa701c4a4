"""Finds the pictures inside the TFRecords of tensorflow-datasets."""

import contextlib
from pathlib import Path

import numpy as np

from libml.backend.tensorflow import tf
from libml.data.source import file_identity
from libml.utils.console import counted, say
from libml.utils.errors import UserError, explained
from libml.utils.files import cache_root, read_npz, write_npz

_HEAD, _TAIL = 12, 4  # The bytes around a record: its length, and two checksums.


def index_of(shards: list[str], cache_dir: str) -> dict[str, np.ndarray]:
    """Each record's `places` as `Shards` has them, `labels`, and `names`, which may be empty.

    That takes one pass over the files, and so is kept in the cache.
    """
    path = cache_root(cache_dir) / "records" / f"{file_identity(shards)[:16]}.npz"
    with contextlib.suppress(UserError):
        return read_npz(path)
    say(f"Indexing {Path(shards[0]).name} and its like; later runs will use the cache.")
    places, labels, names = [], [], []
    for number, shard in enumerate(counted(shards, len(shards), "indexing", "files")):
        start = _HEAD
        with explained(f"{shard} is damaged, or is no TFRecord file", tf.errors.OpError):
            for batch in tf.data.TFRecordDataset(shard).batch(64).as_numpy_iterator():
                for record in batch:
                    fields = tf.train.Example.FromString(record).features.feature
                    image = fields["image"].bytes_list.value[0]
                    places.append((number, start + record.index(image), len(image)))
                    labels.append(fields["label"].int64_list.value[0])
                    names.append(b"".join(fields["file_name"].bytes_list.value))
                    start += len(record) + _TAIL + _HEAD
    index = {"places": np.array(places), "labels": np.array(labels), "names": np.array(names)}
    with contextlib.suppress(UserError):
        write_npz(path, index)
    return index
