"""How much a run gains over its labels-only baseline, with a 95% interval."""

import math
from typing import Any

from libml.core.intervals import interval
from libml.report.runs import StoredRun
from libml.run.baseline import BASELINE
from libml.store.records import finished

Found = dict[str, Any]  # As `findings` gives it.


def gain(run: StoredRun, own: Found, other: Found) -> str:
    """By the best evidence there is. `other` is what was found for the baseline."""
    baseline = run.baseline
    if run.record["method"] == BASELINE or not finished(run.record, run.reports):
        return ""
    if "right" in own and "right" in other and own["right"].shape == other["right"].shape:
        mine, theirs = own["right"], other["right"]
        counts = int((mine & ~theirs).sum()), int((theirs & ~mine).sum()), len(mine)
        return f"{paired(*counts)} on {own['held_out']}"
    if baseline and (recorded := _by_records(run, baseline)):
        return recorded
    if (estimate := run.estimate()) and estimate.baseline is not None:
        lost = estimate.gained + estimate.baseline - estimate.right
        return f"{paired(estimate.gained, lost, estimate.images)} by cross-validation"
    return "Unknown. Give both runs the same labels to fewlabels evaluate" if baseline else ""


def _by_records(run: StoredRun, baseline: StoredRun) -> str:
    for part in "test", "validation":
        own, other, count = (
            run.score(part),
            baseline.score(part),
            sum(run.record["counts"].get(part, {}).values()),
        )
        if own is not None and other is not None:
            return f"{_apart(own * count / 100, other * count / 100, count)} on {part}"
    for one in run.evaluations():
        for theirs in (e for e in baseline.evaluations() if one.digest and e.digest == one.digest):
            (right, count, _), (rival, same, _) = (e.counts().sum(axis=0) for e in (one, theirs))
            if count == same:
                return f"{_apart(right, rival, count)} on {one.name}"
    return ""


def paired(gained: int, lost: int, count: int) -> str:
    """From the images that only one of the two gets right (Bonett and Price, 2012)."""
    first, second = (gained + 1) / (count + 2), (lost + 1) / (count + 2)
    half = 1.96 * math.sqrt((first + second - (first - second) ** 2) / (count + 2))
    ends = (100 * min(max(first - second + side * half, -1), 1) for side in (-1, 1))
    return _text(100 * (gained - lost) / count, *ends)


def _apart(right: float, rival: float, count: int) -> str:
    """From the two accuracies alone, and so wider (Newcombe, 1998)."""
    own, other = (100 * one / count for one in (right, rival))
    (low, high), (their_low, their_high) = interval(right, count), interval(rival, count)
    below, above = (
        math.hypot(own - low, their_high - other),
        math.hypot(high - own, other - their_low),
    )
    return _text(own - other, own - other - below, own - other + above)


def _text(points: float, low: float, high: float) -> str:
    return f"{points:+.1f} points (95% interval {low:+.1f} to {high:+.1f})"
