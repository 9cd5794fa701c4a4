"""What every tab is told, about once a second. It never waits for the model."""

from typing import Any

import numpy as np

from libml.data.source import NO_CLASS
from libml.labelling.app.controller import Controller
from libml.labelling.app.progress import WINDOW, Summary
from libml.labelling.app.tag_cards import marks_of
from libml.labelling.measures import verdict
from libml.labelling.record.state import NONE, PileState
from libml.labelling.record.tag_state import TagState
from libml.utils.errors import UserError
from libml.utils.rows import UNLABELED


def status(controller: Controller, shown: list[str]) -> dict[str, Any]:
    """`shown` has the images whose answers the tab wants."""
    found: dict[str, Any] = {
        "name": controller.project.images.name,
        "question": controller.question,
        "step": controller.step,
        "total": controller.total,
        "whole": controller.whole,
        "ready": 0,
    }
    if not (summary := controller.summary):
        return found
    state, images = summary.session.state(), summary.session.images
    annotations, fitted = state.annotations[: state.size], summary.snapshot.state
    copies, touched = summary.session.copies(state), state.touched()[: state.size]
    answers = np.bincount(annotations + 1, copies, len(state.names) + 1)[1:].astype(int).tolist()
    if isinstance(state, TagState):
        sizes = (copies @ (state.marks[: state.size] == 1)).tolist()
        classes = list(zip(state.tags, range(len(sizes)), sizes, strict=True))
    else:
        classes = [(state.names[k], k - 1, answers[k]) for k in state.classes()]

    def described(name: str, slot: int, own: int) -> dict[str, Any]:
        count, low, high = summary.counts.get(name, (own, own, own))
        return {
            "name": name,
            "slot": slot,
            "answers": own,
            "count": count,
            "low": low,
            "high": high,
        }

    def heard(image: int) -> list[Any]:
        label = state.names[annotations[image]] if annotations[image] != UNLABELED else None
        marks = [marks_of(state, image)] if isinstance(state, TagState) else []
        return [label, int(state.times[image]), *marks]

    numbers = {own: images.numbers[own] for own in shown if own in images.numbers}
    return found | {
        "ready": int(copies.sum()),
        "total": int(copies.sum()) if controller.whole else controller.total,
        "version": state.version,
        "fitted": fitted.version,
        "edits": state.edits,
        "classes": [described(*one) for one in classes],
        "none": described(NO_CLASS, -1, answers[NONE]),
        "answered": sum(answers),
        "partly": int(copies @ touched) - sum(answers),  # Images with only some of their tags.
        "finished": int(copies @ state.finished()) if isinstance(state, TagState) else 0,
        "given": _only_imported(state) and not controller.project.tags,
        "copies": int(images.copies.sum()) - len(images),
        "dropped": state.drops_copies,
        "undo": bool(state.to_undo),
        "redo": bool(state.to_redo),
        "sure": summary.sure,
        "settled": summary.settled,
        "advice": _advice(summary),
        "pending": len(np.unique(state.pending())),
        "checked": summary.checked,
        "stale": summary.stale,
        "verdict": _verdict(summary),
        "finish": _finish(controller, state.version),
        "said": {own: heard(image) for own, image in numbers.items()},
    }


def _only_imported(state: PileState) -> bool:
    """Whether its last answers came with the data, and so are worth a review first."""
    imported = not state.to_undo or state.to_undo["do"] == "import"
    return imported and not state.to_redo and bool(state.touched().any())


def _advice(summary: Summary) -> str:
    if summary.snapshot.answered.all():
        return "Every image has your answer."
    if summary.changed is None:
        return ""
    last = f"Your last {WINDOW} answers changed {summary.changed:,} of the model's labels."
    return f"{last} More would hardly help." if summary.settled else f"{last} More will still help."


def _verdict(summary: Summary) -> str:
    snapshot = summary.snapshot
    known = snapshot.answered.all() or summary.checked or len(snapshot.state.checks) > 1
    return verdict(snapshot, summary.accuracy) if known else ""


def _finish(controller: Controller, version: int) -> dict[str, Any] | None:
    if not (job := controller.job("finish")):
        return None
    if not job.done():
        return {"busy": True}
    if error := job.exception():
        return {"error": str(error) if isinstance(error, UserError) else f"It failed: {error!r}"}
    return job.result() | {"current": job.result()["version"] == version}
