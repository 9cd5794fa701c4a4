"""The page of `fewlabels suggest --page`: one file, with only the pictures to label in it."""

import base64
import os
from collections.abc import Sequence
from pathlib import Path

from libml.data.importers.answers import RENAMED, ROW, TABLE
from libml.data.pictures import read_each
from libml.data.reuse import content_hash
from libml.data.source import CHECK, NO_CLASS, DecodedData
from libml.labelling.thumbnails import thumbnail
from libml.utils.files import digest
from libml.utils.html import data_uri, rendered

STATIC = Path(__file__).parents[1] / "static"  # The app has these modules and styles too.
_LONGEST_SIDE = 560


def page(
    rows: Sequence[Sequence[str]],
    count: int,
    table: str,
    source: DecodedData,
    classes: Sequence[str],
) -> str:
    """The first `count` rows are to be labelled. `table` is what the answers call theirs."""
    paths = [row[0] for row in rows[:count]]
    small = read_each(
        paths, lambda one: thumbnail(one, _LONGEST_SIDE, source.window), {}, source.window
    )
    pictures = {
        content_hash(p): data_uri(one, "JPEG" if max(one.size) > 128 else "PNG") for p, one in small
    }
    pile = digest(os.path.commonpath([os.path.normpath(row[0]) for row in rows]))[:16]
    work = {
        "pile": pile,
        "data": source.digest[:16],
        "file": f"{Path(table.rpartition('#')[0]).stem}_labelled.csv",
        "header": ["path", "label", "split", ROW, TABLE, RENAMED],
        "table": table,
        "checking": rows[0][2] == CHECK,
        "classes": [one for one in classes if one not in ("", NO_CLASS)],
        "cards": [
            {
                "id": content_hash(path),
                "name": Path(path).name,
                "split": split,
                "guess": guess,
                "row": n,
            }
            for n, (path, _, split, guess) in enumerate(rows[:count], 1)
        ],
        "pictures": pictures,
    }
    # A module that is given as data has no place, and so can name the others only through a map.
    modules = {
        path.name: _inlined(path.read_bytes().replace(b'from "./', b'from "'), "javascript")
        for path in sorted(STATIC.glob("*.js"))
    }
    style = _inlined((STATIC / "style.css").read_bytes(), "css")
    return rendered("libml.labelling.offline", work=work, modules=modules, style=style)


def _inlined(text: bytes, kind: str) -> str:
    return f"data:text/{kind};charset=utf-8;base64,{base64.b64encode(text).decode()}"
