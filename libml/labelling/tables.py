"""A pile's labels.csv and counts.csv. They are made from the record, and never read back."""

import contextlib
import functools
import hashlib
import itertools
from pathlib import Path

from libml.core.cells import as_csv
from libml.core.console import warn
from libml.core.errors import UserError, explained
from libml.core.files import read_json, replacing, write_json
from libml.core.places import relative
from libml.data.readers.columns import LABELS_HEADER
from libml.data.source import MODEL, PERSON
from libml.labelling.images import Images
from libml.labelling.measures import counts
from libml.labelling.tag_view import TagView
from libml.labelling.view import View

LABELS, COUNTS = "labels.csv", "counts.csv"
_WRITTEN = ".written.json"  # For each, the hashes that it may have if nobody has edited it.


class Tables:
    """Those of one pile."""

    def __init__(self, folder: Path, images: Images) -> None:
        self._folder, self._images = folder, images

    def texts(self, view: View) -> dict[str, bytes]:
        """The contents of each."""
        names, sources, header = view.names, (MODEL, PERSON), list(LABELS_HEADER)
        cells = [as_csv([[name or "?"]]) for name in names]
        rows = (one.tolist() for one in (view.labels, view.confidence, view.answered))
        ends = [f"{cells[k]},{p:.6f},{sources[own]}" for k, p, own in zip(*rows, strict=True)]
        if isinstance(view, TagView) and (said := view.rows.said())[0]:
            header += said[0]
            ends = [",".join([end, *own]) for end, own in zip(ends, said[1].tolist(), strict=True)]
        of_path = self._images.of_path.tolist()
        lines = (
            f"{path},{ends[image]}\n" for path, image in zip(self._paths, of_path, strict=True)
        )
        sizes = [(name, *count) for name, count in counts(view, self._images.copies).items()]
        texts = {
            LABELS: as_csv([header]) + "\n" + "".join(lines),
            COUNTS: as_csv([("class", "estimate", "low", "high"), *sizes]) + "\n",
        }
        return {name: text.encode(errors="surrogateescape") for name, text in texts.items()}

    def write(self, texts: dict[str, bytes]) -> None:
        """The record must be held. A file that someone has edited is kept under another name."""
        written, hashes = {}, {}
        with contextlib.suppress(UserError):
            written = read_json(self._folder / _WRITTEN)
        for name, text in texts.items():
            with explained(f"Cannot write {(path := self._folder / name)}"):
                old = _hash(path.read_bytes()) if path.exists() else ""
                if old and old != _hash(text) and old not in written.get(name, ()):
                    old = _set_aside(path)
            hashes[name] = [old, _hash(text)]
        if any(old != new or new not in written.get(n, ()) for n, (old, new) in hashes.items()):
            write_json(self._folder / _WRITTEN, hashes)
        for name, (old, new) in hashes.items():
            if old != new:
                with replacing(self._folder / name) as file:
                    file.write(texts[name])

    @functools.cached_property
    def _paths(self) -> list[str]:
        home = functools.cache(functools.partial(relative, folder=self._folder.resolve()))
        parts = (path.rpartition("/") for path in self._images.paths)
        return [as_csv([[f"{home(folder or '/')}/{name}"]]) for folder, _, name in parts]


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _set_aside(path: Path) -> str:
    names = (path.with_stem(f"{path.stem}_edited_{number}") for number in itertools.count(1))
    path.rename(kept := next(name for name in names if not name.exists()))
    use = (
        f" To use its labels, set source to {PERSON} in your rows, and open that table as the "
        "images, with this folder."
    )
    warn(f"{path} was edited, and is kept as {kept.name}.{use * (path.name == LABELS)}")
    return ""
