"""Restores from labels.csv what a record has lost, before that table is written again."""

from __future__ import annotations

import contextlib
import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from libml.core.console import warn
from libml.core.errors import UserError, explained
from libml.data.readers.flags import ReadingFlags
from libml.data.readers.table import TableReader
from libml.data.tags import ImageTags, Label
from libml.labelling.events import Event, parsed
from libml.labelling.given import Given, by_image, table_rows
from libml.labelling.images import Images
from libml.labelling.imports import Past
from libml.labelling.record import Record
from libml.labelling.state import State
from libml.labelling.tag_state import TagState
from libml.labelling.written import LABELS, Written, free_name, hash_of

Replay = Callable[[Sequence[Event]], State]


def restore_setup(record: Record) -> None:
    """Give a record that has been cut its settings, its kind and its names again."""
    written = Written.read(record.path.parent)
    if written.setup and not written.is_backed_by(record):
        with record.held() as add, contextlib.suppress(ValueError):
            for event in written.setup:
                if parsed(json.dumps(event).encode()) not in record.events:
                    add(event)


def lost_answers(
    record: Record, images: Images, replay: Replay, written: Written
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
    lost = _differences(given, record.events, replay, Past(record.events, images.numbers))
    touched = state.touched()
    known = images.copies @ touched[: state.size] + touched[state.size :].sum()
    if lost or sum(row.label is not None for _, row in rows) > known:
        warn(
            f"{record.path} has lost some of what {LABELS} was made from. {len(lost):,} answers "
            f"are restored from that table, which is kept as {_copied(path).name}."
        )
    return lost, set(given)


def _unedited_rows(path: Path, written: Written, tags: bool) -> list[tuple[str, Given]]:
    """Edits wait for an import. Format 1 had no stamps, so there only a whole file is unedited."""
    reader = TableReader(path, ReadingFlags(tags=tags, one_label=not tags, unlisted=False))
    reader.labels_needed = False
    with explained(f"Cannot read {path}"):
        unedited = hash_of(path.read_bytes()) in written.hashes.get(LABELS, ())
    rows = table_rows(reader)
    return [(file, row) for file, row in rows if unedited or (row.stamp and not row.edited)]


def _differences(
    given: dict[int, Given], events: Sequence[Event], replay: Replay, past: Past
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
