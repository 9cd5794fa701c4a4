"""Writes a pile's labels.csv and counts.csv from its record."""

import functools
import shlex
from pathlib import Path

import numpy as np

from libml.data.importers.columns import LABELS_HEADER
from libml.data.importers.groups import GROUP
from libml.data.importers.stamps import STAMP, Stamp
from libml.data.source import MODEL, PERSON
from libml.labelling.images import PileImages
from libml.labelling.imports.table_log import COUNTS, LABELS, TableLog, free_name, hash_of
from libml.labelling.measures import counts
from libml.labelling.record.events import Event
from libml.labelling.record.log import PileRecord
from libml.labelling.snapshot import Snapshot
from libml.labelling.tag_snapshot import TagSnapshot
from libml.utils.cells import as_csv
from libml.utils.console import warn
from libml.utils.errors import explained
from libml.utils.files import replacing
from libml.utils.paths import relative


class Tables:
    """Those of one pile."""

    def __init__(self, record: PileRecord, images: PileImages) -> None:
        self._record, self._folder, self._images = record, record.path.parent, images
        self.imported = ""  # The hash of an edited labels.csv whose edits the record has.

    def texts(self, snapshot: Snapshot) -> dict[str, bytes]:
        """The contents of each."""
        names, sources, header = snapshot.names, (MODEL, PERSON), list(LABELS_HEADER)
        cells = [as_csv([[name or "?"]]) for name in names]
        rows = (one.tolist() for one in (snapshot.labels, snapshot.confidence, snapshot.answered))
        ends = [f"{cells[k]},{p:.6f},{sources[own]}" for k, p, own in zip(*rows, strict=True)]
        if isinstance(snapshot, TagSnapshot) and (annotations := snapshot.rows.annotations())[0]:
            header += annotations[0]
            ends = [
                ",".join([end, *own])
                for end, own in zip(ends, annotations[1].tolist(), strict=True)
            ]
        stamps, paths = (
            _stamps(snapshot, self._images.ids),
            self._images.paths(snapshot.state.drops_copies),
        )
        header += [GROUP] * bool(groups := self._groups)
        lines = (
            f"{self._cells[path]},{ends[k]},{groups.get(path, '')}{stamps[k]}\n"
            for path, k in paths.items()
        )
        sizes = [(name, *count) for name, count in counts(snapshot).items()]
        texts = {
            LABELS: as_csv([[*header, STAMP]]) + "\n" + "".join(lines),
            COUNTS: as_csv([("class", "estimate", "low", "high"), *sizes]) + "\n",
        }
        return {name: text.encode(errors="surrogateescape") for name, text in texts.items()}

    def write(self, texts: dict[str, bytes], setup: list[Event]) -> None:
        """The record must be held. A file that someone has edited is kept under another name."""
        before, hashes = TableLog.read(self._folder), {}
        for name, text in texts.items():
            with explained(f"Cannot write {(path := self._folder / name)}"):
                old, new = hash_of(path.read_bytes()) if path.exists() else "", hash_of(text)
                if old not in ("", new, *before.hashes.get(name, ())):
                    _set_aside(path, has_news=name == LABELS and old != self.imported)
                    old = ""
            hashes[name] = [old, new]
        if (written := TableLog(hashes, list(self._record.fingerprint()), setup)) != before:
            written.write(self._folder)
        for name, (old, new) in hashes.items():
            if old != new:
                with replacing(self._folder / name) as file:
                    file.write(texts[name])

    @functools.cached_property
    def _groups(self) -> dict[str, str]:
        """The cell of each whole path and its comma, if the pile has groups."""
        pairs = zip(self._images.files, self._images.source.groups, strict=False)
        return {file.path: as_csv([[group, ""]]) for file, group in pairs}

    @functools.cached_property
    def _cells(self) -> dict[str, str]:
        """Each whole path as the table has it."""
        home = functools.cache(functools.partial(relative, folder=self._folder.resolve()))
        parts = ((path, *path.rpartition("/")) for path in self._images.at_path)
        return {path: as_csv([[f"{home(top or '/')}/{name}"]]) for path, top, _, name in parts}


def _stamps(snapshot: Snapshot, ids: list[str]) -> list[str]:
    """For each image. Those with the same label and no answer differ only in their ids."""
    state, labels = snapshot.state, snapshot.labels.tolist()
    forms = {
        k: str(Stamp.of(state.version, "{}", None, snapshot.names[k] or "?")) for k in set(labels)
    }
    stamps = [forms[label].format(own) for label, own in zip(labels, ids, strict=True)]
    for image in np.flatnonzero(state.touched()[: state.size]).tolist():
        guess = None if snapshot.answered[image] else snapshot.names[labels[image]]
        stamps[image] = str(Stamp.of(state.version, ids[image], state.answer_of(image), guess))
    return stamps


def _set_aside(path: Path, has_news: bool) -> None:
    path.rename(kept := free_name(path, "edited"))
    use = f" To take in its edits, run `fewlabels label {shlex.quote(str(kept))}`."
    warn(f"{path} was edited, and is kept as {kept.name}.{use if has_news else ''}")
