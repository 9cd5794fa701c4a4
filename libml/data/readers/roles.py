"""The parts of a data set, and what people call them in folders' names and in tables."""

import re

TRAIN, POOL, VALID, TEST = range(4)
_WORDS = {
    TRAIN: "train|training|labell?ed",
    POOL: "unlabell?ed|nolabels?|notlabell?ed|withoutlabels?|unannotated|unsorted|segpred",
    VALID: "val|valid|validation",
    TEST: "test|testing",
}
# Only these may stand beside such a word, since test_tube and bullet_train are classes.
_FILLING = "(?:seg|sets?|data|dataset|split|images?|imgs?|photos|pictures|files|20[0-9]{2})*"


def is_plain(name: str) -> bool:
    """Whether it is a role's word with nothing beside it."""
    return bool(re.fullmatch("|".join(_WORDS.values()), name.strip().lower()))


def role_of(name: str) -> int | None:
    """As in training_set, seg_test, no_label or UnlabeledImages."""
    letters = re.sub(r"[\s_.-]", "", name.lower())
    roles = (r for r, w in _WORDS.items() if re.fullmatch(f"{_FILLING}(?:{w}){_FILLING}", letters))
    return next(roles, None)
