"""What people do to a pile's files."""

import shutil
from pathlib import Path

from helpers import read_rows, write_rows
from PIL import Image, PngImagePlugin

TABLE = "pile_labels/labels.csv"


def answers(pile):
    """People's labels, by the files' names."""
    rows = (row for row in pile.labels() if row["source"] == "person")
    return {Path(row["path"]).name: row["label"] for row in rows}


def edited(table, changes, to=None):
    """Give some rows, by the files' names, other cells. A text is a label, with source person."""
    rows = read_rows(table)
    for row in rows:
        change = changes.get(Path(row["path"]).name, {})
        if isinstance(change, str):
            change = {"label": change} | dict.fromkeys(row.keys() & {"source"}, "person")
        row |= change
    write_rows(to or table, rows)
    return str(to or table)


def save_again(path, note="edited"):
    """The same pixels with other metadata."""
    (info := PngImagePlugin.PngInfo()).add_text("Comment", note)
    Image.open(path).copy().save(path, pnginfo=info)


def sort_into(root, labels):
    """Copy each path into the folder of its label."""
    for path, label in labels.items():
        Path(root, label).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, Path(root, label))
