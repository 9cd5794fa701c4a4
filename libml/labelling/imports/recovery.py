"""Restores from labels.csv what a record has lost, before that table is written again."""

from __future__ import annotations

import contextlib
import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from libml.data.importers.flags import ReadingFlags
from libml.data.importers.table import TableImporter
from libml.data.tags import ImageTags, Label
from libml.labelling.images import PileImages
from libml.labelling.imports.changes import LabelHistory
from libml.labelling.imports.given import ImportedLabel, by_image, table_rows
from libml.labelling.imports.table_log import LABELS, TableLog, free_name, hash_of
from libml.labelling.record.events import Event, parsed
from libml.labelling.record.log import PileRecord
from libml.labelling.record.state import PileState
from libml.labelling.record.tag_state import TagState
from libml.utils.console import warn
from libml.utils.errors import UserError, explained

Replay = Callable[[Sequence[Event]], PileState]


def restore_setup(record: PileRecord) -> None:
    """Give a record that has been cut its settings, its kind and its names again."""
    written = TableLog.read(record.path.parent)
    if written.setup and not written.is_backed_by(record):
        with record.held() as add, contextlib.suppress(ValueError):
            for event in written.setup:
                if parsed(json.dumps(event).encode()) not in record.events:
                    add(event)


def lost_answers(
    record: PileRecord, images: PileImages, replay: Replay, written: TableLog
) -> tuple[dict[int, Label | None], set[int]]:
    """The table's answers that differ from the record's, and all the images that it lists.

    If the table may hold anything that the record lacks, a copy of it is kept.
    """
    path, state = record.path.with_name(LABELS), replay(record.events)
    try:
        rows = _unedited_rows(path, written, tags=isinstance(state, TagState))
    except UserError as error:
        warn(f"{error} It is kept as {_copied(path).name}.")
        return {}, set()
    given = by_image(rows, images)
    lost = _differences(given, record.events, replay, LabelHistory(record.events, images.numbers))
    touched = state.touched()
    known = images.copies @ touched[: state.size] + touched[state.size :].sum()
    if lost or sum(row.label is not None for _, row in rows) > known:
        warn(
            f"{record.path} has lost some of what {LABELS} was made from. {len(lost):,} answers "
            f"are restored from that table, which is kept as {_copied(path).name}."
        )
    return lost, set(given)


def _unedited_rows(path: Path, written: TableLog, tags: bool) -> list[tuple[str, ImportedLabel]]:
    """Edits wait for an import. Format 1 had no stamps, so there only a whole file is unedited."""
    importer = TableImporter(path, ReadingFlags(tags=tags, one_label=not tags, unlisted=False))
    importer.labels_needed = False
    with explained(f"Cannot read {path}"):
        unedited = hash_of(path.read_bytes()) in written.hashes.get(LABELS, ())
    rows = table_rows(importer)
    return [(file, row) for file, row in rows if unedited or (row.stamp and not row.edited)]


def _differences(
    given: dict[int, ImportedLabel], events: Sequence[Event], replay: Replay, past: LabelHistory
) -> dict[int, Label | None]:
    """An image that has been answered for since the table was written keeps that answer."""
    version = max((row.stamp.version for row in given.values() if row.stamp), default=len(events))
    then, now, lost = replay(events[:version]), replay(events), dict[int, Label | None]()
    for image, (label, stamp) in given.items():
        if isinstance(label, ImageTags) and not label.whole:
            label = ImageTags(dict.fromkeys(then.listed()) | dict(label.marks), False)
        answer = now.answer_of(image)
        if then.has_answer(image, label) or then.answer_of(image) != answer:
            continue
        if stamp or (label and not past.has_had(image, label, answer)):
            lost[image] = now.renamed(label, version)
    return lost


def _copied(path: Path) -> Path:
    with explained(f"Cannot keep a copy of {path}"):
        return Path(shutil.copyfile(path, free_name(path, "kept")))
