"""What a pile's checks show: how many of its labels are right, and how large each class is.

A check is about the labels as they were when it began. A label that has changed since, or is new,
counts as wrong. So a bound stays true whatever is answered later, and costs no further risk.
"""

import math
from typing import NamedTuple

import numpy as np

from libml.labelling.record.state import Check
from libml.labelling.snapshot import Snapshot
from libml.labelling.tag_snapshot import TagSnapshot
from libml.stats.confidence_sequences import RISK, most_mistakes
from libml.stats.intervals import interval
from libml.utils.rows import UNLABELED

_FIRST_SHARE = 0.6  # Of the risk. Check number k gets the rest over k(k - 1), which sums to it.
_OWN_WEIGHT = 10  # The model's own doubt counts for as much as this many checked images.
_MOST_STALE = 0.01  # Of the pile. A check that covers less is not worth going on with.


class Accuracy(NamedTuple):
    """In percent of all labels. People's are taken to be right."""

    estimate: float
    at_least: float


class TagAccuracy(Accuracy):
    """The same with tags. It says what it covers wherever it is shown."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"{Accuracy(*self)!r}, in percent of the images that have every tag right"


class Count(NamedTuple):
    """The images of a class, with a 95% interval."""

    estimate: int
    low: int
    high: int


def accuracy(snapshot: Snapshot) -> Accuracy:
    """The estimate is NaN unless a check covers nearly all of the model's labels as they are now.

    The model's own belief is no substitute, since it can be far too high.
    """
    most = guessed = int(snapshot.copies[~snapshot.answered].sum())
    likely = math.nan if guessed and snapshot.state.listed() else guessed
    for check in snapshot.state.checks:
        if (answered := snapshot.state.annotations[check.sample()] != UNLABELED).any():
            most = min(most, _most_wrong(check, snapshot))
            if goes_on(check, snapshot):
                wrong, covered = check.mistakes()[answered].sum(), _covered(check, snapshot)
                rate = (wrong + _OWN_WEIGHT * check.doubt) / (answered.sum() + _OWN_WEIGHT)
                likely = rate * covered + guessed - covered
    total, kind = (
        int(snapshot.copies.sum()),
        TagAccuracy if isinstance(snapshot, TagSnapshot) else Accuracy,
    )
    return kind(*(float(100 - 100 * n / total) for n in (min(likely, most), most)))


def verdict(snapshot: Snapshot, found: Accuracy) -> str:
    """That accuracy in words."""
    total, (estimate, least), right = int(snapshot.copies.sum()), found, "labels are right"
    if snapshot.answered.all():
        return f"All {total:,} labels are your own."
    if isinstance(snapshot, TagSnapshot):
        right = f"images are right in every one of the {len(snapshot.headings):,} tags"
    bound = f"With 95% confidence, at least {math.floor(least + 1e-9)}% of the {total:,} {right}."
    if math.isnan(estimate):
        return f"{bound} There is no estimate, since images or labels have changed since the check."
    return f"{bound} The best estimate is {min(round(estimate), 99)}%."


def goes_on(check: Check, snapshot: Snapshot) -> bool:
    """Whether the check still covers nearly all the model's labels, and the pile its images."""
    gone = (check.images >= snapshot.state.size) & (
        snapshot.state.annotations[check.images] == UNLABELED
    )
    stale = snapshot.copies[~snapshot.answered].sum() - _covered(check, snapshot) + gone.sum()
    return bool(stale <= _MOST_STALE * snapshot.copies.sum())


def counts(snapshot: Snapshot) -> dict[str, Count]:
    """The images of each class, or with each tag."""
    if isinstance(snapshot, TagSnapshot):
        return {tag: _counts(snapshot.of_one_tag(k))[0] for k, tag in enumerate(snapshot.headings)}
    return dict(zip(snapshot.headings, _counts(snapshot), strict=True))


def _counts(snapshot: Snapshot) -> list[Count]:
    """The labels' counts, corrected by a check (Angelopoulos et al., Science 2023)."""

    def count(rows: np.ndarray) -> np.ndarray:
        return np.bincount(snapshot.labels, snapshot.copies * rows, len(snapshot.state.names))[
            snapshot.columns
        ]

    labelled, sure = count(np.ones_like(snapshot.answered)), count(snapshot.answered)
    estimate, low, high = labelled, sure, sure + (labelled - sure).sum()
    found = [_corrected(check, snapshot) for check in snapshot.state.checks]
    if found := [one for one in found if one is not None]:
        centre, least, most, variance = min(found, key=lambda one: (one[2] - one[1]).sum())
        low, high = least.clip(low, high), most.clip(low, high)
        # One mistake in the sample stands for many images, so a gap within its noise is ignored.
        gap = centre - labelled
        rest = (labelled + gap * (1 - variance / np.maximum(gap**2, 1e-9)).clip(0) - sure).clip(0)
        estimate = (sure + rest * (labelled - sure).sum() / max(rest.sum(), 1e-9)).clip(low, high)
    rows = zip(estimate, low, high, strict=True)
    return [Count(round(n), math.floor(a + 1e-6), math.ceil(b - 1e-6)) for n, a, b in rows]


def _covered(check: Check, snapshot: Snapshot) -> int:
    """How many of the model's labels are still those of the check."""
    here = check.images < snapshot.state.size
    images, labels = check.images[here], check.labels[here]
    same = images[(snapshot.labels[images] == labels) & ~snapshot.answered[images]]
    return int(np.minimum(np.bincount(same, minlength=len(snapshot.copies)), snapshot.copies).sum())


def _most_wrong(check: Check, snapshot: Snapshot) -> int:
    """A skipped image counts as a mistake."""
    annotations, number = snapshot.state.annotations[check.images], check.number
    answered = annotations[: check.drawn] != UNLABELED
    sample = (check.mistakes() | ~answered)[: _last(answered)]
    risk = RISK * (_FIRST_SHARE if number == 1 else (1 - _FIRST_SHARE) / number / (number - 1))
    most = most_mistakes(len(annotations), sample, risk)
    mended = int(
        (
            (annotations != UNLABELED) & (check.labels != UNLABELED) & (annotations != check.labels)
        ).sum()
    )
    covered = _covered(check, snapshot)
    return (
        min(max(most - mended, 0), covered)
        + int(snapshot.copies[~snapshot.answered].sum())
        - covered
    )


def _last(answered: np.ndarray) -> int:
    """The length of a sample up to its last answer."""
    return int(np.flatnonzero(answered).max(initial=-1)) + 1


def _corrected(check: Check, snapshot: Snapshot) -> np.ndarray | None:
    """For each class: an unbiased count, the ends of its interval, and its variance.

    The images that a class lacks and those that it has wrongly each get Wilson's interval, and the
    two are joined as in Newcombe (1998).
    """
    size, annotations = len(check.images), snapshot.state.annotations[check.images]
    if not (count := _last(annotations[: check.drawn] != UNLABELED)):
        return None
    here, width = check.images < snapshot.state.size, len(snapshot.state.names)

    def tally(labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(labels + 1, weights, width + 1)[1:][snapshot.columns]

    truth, frozen = annotations[:count], check.labels[:count]
    wrong, skipped = (truth != frozen) & (truth != UNLABELED), truth == UNLABELED
    lacking, extra = tally(truth[wrong]), tally(frozen[wrong])
    # The pile may have gained or lost images since.
    new = snapshot.copies - np.bincount(check.images[here], minlength=len(snapshot.copies))
    certain = tally(snapshot.labels, new * snapshot.answered) - tally(annotations[~here])
    start = tally(check.labels) + certain
    unsure = new * ~snapshot.answered
    lost = unsure.clip(max=0).sum() - (annotations[~here] == UNLABELED).sum()

    def ends(found: np.ndarray) -> np.ndarray:
        """How far the pile's number may lie below and above what the sample suggests."""
        if count == size:
            return np.zeros((2, len(found)))
        worth = (size - 1) / (size - count)  # A large part of a pile tells more than its number.
        bounds = np.transpose([interval(n * worth, count * worth) for n in found]) / 100
        return size * np.abs(bounds - found / count)

    own_skipped = tally(frozen[skipped])
    more, fewer = lacking + skipped.sum() - own_skipped, extra + own_skipped
    scale = size / count
    low = start + lost + scale * (lacking - fewer) - np.hypot(ends(lacking)[0], ends(fewer)[1])
    high = start + scale * (more - extra) + np.hypot(ends(more)[1], ends(extra)[0])
    centre = start + scale * (lacking - extra) + tally(snapshot.labels, unsure)
    variance = (lacking + extra + 1) * scale * (scale - 1)
    return np.stack([centre, low, high + unsure.clip(0).sum(), variance])
