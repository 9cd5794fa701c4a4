"""STL-10's own folds, which are the original's splits of 1000 labels."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from libml.utils.errors import UserError, explained

FOLD_FILE = "stl10_fold_indices.txt"


def stl10_fold(name: str, seed: int, size: int, candidates: Iterable[Path]) -> np.ndarray | None:
    """Line `seed` of the first fold file that exists, if the split is one of the folds."""
    if (name, size) != ("stl10", 1000):
        return None
    path = next((path for path in candidates if path.is_file()), None)
    if path is None:
        raise UserError(
            "stl10 with 1000 labels uses the data set's own folds. Copy fold_indices.txt from its "
            f"archive to {FOLD_FILE} under --data_dir."
        )
    with explained(f"Cannot read {path}", ValueError):
        folds = np.loadtxt(path, np.int64, ndmin=2, encoding="utf-8-sig")
    if seed >= len(folds):
        raise UserError(f"stl10 with 1000 labels has the splits 0 to {len(folds) - 1}, not {seed}.")
    return folds[seed]
