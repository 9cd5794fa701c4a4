"""`fewlabels suggest`: a pile as a table, with the images to label next at the top."""

import dataclasses
import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from libml.data.dataset import Dataset
from libml.data.importers.answers import remembered
from libml.data.importers.column import key_of
from libml.data.importers.columns import AS_TYPED, OWN_HEADER, Table
from libml.data.importers.flags import VERBATIM
from libml.data.importers.labels import misread
from libml.data.importers.listed import ListedImporter
from libml.data.importers.roles import TEST, VALID
from libml.data.importers.stamps import PILE, STAMP, Stamp
from libml.data.importers.table import TableImporter
from libml.data.loading import dataset_name
from libml.data.settings import DataSettings
from libml.data.source import CHECK, NO_CLASS, Importer
from libml.data.walk import composed
from libml.embeddings.active_learning import choose
from libml.embeddings.classifier import fit_classes
from libml.labelling.imports.table_log import LABELS
from libml.labelling.offline.answered_data import with_answers
from libml.labelling.offline.page import page
from libml.labelling.opening import pile_importer, pool_of, read_pile, sample
from libml.labelling.project import ProjectDirectory
from libml.utils.cells import as_csv
from libml.utils.console import headed, note
from libml.utils.errors import UserError
from libml.utils.outputs import Output
from libml.utils.paths import relative

MOST_SUGGESTED = 2000
_CONSIDERED = 10_000  # Of a larger pile, a sample covers it as well.
_CURIOSITY = 0.3  # A round is long, and learns nothing from its first answers about junk.


class Row(NamedTuple):
    """Of the table."""

    path: str
    label: str
    split: str
    guess: str = ""
    extra: tuple[str, ...] = ()  # The cells of the user's own columns.


def suggest(
    flags: Mapping[str, Any],
    folder: str,
    count: int,
    at_random: bool,
    output: Output,
    html: Output | None,
) -> None:
    """Take the data's labels into its pile, and write the table and the page with the questions."""
    if not 1 <= count <= MOST_SUGGESTED:
        raise UserError(f"--count must be from 1 to {MOST_SUGGESTED:,}, not {count}.")
    project = _project(flags, folder)
    name, importer = pile_importer(project.flags, pool_needed=True, lenient=False)
    pictures = output.path.absolute().with_name(f"{output.path.stem}_images")
    session = project.begin(
        data := read_pile(name, importer, project.flags), importer, True, pictures
    )
    project.introduce(session)
    if (project.folder / LABELS).exists():
        session.write_tables()
    state = session.state()
    data = with_answers(data, session, state)
    rows, names, classes = _rows(data, importer, [file.path for file in session.images.files])
    if at_random:
        chosen = _drawn(data, count, flags.get("seed", 0))
        first = [rows[row]._replace(split=CHECK) for row in chosen]
    else:
        _note_if_few(data, len(unlabeled(data)), count)
        chosen, guesses = suggestions(data, count, project.flags)
        first = [rows[row]._replace(guess=one) for row, one in zip(chosen, guesses, strict=True)]
    taken = set(chosen)
    # In the order in which the pile got them, so that each keeps its key on the page.
    classes = list(dict.fromkeys([*filter(classes.__contains__, state.listed()), *classes]))
    rows = first + [row for number, row in enumerate(rows) if number not in taken]
    if output.replaces() and not output.overwrite:
        _refuse_losing_labels(output.path, rows)

    ids = {path: session.images.ids[image] for path, image in session.images.at_path.items()}

    def stamped(pile: str) -> Iterator[Row]:
        for number, row in enumerate(rows):
            stamp = str(Stamp.of(state.version, ids.get(row.path, ""), row.label or None))
            yield row._replace(extra=(*row.extra, stamp, pile if number < len(first) else ""))

    home, names = output.path.absolute().parent.resolve(), [*names, STAMP, PILE]
    written = [
        row._replace(path=relative(row.path, home))
        for row in stamped(relative(project.folder.resolve(), home))
    ]
    lines = [(*OWN_HEADER, *names), *((*row[:4], *row.extra) for row in written)]
    if misread(classes):
        marks = [AS_TYPED, *("yes" * bool(row.label) for row in written)]
        lines = [(*line, mark) for line, mark in zip(lines, marks, strict=True)]
    output.write(as_csv(lines) + "\n")
    headed("Table", f"{output.path}: label its first {len(first):,} rows")
    if html:
        whole = [(*row[:3], *row.extra) for row in stamped(str(project.folder))]
        table = remembered(output.path.name, [row[:3] for row in written], whole, names)
        html.write(page([row[:4] for row in rows], len(first), table, data.source, classes))
        headed("Page", f"{html.path}: label them there, and save the table")


def _project(flags: Mapping[str, Any], folder: str) -> ProjectDirectory:
    """A split that hides labels has a pile of its own, which no other split shows them to."""
    name = dataset_name(DataSettings.of(flags))
    if not folder and name.labels is not None:
        folder = f"{dataclasses.replace(name, name=Path(name.name).stem)}_labels"
    own = {key: value for key, value in flags.items() if key not in ("dataset", "seed")}
    return ProjectDirectory(
        flags["dataset"], folder, {"skip_unreadable": False, "tags": False} | own
    )


def _drawn(data: Dataset, count: int, seed: int) -> list[int]:
    free, labels = unlabeled(data), data.source.labels
    waiting = [row for row in data.source.marks.get(CHECK, []) if labels[row] < 0]
    _note_if_few(data, len(free) + len(waiting), count)
    if waiting:
        note(f"{len(waiting):,} images of the earlier sample have no label, and come first.")
    return (waiting + np.random.default_rng(seed).permutation(free).tolist())[:count]


def _note_if_few(data: Dataset, open_rows: int, count: int) -> None:
    if not open_rows:
        raise UserError(f"{data.name.name} has no unlabelled image to suggest.")
    if open_rows < count:
        note(f"Only {open_rows:,} images have no label.")


def unlabeled(data: Dataset) -> np.ndarray:
    """The rows that may be suggested."""
    marked = [row for rows in data.source.marks.values() for row in rows]
    return np.setdiff1d(data.unlabeled, [*data.labeled, *marked]).astype(int)


def suggestions(data: Dataset, count: int, flags: Mapping[str, Any]) -> tuple[list[int], list[str]]:
    """The rows to label next, and the guess for each."""
    keys, free = data.source.keys, unlabeled(data)
    done = np.concatenate([sample(data, rows, _CONSIDERED) for rows in (data.labeled, data.marked)])
    # A copy of a held-out image would carry its label into training.
    others = np.setdiff1d(np.arange(len(keys)), free)
    fresh = free[~np.isin(keys[free], keys[others]) & ~np.isin(free, data.source.blank)]
    free = sample(data, fresh if len(fresh) >= count else free, _CONSIDERED)
    pool = pool_of(data, np.concatenate([done, free]), data.labeled, flags)
    fitted = fit_classes(
        pool.space, np.where(pool.marked, pool.classes, pool.labels), pool.classes + 1
    )
    chosen = choose(pool.space.points(), fitted, np.isin(pool.index, free), count, _CURIOSITY)
    names = [name * pool.can_guess() for name in (*data.source.all_classes, "")]
    guessed = fitted.with_outliers()[chosen].argmax(axis=1)
    return pool.index[chosen].tolist(), [names[label] for label in guessed]


def _refuse_losing_labels(path: Path, rows: list[Row]) -> None:
    """An earlier output may be the only place that still has some labels."""
    folder, known = (
        path.absolute().parent.resolve(),
        {os.path.normpath(r.path) for r in rows if r.label},
    )
    old = [record for record in Table(path, VERBATIM).records(False) if record.label]
    if lost := [one for one in old if os.path.normpath(folder / one.path) not in known]:
        raise UserError(
            f"{path} has {len(lost):,} labels that this data lacks, such as {lost[0].path}'s. "
            "Name another file, or pass --overwrite to lose them."
        )


def _rows(
    data: Dataset, importer: Importer, paths: list[str]
) -> tuple[list[Row], list[str], list[str]]:
    """One for each image in order, then for each unreadable file.

    Also the names of the extra columns, and the classes in the order that the data has them in.
    """
    source = data.source
    splits = dict.fromkeys(data.labeled.tolist(), "") | dict.fromkeys(data.valid.tolist(), "valid")
    splits |= dict.fromkeys(range(len(source.train_labels), len(source.keys)), "test")
    names, labels = source.all_classes, source.labels
    marks = {row: mark for mark, rows in source.marks.items() for row in rows}
    rows = [
        Row(path, names[labels[n]] if n in splits else "", marks.get(n, splits.get(n, "")))
        for n, path in enumerate(paths)
    ]
    extra_names = []
    if isinstance(importer, ListedImporter):
        lost = {str(Path(source.folder, file)) for file in source.unreadable}
        for entry in (entry for entry in importer.entries if entry.path in lost):
            split = entry.mark or {VALID: "valid", TEST: "test"}.get(entry.role, "")
            rows.append(Row(entry.path, entry.label, split))
        own = [name not in (STAMP, PILE) for name in importer.extra_names]
        cells = {
            os.path.normpath(entry.path): tuple(itertools.compress(entry.extra, own))
            for entry in importer.entries
            if entry.extra
        }
        if extra_names := [
            f"original {name}" if key_of(name) in OWN_HEADER else name
            for name in itertools.compress(importer.extra_names, own)
        ]:
            empty = ("",) * len(extra_names)
            rows = [
                row._replace(extra=cells.get(os.path.normpath(row.path), empty)) for row in rows
            ]
    rows = [
        row._replace(label=NO_CLASS, split="") if row.split == NO_CLASS else row for row in rows
    ]
    listed = (
        [composed(r.label) for _, r in importer.rows] if isinstance(importer, TableImporter) else []
    )
    known = dict.fromkeys(row.label for row in rows if row.label)
    return rows, extra_names, [name for name in dict.fromkeys([*listed, *known]) if name in known]
