"""Which of a table's columns name the images, their labels and their parts."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from libml.data.importers.column import Column, key_of, named
from libml.data.importers.flags import ReadingFlags
from libml.data.importers.groups import group_column
from libml.data.importers.labels import Refuse, meanings, several
from libml.data.importers.parts import splits_in
from libml.data.importers.roles import POOL, role_of
from libml.data.importers.sheets import UNNAMED, NoColumn, at, read_sheet
from libml.data.importers.stamps import PILE, STAMP, sources_by
from libml.data.importers.tag_cells import from_columns, from_lists, from_our_rows, has_marks
from libml.data.importers.unconfirmed import CONFIRMED, unconfirmed
from libml.data.source import MODEL, PERSON
from libml.data.tags import TAGGED, ImageTags, parted
from libml.data.walk import is_picture
from libml.utils.errors import UserError

OWN_HEADER = "path", "label", "split", "guess"  # As `suggest` writes it.
AS_TYPED = "as_typed"  # Its column, if needed, for labels that are classes whatever they look like.
LABELS_HEADER = "path", "label", "confidence", "source"  # As `predict` and a pile write it.
# The names path and label win over these, and the first pattern of paths over the second.
_PATHS = "(image|img|picture|photo|file)(file)?(name|path|id)?", "id|name"
_FOLDERS = "relativepath|(sub|image|file)?(folder|directory|dir)(name|path)?"
_LABELS = "(labels?|class|category|target)(name|id)?|choice|tags?|diagnosis|breed|species"
_NOT_LABELS = (
    "|split|confidence|guess|id|width|height|set|subset|partition|dataset|unnamed.*"
    "|pred|predict(ed|ion).*"
)
_SAID = r"said\(.*\)"


class TableRow(NamedTuple):
    """A row."""

    line: int
    path: str
    label: str
    split: str
    guessed: bool = False  # Its label was a model's, and is dropped.
    extra: tuple[str, ...] = ()  # Its cells in the user's own columns.
    tags: ImageTags | None = None  # If it has some, its label is TAGGED.


class Table:
    """A sheet, read for its meaning. Its attributes are known once `records` has run."""

    def __init__(self, path: Path, flags: ReadingFlags) -> None:
        self._path, self._flags = path, flags
        sheet = read_sheet(path, self._is_header, flags.cache_dir)
        self._lines, self._answers = [line for line, _ in sheet.rows], sheet.answers
        self._columns = [
            Column(name, [cells[n] for _, cells in sheet.rows], self._lines, path)
            for n, name in enumerate(sheet.header)
        ]
        self._free = list(self._columns)
        self._consulted = list[Column]()  # These stay the user's own.
        self.remarks = list[str]()
        self.has_splits = self.plain = False  # Plain: its labels are named as such.
        self.remedy = ""  # How to make a row's label count, if it is a model's.
        self.is_own = all(named(self._columns, name) for name in OWN_HEADER)
        self.is_output = all(named(self._columns, name) for name in LABELS_HEADER)
        if named(self._columns, STAMP):  # A pile wrote it, whichever columns are left.
            self.is_output = not self.is_own
            self._consulted += named(self._columns, STAMP) + named(self._columns, PILE)
        self._groups = list[Column]()  # The column that the user has named for them.
        if (place := group_column(sheet.header, flags.group_column, self.is_output)) is not None:
            self._consulted.append(self._columns[place])
            self._groups = [self._columns[place]] * bool(flags.group_column)
        for name in OWN_HEADER[:3]:
            if len(named(self._columns, name)) > 1:
                raise UserError(f"{path} has two columns {name}.")

    def records(
        self, labels_needed: bool, labels_read: bool = True, typed: bool = False
    ) -> list[TableRow]:
        """Without `labels_needed`, paths alone will do. Labels `typed` as classes are just that."""
        if typed:
            self._flags = self._flags.as_verbatim()
        nothing, paths = [""] * len(self._lines), self._paths()
        splits, labels, sources = nothing, nothing, self._sources(typed)
        tags: list[ImageTags | None] = [None] * len(paths)
        if labels_read and self._flags.tags:
            splits = self._splits() or nothing
            tags = [one.if_known() for one in self._tags(labels_needed, paths, sources)] or tags
            labels, sources = [TAGGED if one else "" for one in tags], nothing
        elif labels_read:
            splits = self._splits() or nothing
            labels = self._labels(labels_needed, paths, sources) or nothing
        dropped = self._guessed(labels, sources)
        labels = [label * (not drop) for label, drop in zip(labels, dropped, strict=True)]
        tags = [None if drop else one for one, drop in zip(tags, dropped, strict=True)]
        own = [column.cells for column in self._extra()]
        extra = zip(*own, strict=True) if own else [()] * len(paths)
        records = map(TableRow, self._lines, paths, labels, splits, dropped, extra, tags)
        return [record for record in records if record.path or record.label or record.split]

    def column(self, name: str) -> dict[int, str]:
        """The cell of each line, if there is such a column."""
        for column in named(self._columns, name):
            self._take(column)
            return dict(zip(self._lines, column.cells, strict=True))
        return {}

    def extra_names(self) -> list[str]:
        """Those of the user's own columns."""
        return [column.name for column in self._extra()]

    def unread(self) -> list[str]:
        """The titles of the columns that `records` had no use for."""
        return [c.title() for c in self._extra() if any(c.cells) and c not in self._consulted]

    def _extra(self) -> list[Column]:
        return [column for column in self._free if not column.is_called("|guess")]

    def _is_header(self, cells: list[str]) -> int:
        """2 if it surely is, and 1 if it may be."""
        keys = list(map(key_of, cells))
        if given := self._flags.path_column:
            return 2 * (key_of(given) in keys or key_of(given.rpartition(",")[2]) in keys)
        usual = any(re.fullmatch("|".join(_PATHS), key) for key in keys)
        return 2 if "path" in keys else usual and sum(map(bool, cells)) > 1

    def _take(self, *columns: Column) -> None:
        self._free = [column for column in self._free if column not in columns]

    def _called(self, pattern: str) -> list[Column]:
        return [column for column in self._free if column.is_called(pattern)]

    def _listed(self, flag: str) -> list[Column]:
        """The columns that the flag names, between commas."""
        if not (given := getattr(self._flags, flag)):
            return []

        def meant(name: str) -> list[Column]:
            return named(self._columns, name) or named(self._columns, UNNAMED.format(name))

        whole = meant(given)
        found = [whole] if whole else list(map(meant, given.split(",")))
        if any(len(columns) != 1 for columns in found):
            raise self._ask(flag, whole)
        return [column for (column,) in found]

    def _one(self, flag: str, *choices: list[Column]) -> list[Column]:
        """The first choice that has a column, which must be the only one."""
        if len(found := next(filter(None, choices), [])) > 1:
            raise self._ask(flag, found)
        return found

    def _ask(self, flag: str, found: list[Column]) -> UserError:
        what = "images" if flag == "path_column" else "labels"
        absent = f"no column {given!r}" if (given := getattr(self._flags, flag)) else ""
        options = f" They could be in {' or '.join(one.name for one in found)}." * bool(found)
        every = ", ".join(column.name for column in self._columns if column.name)
        return NoColumn(
            f"{self._path} has {absent or f'no column that plainly holds the {what}'}.{options} "
            f"Its columns are {every}. Name one with --{flag}=NAME, and the images' folder with "
            "--image_dir if the table does not lead to them."
        )

    def _paths(self) -> list[str]:
        files = [one for one in self._free if any(map(is_picture, one.cells[:20]))]
        usual, loose = map(self._called, _PATHS)
        choices = self._called("path"), [one for one in usual if one in files], files, usual, loose
        if not (columns := self._listed("path_column") or self._one("path_column", *choices)):
            raise self._ask("path_column", [])
        self._take(columns[-1])
        bare = not any("/" in cell or "\\" in cell for cell in columns[-1].cells)
        if bare and not (self._flags.path_column or self._flags.verbatim or self.is_own):
            columns = [*(self._called("relativepath") or self._called(_FOLDERS))[:1], *columns]
        self._consulted += columns
        rows = zip(*(column.cells for column in columns), strict=True)
        return ["/".join(filter(None, row)) if row[-1] else "" for row in rows]

    def _sources(self, typed: bool) -> list[str]:
        """Of each row of one of our tables. Such columns say nothing to a later table."""
        if typed:
            return [PERSON] * len(self._lines)
        if self.is_own and (marks := named(self._columns, AS_TYPED)):
            self._take(*marks)
            return [PERSON * bool(cell) for cell in marks[0].cells]
        if not self.is_output or self._flags.verbatim:
            return [""] * len(self._lines)
        source, stamps = named(self._columns, "source")[:1], named(self._columns, STAMP)
        cells = [cell.lower() for cell in source[0].cells] if source else [""] * len(self._lines)
        if stamps:
            cells = sources_by(stamps[0], named(self._columns, "label"), cells)
        elif any(cells) and not {PERSON, MODEL} & set(cells):  # It is a column of the user's own.
            self.is_output = False
            return [""] * len(cells)
        self._take(*source, *self._called(r"confidence|p\(.*\)"))
        return cells

    def _plain_labels(self) -> list[Column]:
        given = self._listed("label_column") or named(self._free, self._answers or "\0")
        return given or self._called("label") or self._called(_LABELS)

    def _splits(self) -> list[str] | None:
        labels = self._plain_labels()
        others = [column for column in self._free if column not in labels]
        if self._flags.tags and not self._called("test|val(id(ation)?)?"):  # A train may be a tag.
            others = [column for column in others if not column.is_called("train")]
        if found := splits_in(others, self._flags, bool(labels)):
            self._take(*found[0])
            if not all(column.is_called("split") for column in found[0]):
                names = " and ".join(column.name for column in found[0])
                self.remarks.append(f"The rows are split by the column {names}.")
        self.has_splits = bool(found or self._flags.split_column)
        return found and found[1]

    def _labels(self, needed: bool, paths: list[str], sources: list[str]) -> list[str] | None:
        columns = self._plain_labels()
        self.plain = bool(columns)
        if len(columns) > 1 and self._flags.label_column:
            return self._one_hot(columns)
        others = [column for column in self._free if not column.is_called(_NOT_LABELS)]
        others = [column for column in others if column not in self._groups]
        others = [column for column in others if column not in self._consulted] or others
        if not columns and len(others) == 1 and others[0].is_key():
            raise self._ask("label_column", [])
        if len(others) > 1 and not columns:
            if not (odd := list(filter(None, map(Column.odd_mark, others)))):
                return self._one_hot(others)
            if len(odd) < len(others):
                raise UserError(
                    f"{self._ask('label_column', [])} If each class has a column, list those, as "
                    f"in --label_column=cat,dog. Not all are such columns. {odd[0]}"
                )
        if not (columns := self._one("label_column", columns, others if len(others) == 1 else [])):
            if needed or others:
                raise self._ask("label_column", [])
            return None
        self._take(*columns)
        if self.is_output and not self._flags.one_label and self._has_our_tags(columns[0]):
            raise UserError(f"{self._path} has tags, and not one class an image. Pass --tags.")
        meant = self._meant(columns[0], paths, [one not in (PERSON, MODEL) for one in sources])
        return [meant.get(row, cell) for row, cell in enumerate(columns[0].cells)]

    def _has_our_tags(self, labels: Column) -> bool:
        cells = set(labels.cells)
        listed = any(len(tags := parted(cell)) > 1 and cells.intersection(tags) for cell in cells)
        return listed or bool(self._called(_SAID))

    def _tags(self, needed: bool, paths: list[str], sources: list[str]) -> list[ImageTags]:
        """Each row's, if there are any: from our table, from lists, or from a column for each."""
        columns, given = self._plain_labels(), bool(self._flags.label_column)
        if self.is_output:
            self._take(*columns, *(said := self._called(_SAID)))
            final = [one != MODEL or self._flags.reviewed for one in sources]
            return from_our_rows(columns[0].cells, final, said)
        others = [one for one in self._free if one not in self._consulted]
        others = [one for one in others if not one.is_called(f"{_NOT_LABELS}|{CONFIRMED}")]
        marked = columns if given else list(filter(has_marks, others))
        lists = [one for one in columns or others * (len(others) == 1) if not has_marks(one)]
        if len(marked) > 1 and (given or not any(one.is_called("tags|labels") for one in lists)):
            lists = []
        if not (lists or marked):
            if needed or any(cell for one in others for cell in one.cells):
                raise self._ask("label_column", [])
            return []
        self._take(*(self._one("label_column", lists) or marked))
        self.plain = True
        if lists:
            rows = {row for row in zip(paths, lists[0].cells, strict=True) if all(row)}
            one_each = len(dict(rows)) < len(rows)  # An image has a row for each of its tags.
            cells, refuse = dict.fromkeys(lists[0].cells), self._refusal(lists[0])
            found, remark = from_lists(cells, one_each, self._flags, refuse)
            labels = [found[cell] for cell in lists[0].cells]
        elif len({key_of(one.name) for one in marked}) < len(marked):
            raise UserError(f"{self._path} has two columns for one tag.")
        else:
            labels, remark = from_columns(marked, self._flags)
        self.remarks.append(remark)
        return labels

    def _refusal(self, column: Column) -> Refuse:
        return lambda cell, problem: at(self._path, self._lines[column.cells.index(cell)], problem)

    def _meant(self, column: Column, paths: list[str], unclear: list[bool]) -> dict[int, str]:
        """The label of each row that is `unclear`. We wrote the others, and they are final."""
        cells = [cell * open_ for cell, open_ in zip(column.cells, unclear, strict=True)]
        if not column.is_called("label"):
            self.remarks.append(f"The labels are those of the {column.title()}.")
        rows = zip(cells, paths, strict=True)
        folders = {c for c, path in rows if c in path and c in re.split(r"[/\\]", path)[:-1]}
        tags, refuse = column.is_called("tags|labels"), self._refusal(column)
        found = meanings(dict.fromkeys(cells), folders, tags, self._flags, refuse)
        if words := [cell for cell, label in found.items() if cell and not label]:
            self.remarks.append(f"{' and '.join(words[:3])} means no label (see --missing).")
        return {row: found[cell] for row, cell in enumerate(cells) if cell}

    def _one_hot(self, columns: list[Column]) -> list[str]:
        """Roboflow has a column Unlabeled among those of the classes."""
        self._take(*columns)
        names, labels, self.plain = [column.name for column in columns], [], True
        marks = zip(*map(Column.marks, columns), strict=True)
        for line, row in zip(self._lines, marks, strict=True):
            found = [n for n, yes in zip(names, row, strict=True) if yes and role_of(n) != POOL]
            if len(found) > 1 and not self._flags.one_label:
                raise at(self._path, line, several(" and ".join(found)))
            labels.append(" + ".join(found))
        return labels

    def _guessed(self, labels: list[str], sources: list[str]) -> list[bool]:
        """True for each label that another column shows to be a model's."""
        found = [False] * len(labels)
        for marks, remedy in () if self._flags.reviewed else self._signs(sources):
            for row in (row for row, mark in enumerate(marks) if mark and labels[row]):
                found[row], self.remedy = True, remedy
        return found

    def _signs(self, sources: list[str]) -> Iterator[tuple[list[bool], str]]:
        """The user's columns in a table of `suggest` have had their say when it was written."""
        yield [one == MODEL for one in sources], f"Otherwise set source to {PERSON} where you have."
        for column in () if self.is_own else self._free:
            if any(marks := unconfirmed(column)):
                self._consulted.append(column)
                yield marks, f"The column {column.name} marks them."
