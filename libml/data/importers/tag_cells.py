"""What a table says about tags: in a column for each, or in a list in one cell."""

import collections
import re
from collections.abc import Collection, Sequence

from libml.data.importers.column import Column
from libml.data.importers.flags import ReadingFlags
from libml.data.importers.labels import MISSING, Refuse, literal, missing, whole_number
from libml.data.importers.sheets import at
from libml.data.source import NO_CLASS, means_no_class
from libml.data.tags import ImageTags, parted
from libml.data.walk import composed

SAID = "said({})"  # Our tables' column for what a person has said of a tag, in a model's row.
_MARKS = {
    **dict.fromkeys(["1", "true", "yes", "y", "x", "✓", "✔", "present"], True),
    **dict.fromkeys(["0", "false", "no", "n", "absent"], False),
}
_MINUS = "-1"


def has_marks(column: Column) -> bool:
    """Whether most of its filled cells say yes or no. Any others are then mistakes."""
    filled = [_plain(cell) for cell in column.cells if cell and not re.fullmatch(MISSING, cell)]
    marks = [cell for cell in filled if cell in _MARKS or cell == _MINUS]
    return 2 * len(marks) > len(filled)


def from_columns(columns: Sequence[Column], flags: ReadingFlags) -> tuple[list[ImageTags], str]:
    """Each row's tags, and a remark on how the cells were read.

    Some people tick what is there and leave the rest empty, and some write -1 for what is not. Both
    hold only in a table that never says no.
    """
    cells = [list(map(_plain, column.cells)) for column in columns]
    kinds = [set(own) for own in cells]
    says_no = [any(_MARKS.get(cell) is False for cell in own) for own in kinds]
    minus, empty = (any(cell in own for own in kinds) for cell in (_MINUS, ""))
    ticks = not (any(says_no) or minus)
    meaning: dict[str, bool | None] = {**_MARKS, _MINUS: None if any(says_no) else False}
    meaning |= dict.fromkeys(["", *(_plain(word.strip()) for word in flags.missing.split(","))])
    tagged = [
        any(meaning.get(cell) is not None for cell in row) for row in zip(*cells, strict=True)
    ]
    for column, own, no in zip(columns, cells, says_no, strict=True):
        for line, cell, plain in zip(column.lines, column.cells, own, strict=True):
            if plain not in meaning and not re.fullmatch(MISSING, cell):
                problem = (
                    f"{column.name} is {cell!r}. A tag is 1 or 0, yes or no, or ? if not known"
                )
                raise at(column.path, line, problem)
        gaps = [
            n for n, cell, row in zip(column.lines, own, tagged, strict=True) if row and not cell
        ]
        if gaps and any(says_no) and not no:
            problem = (
                f"{column.name} is empty, and is nowhere 0 as other tags are. Write 0 where it is "
                "absent, or ? where that is not known"
            )
            raise at(column.path, gaps[0], problem)
    names, labels = (
        [composed(column.name) for column in columns],
        dict[tuple[str, ...], ImageTags](),
    )
    for row in set(rows := list(zip(*cells, strict=True))):
        gap = False if ticks and any(map(meaning.get, row)) else None
        marks = [meaning.get(cell) if cell else gap for cell in row]
        labels[row] = ImageTags(dict(zip(names, marks, strict=True)), False)
    remarks = [f"-1 is a tag that is {'not known' if any(says_no) else 'absent'}."] * minus
    if empty:
        absent = "absent, unless the row has no tag at all"
        remarks.append(f"An empty cell is a tag that is {absent if ticks else 'not known'}.")
    return [labels[row] for row in rows], " ".join(remarks)


def from_lists(
    cells: Collection[str], one_each: bool, flags: ReadingFlags, refuse: Refuse
) -> tuple[dict[str, ImageTags], str]:
    """The tags in each of these cells, and a remark. With `one_each`, spaces separate nothing."""
    none = {
        cell for cell in cells if cell.lower() in ("none", "-") or means_no_class(cell, NO_CLASS)
    }
    texts = {cell: cell for cell in cells if cell not in none}
    unknown = {"", *missing(texts, (), flags, refuse)}
    lists = {cell: literal(cell) for cell in texts if cell not in unknown}
    found: dict[str, list[str]] = {
        cell: [*map("/".join, paths)] for cell, paths in lists.items() if paths is not None
    }
    split = _split([cell for cell in lists if cell not in found])
    whole = one_each or flags.one_label or any(tags != [cell] for cell, tags in split.items())
    if by_spaces := not whole and _has_spaces_between_tags(split, refuse):
        split = {cell: cell.split() for cell in split}
    empty: dict[str, list[str]] = {cell: [] for cell in none}
    labels = {cell: _listed(tags) for cell, tags in (found | split | empty).items()}
    remarks = ["Spaces stand between the tags."] * by_spaces
    remarks += ['A row with an empty cell is unlabelled; "none" says that it has no tag.'] * (
        "" in cells
    )
    return dict.fromkeys(unknown, ImageTags({}, False)) | labels, " ".join(remarks)


def from_our_rows(lists: list[str], final: list[bool], said: Sequence[Column]) -> list[ImageTags]:
    """The list counts in a row that is `final`, and in any other what a person has said."""
    tags = [composed(column.name[len("said(") : -1]) for column in said]
    labels = []
    for row, (cell, whole) in enumerate(zip(lists, final, strict=True)):
        if whole and cell:
            marks = dict.fromkeys(tags, False) | dict.fromkeys(parted(composed(cell)), True)
            labels.append(ImageTags(marks, True))
        else:
            own = (_MARKS.get(_plain(column.cells[row])) for column in said)
            labels.append(ImageTags(dict(zip(tags, own, strict=True)), False))
    return labels


def united(one: ImageTags, other: ImageTags) -> ImageTags | None:
    """The tags of an image that has two rows. None if they contradict each other."""
    marks = dict(one.marks)
    for tag, mark in other.marks.items():
        if marks.get(tag) is None:
            marks[tag] = mark
        elif mark not in (None, marks[tag]):
            return None
    return ImageTags(marks, one.whole or other.whole)


def _plain(cell: str) -> str:
    return whole_number(re.sub(r"(?<=[0-9])e[-+]?0+$", "", cell.lower()))


def _listed(tags: list[str]) -> ImageTags:
    """A tag with a question mark after it is not known."""
    marks = {composed(tag.rstrip("? ")): None if tag.endswith("?") else True for tag in tags}
    return ImageTags({whole_number(tag): mark for tag, mark in marks.items() if tag}, True)


def _split(cells: list[str]) -> dict[str, list[str]]:
    """Beside stronger separators, a comma is one only between what are tags elsewhere too."""

    def parts(text: str, pattern: str) -> list[str]:
        return [tag for part in re.split(pattern, text) if (tag := part.strip())]

    strong, weak = r"[;|\n\r]", r",|\s\+\s"
    if any(re.search(strong, cell) for cell in cells):
        found = {cell: parts(cell, strong) for cell in cells}
        tags = {tag for own in found.values() for tag in own}
        finer = {t: own if tags.intersection(own := parts(t, weak)) else [t] for t in tags}
        return {cell: [t for tag in own for t in finer[tag]] for cell, own in found.items()}
    return {cell: parts(cell, weak) for cell in cells}


def _has_spaces_between_tags(cells: Collection[str], refuse: Refuse) -> bool:
    """Words that recur may be tags, or parts of names. Only lists are found again less a word."""
    words = {cell: frozenset(cell.split()) for cell in cells}
    uses, sets = collections.Counter(w for own in words.values() for w in own), set(words.values())
    if any(own - {word} in sets for own in sets for word in own):
        return True
    for cell in (cell for cell in cells if any(uses[word] > 1 for word in words[cell])):
        raise refuse(
            cell,
            f"{cell!r} may be one tag or several. Write semicolons between tags, or pass "
            "--one_label if each cell is one",
        )
    return False
