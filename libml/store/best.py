"""A run's best checkpoint by its validation images. The test images never choose."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from libml.core.errors import UserError, explained
from libml.core.files import replacing
from libml.store.checkpoints import checkpoint_path, saved_in

BEST = "best"  # The folder, in a run's, that has a copy of it.
_VALIDATION = "accuracy/valid"


def best_report(reports: Sequence[dict[str, float]]) -> dict[str, float] | None:
    """Of equal ones the latest. None if there were no validation images."""
    judged = [report for report in reversed(reports) if _VALIDATION in report]
    return max(judged, key=lambda report: report[_VALIDATION], default=None)


def keep_best(run: Path, reports: Sequence[dict[str, float]]) -> None:
    """Copy that report's checkpoint, and delete any other copy."""
    if not (report := best_report(reports)):
        return
    own, copy = (checkpoint_path(run / name, int(report["images"])) for name in ("tf", BEST))
    with explained(f"Cannot keep the best checkpoint in {copy.parent}"):
        if own.exists() and not copy.exists():
            with own.open("rb") as original, replacing(copy) as file:
                shutil.copyfileobj(original, file)
        for other in set(saved_in(copy.parent)) - {copy}:
            other.unlink()


def best_of(run: Path) -> Path:
    """The file."""
    if not (found := saved_in(run / BEST)):
        raise UserError(
            f"{run} has no best checkpoint. Only a run that takes steps keeps one, and it needs "
            "validation images, as in --dataset=NAME-500. Rows that are marked check do not choose."
        )
    return found[-1]
