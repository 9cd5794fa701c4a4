"""Whether the unlabelled images helped a run: its gain over the labels alone, in one sentence."""

import math
from typing import Any

from libml.report.runs import ReportedRun
from libml.stats.intervals import Gain, interval, paired
from libml.store.records import BASELINE
from libml.store.tag_evaluations import TagEvaluation
from libml.training.tag_evaluation import ESTIMATE

Found = dict[str, Any]  # As `findings` gives it.
Measured = tuple[Gain, str]  # With what it was measured on.
_UNKNOWN = "It is too early to tell whether the unlabelled images helped"


def verdict(run: ReportedRun, own: Found, other: Found) -> str:
    """`other` is what was found for the run's baseline. A baseline itself has no verdict."""
    if run.record.method == BASELINE:
        return ""
    if not run.record.finished:
        return f"{_UNKNOWN}, since the run is unfinished."
    if not (measured := _of_tags(run) if run.settings["tags"] else _of_classes(run, own, other)):
        return f"{_UNKNOWN}, since {_lack(run)}."
    gain, basis = measured
    start = _UNKNOWN
    if gain.low > 0 or gain.high < 0:
        start = f"The unlabelled images {'helped' if gain.low > 0 else 'hurt'}"
    return f"{start}: against the labels alone, it gets {gain} {basis}."


def _of_classes(run: ReportedRun, own: Found, other: Found) -> Measured | None:
    """By the best evidence there is."""
    if "right" in own and "right" in other and own["right"].shape == other["right"].shape:
        mine, theirs = own["right"], other["right"]
        counts = int((mine & ~theirs).sum()), int((theirs & ~mine).sum()), len(mine)
        return paired(*counts, own["independent"]), f"on the {own['held_out']} images"
    if run.baseline and (recorded := _by_records(run, run.baseline)):
        return recorded
    if (estimate := run.estimate()) and estimate.baseline is not None:
        lost = estimate.gained + estimate.baseline - estimate.right
        gain = paired(estimate.gained, lost, estimate.images, estimate.independent)
        return gain, "by cross-validation"
    return None


def _of_tags(run: ReportedRun) -> Measured | None:
    every = TagEvaluation.every(run.folder)
    for part in filter(every.__contains__, ("test", "validation", ESTIMATE)):
        if gain := every[part].gain:
            basis = "by cross-validation" if part == ESTIMATE else f"on the {part} images"
            return gain, f"of mean average precision {basis}"
    return None


def _lack(run: ReportedRun) -> str:
    if run.baseline:
        return "it and its baseline were not measured on the same images (see fewlabels evaluate)"
    if run.baseline_command():
        return "its baseline has not been trained"
    return "the labels alone have not been measured beside it"


def _by_records(run: ReportedRun, baseline: ReportedRun) -> Measured | None:
    for part in "test", "validation":
        own, other = run.score(part), baseline.score(part)
        count: float = sum(run.record.counts.get(part, {}).values())
        if own is not None and other is not None:
            count = run.record.groups[part].independent if part in run.record.groups else count
            return _apart(own * count / 100, other * count / 100, count), f"on the {part} images"
    for one in run.evaluations():
        for theirs in (e for e in baseline.evaluations() if one.digest and e.digest == one.digest):
            (right, count, _), (rival, same, _) = (e.counts().sum(axis=0) for e in (one, theirs))
            if count == same:
                worth = (one.independent or count) / count
                return _apart(right * worth, rival * worth, count * worth), f"on {one.name}"
    return None


def _apart(right: float, rival: float, count: float) -> Gain:
    """From the two accuracies alone, and so wider (Newcombe, 1998)."""
    own, other = (100 * one / count for one in (right, rival))
    (low, high), (their_low, their_high) = interval(right, count), interval(rival, count)
    below, above = (
        math.hypot(own - low, their_high - other),
        math.hypot(high - own, other - their_low),
    )
    return Gain(own - other, own - other - below, own - other + above)
