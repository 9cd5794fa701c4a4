"""Notices a picture that is saved as one grey file for each channel, as microscopes save it."""

import collections
import re
from collections.abc import Collection

_NAMES = "red|green|blue|yellow|nir|dapi|hoechst|fitc|tritc|[grcy]fp|mcherry|cy[357]|brightfield"
# As MetaMorph, Operetta, ImageJ and Sentinel name them. What follows need not be the suffix alone.
_CHANNEL = re.compile(
    rf"(?i)(?<=[-_ /])((w|c|ch|channel|b|band)[-_]?[0-9]{{1,2}}(?![0-9])|({_NAMES})(?![a-z]))"
)


def split_channels(grey_files: Collection[str]) -> str:
    """A message, if most of these differ from another only in what names a channel."""
    pictures = collections.defaultdict(list)
    for file in grey_files:
        start = file.rfind("/") + 1  # A folder of such a name is more likely a class.
        if marks := list(_CHANNEL.finditer(file, start + 1)):
            pictures[file[: marks[-1].start()], file[marks[-1].end() :]].append(file[start:])
    sets = [sorted(files) for files in pictures.values() if 1 < len(files) <= 16]
    if len(sets) < 2 or 2 * sum(map(len, sets)) <= len(grey_files):
        return ""
    return (
        f"Files such as {' and '.join(min(sets)[:2])} seem to be the channels of one picture. Save "
        "each picture as one TIFF, with a page for each channel. If every file is a picture by "
        "itself, pass --bands=1."
    )
