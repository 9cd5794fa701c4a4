"""A table that lists pictures with their labels and, if wanted, their split."""

import contextlib
import functools
import itertools
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from libml.data.importers.answers import TABLE, with_their_table
from libml.data.importers.channels import split_channels
from libml.data.importers.columns import Table, TableRow
from libml.data.importers.finder import Finder
from libml.data.importers.flags import ReadingFlags
from libml.data.importers.groups import group_column
from libml.data.importers.labels import several
from libml.data.importers.listed import Entry, ListedImporter
from libml.data.importers.parts import WORDS, splits_by_folder
from libml.data.importers.roles import HELD_OUT, POOL, TRAIN, VALID, role_of
from libml.data.importers.sheets import at
from libml.data.importers.sisters import parts_at, pattern_of, to_be_joined, with_likelier_cause
from libml.data.importers.tag_cells import united
from libml.data.importers.unlisted import unlisted
from libml.data.source import CHECK, NO_CLASS, means_no_class
from libml.data.tags import TAGGED, ImageTags
from libml.data.walk import composed, files_under, is_picture
from libml.utils.errors import UserError

_IGNORE = "ignore"  # This split says the same as the label NO_CLASS.


class TableImporter(ListedImporter):
    """One table. With a `role`, it is that part of a larger data set."""

    def __init__(self, path: Path, flags: ReadingFlags, role: int | None = None) -> None:
        folder = Path(flags.image_dir).expanduser() if flags.image_dir else path.parent
        if flags.image_dir and not folder.is_dir():
            raise UserError(f"--image_dir={flags.image_dir} is not a folder.")
        super().__init__(path.stem, folder.resolve())
        self.path, self._flags, self.role, self.tags = path, flags, role, flags.tags
        self._misled = ""  # If no file is found: one with a right name in the wrong folder.

    @functools.cached_property
    def table(self) -> Table:
        """Its columns."""
        return Table(self.path, self._flags)

    def is_ours(self) -> bool:
        """Whether one of our commands, or the labelling page, wrote it."""
        return self.table.is_own or self.table.is_output or bool(self.table.column(TABLE))

    def paths(self) -> list[str]:
        """The file of each row, in order. The table need not have labels."""
        records = with_their_table(self.path, self.table, False, labels_read=False)[0]
        return self._files(records)

    @functools.cached_property
    def rows(self) -> list[tuple[str, TableRow]]:
        """Each row's file and cells."""
        records, self.extra_names = with_their_table(self.path, self.table, self.labels_needed)
        files = self._files(records)
        records = records if self._flags.verbatim else _with_whole_sample(records)
        if self.table.is_output and not self._flags.verbatim:
            return list(zip(files, records, strict=True))  # Its folders hold no rows out.
        if not (self.table.has_splits or self._flags.verbatim or any(r.split for r in records)):
            if self.role in HELD_OUT:
                splits = [WORDS[self.role]] * len(files)
            elif any(splits := splits_by_folder(files, [record.label for record in records])):
                self._remarks.append("The rows are split by their folders (see --split_column).")
            rows = zip(records, splits, strict=True)
            records = [row._replace(split=split * bool(row.label)) for row, split in rows]
        return list(zip(files, records, strict=True))

    def _list(self) -> Iterator[Entry]:
        seen, entries = dict[tuple[str, int], TableRow](), []
        try:
            rows = self._with_all_tags() if self.tags else self.rows
        except UserError as error:
            raise with_likelier_cause(error, self.path) from error
        grouping = group_column(self.extra_names, self._flags.group_column, self.table.is_output)
        self._group_name = "" if grouping is None else self.extra_names[grouping]
        for file, record in rows:
            if record.guessed and role_of(record.split) in HELD_OUT:
                continue
            entry = self._entry(file, record)
            entry = entry._replace(extra=record.extra, tags=record.tags if entry.label else None)
            entry = entry._replace(group="" if grouping is None else record.extra[grouping])
            first = seen.setdefault((file, max(entry.role, POOL)), record)
            if first is record:
                entries.append(entry)
            elif self._entry(file, first).label != entry.label:
                both = (
                    f"{record.path} is {record.label!r}, but {first.label!r} in line {first.line}"
                )
                problem = several(f"as {both}") if first.label and record.label else both
                raise at(self.path, record.line, problem)
        self._unread += self.table.unread()
        self._remarks += self.table.remarks
        self._warn([record for _, record in self.rows])
        self.picked = self.is_ours() and not (self._flags.reviewed and self.table.is_output)
        yield from entries
        yield from self._unlisted()
        if self.role is None and (pattern := pattern_of(self.path)) and self._has_labels(pattern):
            others = (path.name for path in parts_at(pattern) if path != self.path)
            self._warnings.append(
                f"{self.path.name} is read without {' and '.join(others)}. To validate and test on "
                f"those, pass --dataset={shlex.quote(str(pattern))}."
            )

    def _has_labels(self, pattern: Path) -> bool:
        """Whether a sister does. A competition's test table only lists pictures."""
        for path in filter(self.path.__ne__, parts_at(pattern)):
            with contextlib.suppress(UserError):
                return any(row.label for row in Table(path, self._flags).records(True))
        return False

    def _with_all_tags(self) -> list[tuple[str, TableRow]]:
        """An image may have a row for each of its tags."""
        tags = dict[str, ImageTags]()
        for file, record in self.rows:
            if record.tags:
                both = united(tags[file], record.tags) if file in tags else record.tags
                if both is None:
                    problem = f"an earlier row gives {record.path} other tags"
                    raise at(self.path, record.line, problem)
                tags[file] = both
        return [
            (file, record._replace(label=TAGGED, tags=tags[file]) if file in tags else record)
            for file, record in self.rows
        ]

    def _unlisted(self) -> Iterator[Entry]:
        if self._flags.unlisted is False:
            return
        if not (others := unlisted(self.folder, [file for file, _ in self.rows])):
            return
        found = (
            f"{self.path.name} does not list some pictures ({len(others):,}, such as "
            f"{self._short(others[0])})"
        )
        if self._flags.unlisted:
            self._remarks.append(f"{found}, which count as unlabelled.")
            self._optional.update(others)
            yield from (Entry(POOL, "", file) for file in others)
        else:
            self._warnings.append(
                f"{found}, which are left out. Pass --unlisted to use them as unlabelled ones, or "
                "--nounlisted if the table is all that you want."
            )

    def advice(self) -> str:
        if self._misled:
            return (
                f"{self._short(self._misled)} has such a name, but in another folder than the "
                "table gives. If the folder was renamed, name the new one with --image_dir."
            )
        pictures = list(filter(is_picture, files_under(self.folder, readable_only=True)))
        elsewhere = "If the pictures are elsewhere, name their folder with --image_dir."
        return to_be_joined(self.path) or split_channels(pictures) or elsewhere

    def _files(self, records: list[TableRow]) -> list[str]:
        find, files = Finder(self.folder, [record.path for record in records], self._flags), []
        for record in records:
            try:
                if not record.path:
                    raise ValueError("there is no path")
                files.append(find(record.path, record.label))
            except ValueError as error:
                raise at(self.path, record.line, str(error)) from error
        if find.elsewhere:
            text, file = find.elsewhere
            self._remarks.append(f"The files are not where the table says. {text} is {file}.")
        self._misled = "" if any(map(os.path.exists, files)) else find.passed_over
        return files

    def _entry(self, file: str, record: TableRow) -> Entry:
        label, split = composed(record.label), record.split
        if split.lower() == CHECK:
            return Entry(VALID if label else POOL, label, file, CHECK)
        if split.lower() == _IGNORE:
            if not label or means_no_class(label, self.no_class):
                return Entry(POOL, "", file, NO_CLASS)
            raise at(self.path, record.line, f"it has a label and the split {_IGNORE}. Clear one")
        if (role := role_of(split or "train")) is None:
            problem = (
                f"the split {split!r} is not train, unlabeled, valid, test, {CHECK} or {_IGNORE}. "
                "Name the test rows with --split_column=NAME=VALUE, or pass --split_column=none"
            )
            raise at(self.path, record.line, problem)
        if not label and role not in (TRAIN, POOL):
            problem = f"a {split} image needs a label. To train on it, clear its split"
            raise at(self.path, record.line, problem)
        return Entry(role, label, file) if label and role != POOL else Entry(POOL, "", file)

    def _warn(self, records: list[TableRow]) -> None:
        labeled = [record for record in records if record.label]
        if hidden := [record for record in labeled if role_of(record.split) == POOL]:
            self._warnings.append(
                f"{len(hidden):,} rows of {self.path.name} have a label but the split "
                f"{hidden[0].split}, such as {hidden[0].path}, so their labels are not used. To "
                "use one, clear its split."
            )
        guesses = sum(record.guessed for record in records)
        expected = self.table.is_output and bool(labeled)
        self._pass_over_guesses(guesses, self.path.name, self.table.remedy, expected)


def _with_whole_sample(records: list[TableRow]) -> list[TableRow]:
    """Junk in a random sample is part of it, also if its split has been changed to say so.

    `suggest` puts a sample in the first rows.
    """
    splits = [record.split.lower() for record in records]
    first = list(itertools.takewhile((CHECK, _IGNORE).__contains__, splits))
    junk = {n for n, split in enumerate(first) if split == _IGNORE} if CHECK in first else set()
    return [
        record._replace(label=NO_CLASS, split=CHECK) if n in junk and not record.label else record
        for n, record in enumerate(records)
    ]
