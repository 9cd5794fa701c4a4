"""From the text of `--dataset` to images and their split."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from numpy.typing import ArrayLike

from libml.console import warn
from libml.data.cache import cache_root, cached
from libml.data.dataset import Dataset
from libml.data.images import FALLBACK_SIDE, LARGEST_KEPT_SIDE
from libml.data.names import DatasetName
from libml.data.pictures import listed
from libml.data.readers import local_reader
from libml.data.readers.npz import save_arrays
from libml.data.readers.tfds import TfdsReader
from libml.data.source import Reader
from libml.errors import UserError, explained
from libml.settings import UNHASHED, Range, Settings


class DataSettings(Settings):
    """Data"""

    # The run's name holds a hash of the images and the split, in place of these settings.
    dataset: Annotated[
        str,
        "NAME.SEED@LABELS-VALID keeps that many labels; NAME-VALID and NAME keep all. NAME is a "
        "folder, a .csv or .npz file, digits, something under --data_dir, or a set of "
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
        "Crop and resize images to this side. 0 keeps a size that all share, up to "
        f"{LARGEST_KEPT_SIDE}, and is {FALLBACK_SIDE} otherwise.",
        Range(0, 1024),
        UNHASHED,
    ] = 0
    skip_unreadable: Annotated[bool, "Leave out the images that cannot be read.", UNHASHED] = False
    corrupt_labels: Annotated[
        float, "Share of the training labels to redraw at random, to test label noise.", Range(0, 1)
    ] = 0.0

    def dataset_name(self) -> DatasetName:
        """The parts of `dataset`. Nothing is decoded or fetched."""
        data_dir = self._data_dir()
        with explained(f"Cannot read --dataset={self.dataset}"):
            return DatasetName.parse(self.dataset, lambda text: bool(local_reader(text, data_dir)))

    def load_data(self, seed: int = 0) -> Dataset:
        """Find, decode and split the data. `seed` chooses the labels to corrupt."""
        name, reader = self._reader()
        source = cached(reader, self.image_size, self.cache_dir)
        if source.unreadable:
            problem = f"In {self.dataset_name().name}, {listed(source.unreadable)}"
            if not self.skip_unreadable:
                raise UserError(f"{problem}\nMend or remove them, or pass --skip_unreadable.")
            warn(f"{problem}\nThey are left out.")
        data = Dataset.split(name, source, reader)
        return data.corrupted(self.corrupt_labels, seed) if self.corrupt_labels else data

    def _reader(self) -> tuple[DatasetName, Reader]:
        """The name with no path in it, as a run has it, and what would read the data."""
        name, data_dir = self.dataset_name(), self._data_dir()
        with explained(f"Cannot read --dataset={self.dataset}"):
            reader = local_reader(name.name, data_dir) or TfdsReader(name.name, data_dir)
        return dataclasses.replace(name, name=reader.name), reader

    def _located(self) -> dict[str, str]:
        """The settings that find the same data from any folder."""
        name = self.dataset_name().name
        path, data_dir = Path(name).expanduser(), self._data_dir()
        whole = str(path.resolve()) if local_reader(name, None) and path.exists() else name
        return {
            "dataset": whole + self.dataset.removeprefix(name),
            "data_dir": str(data_dir.resolve()) if data_dir else "",
            "cache_dir": str(cache_root(self.cache_dir).resolve()) if self.cache_dir else "",
        }

    def _take_arrays(self, arrays: Mapping[str, ArrayLike]) -> None:
        """Make them the data set: a file in the cache, which later commands can find again."""
        root = cache_root(self.cache_dir) / "arrays"
        if self.dataset != type(self).dataset and not Path(self.dataset).is_relative_to(root):
            raise UserError("Give arrays or a dataset, not both.")
        self.dataset = str(save_arrays(arrays, root))

    def _data_dir(self) -> Path | None:
        folder = self.data_dir or os.environ.get("ML_DATA")
        return Path(folder).expanduser() if folder else None
