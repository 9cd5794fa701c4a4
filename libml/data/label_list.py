"""`--label_list`: the images that keep their labels, by their files' names."""

import collections
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from libml.data.importers.sheets import at, read_sheet
from libml.data.walk import composed, is_picture
from libml.utils.errors import UserError
from libml.utils.rows import UNLABELED


def listed_rows(path: Path, files: Sequence[str], labels: np.ndarray) -> np.ndarray:
    """Their sorted positions. A name needs only as many of its folders as make it unique."""
    if not files:
        raise UserError("--label_list takes pictures that have names, as in a folder or a table.")
    names = {
        line: composed(next(filter(is_picture, cells), cells[0])).replace("\\", "/")
        for line, cells in read_sheet(path, lambda cells: "path" in cells, "").rows
    }
    wanted, rows = (
        {name.rpartition("/")[2] for name in names.values()},
        collections.defaultdict(list),
    )
    for row in np.flatnonzero(labels != UNLABELED).tolist():
        if (last := composed(files[row].rpartition("/")[2])) in wanted:
            rows[last].append(row)
    found = set[int]()
    for line, name in names.items():
        own = [row for row in rows[name.rpartition("/")[2]] if _end_alike(name, files[row])]
        if not own:
            raise at(path, line, f"{name} is none of the labelled training images")
        if len(own) > 1:
            raise at(path, line, f"{name} could be {files[own[0]]} or {files[own[1]]}")
        found.add(own[0])
    return np.array(sorted(found), int)


def _end_alike(name: str, file: str) -> bool:
    parts = (reversed(one.removeprefix("./").split("/")) for one in (name, composed(file)))
    return all(map(str.__eq__, *parts))
