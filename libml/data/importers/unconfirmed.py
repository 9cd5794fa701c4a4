"""How other tools' tables mark the labels that are a model's, and that nobody has confirmed."""

import re

from libml.data.importers.column import Column, key_of
from libml.data.importers.labels import MISSING

_STATES = ".*(status|state|source|method)"
_UNCONFIRMED = (
    "predicted|prediction|suggested|dubious|pending|auto|automatic|model|machine"
    "|(un|not)(confirmed|verified|reviewed|validated)"
)
CONFIRMED = "(is|human|manually)?(confirmed|verified|reviewed|validated)"
_PROBABILITY = r"0([.,][0-9]+)?|1([.,]0+)?|[0-9.,]+[eE](-[0-9]+|\+0+)|[0-9.,]+ ?%"


def unconfirmed(column: Column) -> list[bool]:
    """True for each row that this column marks so."""
    if column.is_called(_STATES):
        return [bool(re.fullmatch(_UNCONFIRMED, key_of(cell))) for cell in column.cells]
    if column.is_called(CONFIRMED) and not column.odd_mark():
        return [not mark for mark in column.marks()]
    if column.is_called("confidence"):
        return _with_a_probability(column.cells)
    return [False] * len(column.cells)


def _with_a_probability(cells: list[str]) -> list[bool]:
    """The filled cells, if most are such. A person's confidence is rather a word or a mark."""
    filled = [bool(cell) and not re.fullmatch(MISSING, cell) for cell in cells]
    most = 2 * sum(bool(re.fullmatch(_PROBABILITY, cell)) for cell in cells) > sum(filled)
    return [one and most for one in filled]
