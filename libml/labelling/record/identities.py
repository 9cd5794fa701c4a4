"""Recognises a pile's pictures after their files were saved again, as with new metadata.

The record names an image by the hash of its file. It also lists every file that the pile has had,
with a hash of its decoded pixels. A new file with the pixels of an earlier one is the same image.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from libml.data.images import Sizing
from libml.data.packs import pixel_key
from libml.data.pictures import pixels_in, read_each
from libml.data.survey import is_blank
from libml.data.window import IntensityWindow
from libml.labelling.record.events import Event
from libml.labelling.record.log import PileRecord

Decoding = list[Any]  # The shape, the fit and the levels that a hash of pixels depends on.


class File(NamedTuple):
    """A picture's file as it is now."""

    path: str
    id: str  # The hash of its bytes.
    key: str  # The hash of its pixels.
    blank: bool

    def listed(self) -> tuple[str, str, str]:
        """As the record has it."""
        return self.id, self.key, Path(self.path).name


def first_ids(events: Sequence[Event]) -> dict[str, str]:
    """For each file that the pile has had, the id that its image goes by."""
    found, same = dict[str, str](), dict[str, str]()
    for event in events:
        if event["do"] == "files":
            same |= dict(event["same"])
            found |= {own: own for own, _, _ in event["files"]}
    return found | {own: same.get(other, other) for own, other in same.items()}


def record_files(record: PileRecord, files: Sequence[File], decoding: Decoding) -> None:
    """Add the files that are new to the record, and say which images they are."""
    with record.held() as add:
        lists = [event for event in record.events if event["do"] == "files"]
        known = {tuple(row) for event in lists for row in event["files"]}
        if not (new := sorted({file.listed() for file in files} - known)):
            return
        if lists:
            decodings = [event["decoding"] for event in lists]
            same = _matches(files, known, first_ids(lists), decoding, decodings)
        else:
            same = _first_matches(record.events, files, decoding)
        add({"do": "files", "files": new, "same": sorted(same.items()), "decoding": decoding})


def _first_matches(
    events: Sequence[Event], files: Sequence[File], decoding: Decoding
) -> dict[str, str]:
    """Answers may precede the first list of files, as in format 1. They have both hashes too."""
    with_answers = (one for one in events if one["do"] in ("answer", "given", "import", "split"))
    known = {row[:3] for event in with_answers for row in event["images"]}
    present, answered = {file.id for file in files}, {own for own, _, _ in known}
    # An image may have been answered for again, after its file had changed.
    by_key = {file.key: file.id for file in files if file.id in answered}
    same = {own: by_key[key] for own, key, _ in known if own not in present and key in by_key}
    (height, width, bands), *rest = decoding
    other_bands = [[height, width, 3 if bands == 1 else 1], *rest]
    decodings = [other_bands] if answered - present - same.keys() else []
    return same | _matches(files, known, same, decoding, decodings)


def _matches(
    files: Sequence[File],
    known: set[tuple[str, ...]],
    firsts: dict[str, str],
    decoding: Decoding,
    earlier_decodings: list[Decoding],
) -> dict[str, str]:
    """For each new file that shows a known picture, that picture's id."""
    names = collections.defaultdict[str, dict[str, set[str]]](dict)  # By key, and then by image.
    for own, key, name in known:
        names[key].setdefault(firsts.get(own, own), set()).add(name)
    ids, same = {own for own, _, _ in known} | firsts.keys(), dict[str, str]()

    def match(file: File) -> None:
        """Pixels that are blank, or that several images have, count only with the file's name."""
        images = names.get(file.key, {})
        namesakes = [image for image, own in images.items() if Path(file.path).name in own]
        if len(found := namesakes or ([] if file.blank else list(images))) == 1:
            same.setdefault(file.id, found[0])

    for file in (new := [file for file in files if file.id not in ids]):
        match(file)
    tried = [decoding]
    for earlier in reversed(earlier_decodings):
        if earlier not in tried:
            tried.append(earlier)
            for file in _decoded([file for file in new if file.id not in same], earlier):
                match(file)
    return same


def _decoded(files: list[File], decoding: Decoding) -> Iterator[File]:
    """The files with the hashes that they would have had, such as while the pile was all grey."""
    (height, width, bands), fit, window = decoding
    sizing, by_path = (
        Sizing(fit=fit, window=IntensityWindow(*window)),
        {file.path: file for file in files},
    )
    read = pixels_in((height, width, bands), sizing)
    for path, pixels in read_each(by_path, read, {}, sizing.window):
        key = f"{pixel_key(pixels.tobytes()):016x}"
        yield by_path[path]._replace(key=key, blank=is_blank(pixels))
