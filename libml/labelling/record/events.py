"""The kinds of event in a pile's record. CONTRIBUTING.md describes each."""

import json
from typing import Any

from libml.data.tags import ImageTags, Label

Event = dict[str, Any]
FORMAT = 2  # Every event of format 1 is valid in it.
LOST = "lost"  # The kind that a damaged line is read as.
CLASS_EDITS = "rename", "split", "remove"


def is_step(event: Event) -> bool:
    """Whether the event is a change that can be undone."""
    if event["do"] == "import":
        return bool(event["images"])
    return event["do"] in ("answer", "copies", *CLASS_EDITS)


def parsed(line: bytes) -> Event:
    """The event on a line, with tags as `ImageTags`. Raises ValueError if the line is damaged."""
    try:
        return _checked(json.loads(line))
    except (TypeError, RecursionError) as error:
        raise ValueError(line) from error


def _checked(event: Any) -> Event:
    match event:
        case {"do": "answer" | "given"} | {"do": "split", "old": str()} if "images" in event:
            return event | {"images": _answers(event["images"])}
        case {"do": "import", "from": str(), "images": images, "seen": seen}:
            rows = [(*_texts([own, stamp]), _label(label)) for own, stamp, label in seen]
            return event | {"images": _answers(images), "seen": rows}
        case {"do": "check", "number": int(), "doubt": float(), "classes": names}:
            count, labels = len(_texts(event.get("images"))), event.get("labels")
            if set(labels) <= set(range(len(_texts(names)))) and len(labels) == count:
                return event
        case {"do": "files", "files": files, "same": same, "decoding": [_, str(), _]}:
            rows = [_texts([own, key, name]) for own, key, name in files]
            return event | {"files": rows, "same": [_texts([new, old]) for new, old in same]}
        case {"do": "sample", "images": images}:
            return event | {"images": _texts(images)}
        case {"format": int()}:
            return event | {"do": "format"}
        case (
            {"do": "undo" | "redo" | "tags"}
            | {"do": "rename", "old": str(), "new": str()}
            | {"do": "remove", "old": str()}
            | {"do": "draw", "number": int(), "count": int()}
            | {"do": "names", "names": dict()}
            | {"do": "settings", "flags": dict()}
            | {"do": "copies", "drop": bool()}
        ):
            return event
    raise ValueError(event)


def _answers(rows: Any) -> list[tuple[Any, ...]]:
    return [(*_texts([own, key, name]), _label(label)) for own, key, name, label in rows]


def _label(given: Any) -> Label | None:
    match given:
        case str() if given.startswith("\0"):  # So format 1 wrote tags.
            return ImageTags.of_stored(given)
        case str() | None:
            return given
        case [dict(marks), bool(whole)] if set(marks.values()) <= {True, False, None}:
            return ImageTags(marks, whole)
    raise ValueError(given)


def _texts(values: Any) -> Any:
    if not all(isinstance(one, str) for one in values):
        raise ValueError(values)
    return values
