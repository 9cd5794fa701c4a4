"""The parts of a data set, and what people call them in folders' names and in tables."""

import re

TRAIN, POOL, VALID, TEST = range(4)
HELD_OUT = VALID, TEST
_WORDS = {
    TRAIN: "train|training|labell?ed",
    POOL: "unlabell?ed|nolabels?|notlabell?ed|withoutlabels?|unannotated|unsorted|segpred",
    VALID: "val|valid|validation",
    TEST: "test|testing",
}
# Only these may stand beside such a word, since test_tube and bullet_train are classes.
_FILLING = "(?:seg|sets?|data|dataset|split|images?|imgs?|photos|pictures|files|20[0-9]{2})*"

_NUMBERED = (
    "batch|fold|part|phase|chunk|shard|split|set|folder|export|upload|day|week|month|year|season"
    "|site|station|location|plot|deployment|cam|camera|card|roll|session|visit|trip|run|plate"
)
_MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december"
_NO_CLASSES = (
    rf"(?i:{_NUMBERED})[\s_#-]*[0-9]+|(?i:{_NUMBERED})([\s_-]+[a-zA-Z]|(?<=[a-z])[A-Z])",
    r"[1-9][0-9]{2}[A-Z_][A-Z0-9_]{4}",  # A camera's own, such as 100CANON.
    r"(19|20)[0-9]{2}([-_. ]?[01][0-9]([-_. ]?[0-3][0-9].*)?)?",
    r"[0-9]{1,2}[-_.][0-9]{1,2}[-_.](19|20)[0-9]{2}.*",
    rf"(?i:{_MONTHS})[\s_-]*[0-9]*",
    "(?i:images|imgs|masks|annotations|labels|thumbnails|originals|dcim)",
)


def is_plain(name: str) -> bool:
    """Whether it is a role's word with nothing beside it."""
    return bool(re.fullmatch("|".join(_WORDS.values()), name.strip().lower()))


def role_of(name: str) -> int | None:
    """As in training_set, seg_test, no_label or UnlabeledImages."""
    letters = re.sub(r"[\s_.-]", "", name.lower())
    roles = (r for r, w in _WORDS.items() if re.fullmatch(f"{_FILLING}(?:{w}){_FILLING}", letters))
    return next(roles, None)


def role_within(name: str) -> int | None:
    """The one role that a word of a longer name has, as in instances_val2017 or PublicTest."""
    words = re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", re.sub("(?i)(hold|held).?out", "Test", name))
    roles = {role_of(word) for word in words if not word.lower().startswith("label")} - {None}
    return roles.pop() if len(roles) == 1 else None


def is_batch(name: str) -> bool:
    """Whether a folder is named like a day, a site or a batch, and so hardly like a class."""
    return any(re.fullmatch(pattern, name) for pattern in _NO_CLASSES)
