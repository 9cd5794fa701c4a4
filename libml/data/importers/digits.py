"""scikit-learn's digits, which need no download."""

from typing import Any

import numpy as np
from PIL import Image

from libml.data.importers.npz import store_arrays
from libml.data.source import (
    Importer,
    Manifest,
)
from libml.data.store import Store


class DigitsImporter(Importer):
    """The 1797 digits of Alpaydin and Kaynak, enlarged to 16x16; 500 are the test set."""

    name = "digits"

    def identity(self) -> Any:
        return self.name

    def read(self, store: Store) -> Manifest:
        # Imported here because it takes seconds, which a run on cached data need not wait.
        from sklearn.datasets import load_digits
        from sklearn.model_selection import train_test_split

        digits = load_digits()
        small = map(Image.fromarray, np.rint(digits.images * (255 / 16)).astype(np.uint8))
        x = np.stack([np.asarray(one.resize((16, 16), Image.Resampling.BILINEAR)) for one in small])
        y = digits.target
        parts = train_test_split(np.arange(len(y)), test_size=500, stratify=y, random_state=0)
        train, test = map(np.sort, parts)
        arrays = {"x_train": x[train], "y_train": y[train], "x_test": x[test], "y_test": y[test]}
        return store_arrays(arrays, store)
