"""A run's best checkpoint by its validation images. The test images never choose."""

from collections.abc import Sequence
from pathlib import Path

from libml.store.checkpoints import checkpoint_path, saved_in
from libml.utils.errors import UserError, explained

BEST = "best"  # The folder, in a run's, that has it.
_VALIDATION = "accuracy/valid"


def best_report(reports: Sequence[dict[str, float]]) -> dict[str, float] | None:
    """Of equal ones the latest. None if there were no validation images."""
    judged = [report for report in reversed(reports) if _VALIDATION in report]
    return max(judged, key=lambda report: report[_VALIDATION], default=None)


def drop_outdone(run: Path, reports: Sequence[dict[str, float]], saved: int) -> None:
    """Keep the best, and also the best that a run would know if it resumed from `saved` images."""
    known = [report for report in reports if report["images"] <= saved]
    kept = filter(None, map(best_report, (reports, known)))
    paths = {checkpoint_path(run / BEST, int(report["images"])) for report in kept}
    with explained(f"Cannot delete an old checkpoint in {run / BEST}"):
        for path in set(saved_in(run / BEST)) - paths:
            path.unlink()


def best_of(run: Path) -> Path:
    """The file."""
    if not (found := saved_in(run / BEST)):
        raise UserError(
            f"{run} has no best checkpoint. Only a run that takes steps keeps one, and it needs "
            "validation images, as in --dataset=NAME-500. Rows that are marked check do not choose."
        )
    return found[-1]
