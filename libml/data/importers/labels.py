"""What the cells of a table's labels mean: a class, no label, or something that must be asked."""

import ast
import collections
import contextlib
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from libml.data.importers.flags import AUTO, ReadingFlags
from libml.data.importers.roles import POOL, role_of
from libml.utils.errors import UserError

Refuse = Callable[[str, str], UserError]  # From a cell and the problem with it.

MISSING = r"NA|NaT|\\N|\?+|(?i:n/a|<na>|nan|null)"
_MAYBE_MISSING = r"-+|\.|(?i:na|none|nil|undefined|missing|tbd|todo)"
_NO_TEXT = {
    "#DATE!": "stands for a date, which a spreadsheet may have made of it. Format it as text",
    "#FORMULA!": "stands for a formula with no stored result. Open the workbook and save it",
    r"#N/A|#(REF|VALUE|DIV/0|NUM|NULL)!|#NAME\?": "is a spreadsheet's error",
}
_DEGREES = {"very", "not", "no", "non", "slightly", "mostly"}  # "very dark" is no list.
_LONGEST_LIST = 10_000  # Characters.


def meanings(
    cells: Collection[str],
    folders: Collection[str],
    tags: bool,
    flags: ReadingFlags,
    refuse: Refuse,
) -> dict[str, str]:
    """The label for each of these cells, or "" for none.

    A cell that is among the `folders` of its pictures is a class, whatever it says. `tags` is
    whether the column's name suggests lists.
    """
    found = {cell: cell for cell in cells} if flags.verbatim else _unpacked(cells, flags, refuse)
    none = set(missing(found, folders, flags, refuse))
    found = {cell: "" if cell in none else label for cell, label in found.items()}
    if not flags.one_label:
        labels = {label: cell for cell, label in found.items() if label}
        for label in _lists(labels, tags):
            raise refuse(labels[label], f"{several(label)}. {_WHOLE}")
    return found if flags.verbatim else _one_spelling(found)


def misread(classes: Collection[str]) -> bool:
    """Whether a table that has these classes, and rows with no label, would not be read as such."""
    with contextlib.suppress(UserError):
        found = meanings([*classes, ""], (), False, ReadingFlags(), lambda _, why: UserError(why))
        return any(cell != label for cell, label in found.items())
    return True


def several(labels: str) -> str:
    """The cause for refusing such a row."""
    return f"the image has several labels, {labels}. To learn them as tags, pass --tags"


_WHOLE = "If each cell is one class as a whole, pass --one_label"


def whole_number(label: str) -> str:
    """1 for 1.0, as pandas writes it in a column that has gaps."""
    return re.sub(r"^(-?[0-9]+)[.,]0+$", r"\1", label)


def literal(cell: str) -> list[tuple[str, ...]] | None:
    """The labels of a list as Python or JSON writes it, each as its path in any taxonomy."""
    if cell.startswith(("[", "{")) and len(cell) < _LONGEST_LIST:
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return sorted(set(_labels_in(ast.literal_eval(cell))))
    return None


def _unpacked(cells: Collection[str], flags: ReadingFlags, refuse: Refuse) -> dict[str, str]:
    """A list of one is that label. A taxonomy's is its last word, if that tells it from others."""
    found = dict[str, tuple[str, ...]]()
    for cell in cells:
        paths = [(cell,)] if (listed := literal(cell)) is None else listed
        if len(paths) > 1 and not flags.one_label:
            raise refuse(cell, f"{several(cell)}. {_WHOLE}")
        found[cell] = (" + ".join(map("/".join, paths)),) if len(paths) != 1 else paths[0]
    ends = collections.Counter(path[-1] for path in set(found.values()))
    return {c: path[-1] if ends[path[-1]] == 1 else "/".join(path) for c, path in found.items()}


def _labels_in(value: Any) -> Iterator[tuple[str, ...]]:
    if isinstance(value, dict):
        if value and not value.keys() & {"choices", "taxonomy"}:
            raise ValueError(value)
        yield from (tuple(map(str, path)) for path in value.get("taxonomy", ()) if path)
        value = value.get("choices", [])
    if isinstance(value, list | set):
        for one in value:
            yield from _labels_in(one)
    else:
        yield (str(value).strip(),)


def missing(
    labels: Mapping[str, str], folders: Collection[str], flags: ReadingFlags, refuse: Refuse
) -> Iterator[str]:
    """The cells that mean no label."""
    told = {word.strip() for word in flags.missing.split(",")} if flags.missing != AUTO else None
    for cell, label in labels.items():
        if told is not None and label in told:
            yield cell
            continue
        for pattern, problem in _NO_TEXT.items():
            if re.fullmatch(pattern, label):
                raise refuse(cell, f"{label} {problem}")
        if told is not None or not label:
            continue
        if role_of(label) == POOL:
            yield cell
        elif cell in folders:
            continue
        elif _is_doubtful(label, labels):
            raise refuse(
                cell,
                f"{label} could be a class or no label. If it means no label, pass "
                f"--missing='{label}'. If it is a class, pass --missing= with nothing after it",
            )
        elif re.fullmatch(MISSING, label):
            yield cell


def _is_doubtful(label: str, labels: Mapping[str, str]) -> bool:
    """None is a class if empty cells stand for no label. NA beside EU and AS may be a region."""
    if re.fullmatch(MISSING, label):
        others = set(labels.values()) - {"", label}
        codes = (len(one) == len(label) and one == one.upper() != one.lower() for one in others)
        return len(others) > 1 and len(label) <= 2 and all(codes)
    if re.fullmatch(_MAYBE_MISSING, label):
        return "" not in labels
    return whole_number(label) == "-1"


def _lists(labels: Collection[str], tags: bool) -> Iterator[str]:
    """A class may have a comma or a space in its name, but then its parts are no labels."""
    for pattern in r"\s*[;|]\s*|\s*,(?![0-9]+$)\s*|\s*\+\s+|(?<=\w)\+(?=\w)", r"\s+":
        parts = {label: frozenset(re.split(pattern, label)) - {""} for label in labels}
        uses = collections.Counter(part for some in parts.values() for part in some)
        joined, sets = [label for label in labels if len(parts[label]) > 1], set(parts.values())
        longer = [
            label
            for label in joined
            if any(parts[label] - {part} in sets for part in parts[label] - _DEGREES)
        ]
        if pattern != r"\s+":
            yield from longer
            yield from (one for one in joined if tags or all(uses[p] > 1 for p in parts[one]))
        else:
            yield from (one for one in joined if all(part in labels for part in parts[one]))
            yield from longer if len(longer) >= (1 if tags else max(2, len(labels) / 4)) else ()


def _one_spelling(labels: dict[str, str]) -> dict[str, str]:
    """1.0 stays as it is only among the likes of 1.5, and if no cell says 1."""
    present = set(labels.values())
    fractions = any(re.fullmatch(r"-?[0-9]+[.,][0-9]+", whole_number(one)) for one in present)
    return {
        cell: whole if (whole := whole_number(label)) in present or not fractions else label
        for cell, label in labels.items()
    }
