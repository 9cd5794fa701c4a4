"""Which of a table's columns names the groups of its images, such as patients or videos."""

import re
from collections.abc import Sequence

from libml.data.importers.column import key_of
from libml.data.importers.flags import NONE

GROUP = "group"  # The column in a pile's labels.csv.
# The larger kinds come first, since a patient's studies belong together. A site or a camera is
# not among them: there are few, and a model is often meant for just those.
_USUAL = (
    "patient(id|uid|no|number|name)?",
    *(f"{kind}(id|uid|no|number)" for kind in ("subject", "case", "study", "lesion", "session")),
    *(f"{kind}(id|uid|no|number|name)?" for kind in ("slide", "video", "clip", "track", "burst")),
    "(sequence|seq|group)(id|uid)",
)


def group_column(names: Sequence[str], flag: str, is_output: bool) -> int | None:
    """The position of the column that `--group_column` means, if there is one among those."""
    given = [re.escape(key_of(flag))] if flag else _USUAL
    patterns = [] if flag == NONE else [*given, *[GROUP] * is_output]
    keys = list(map(key_of, names))
    return next((n for one in patterns for n, k in enumerate(keys) if re.fullmatch(one, k)), None)
