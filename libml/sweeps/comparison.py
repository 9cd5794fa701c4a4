"""`table --against`: each experiment's difference from a baseline, paired by split."""

import collections
import statistics
from collections.abc import Sequence
from typing import Any

from libml.stats.intervals import mean_gain
from libml.sweeps.grouping import Repeats
from libml.utils.errors import UserError

FEWEST_SPLITS = 3  # With two, the interval is 13 standard errors to each side.
_NONE = dict.fromkeys(("difference", "difference_low", "difference_high", "paired_splits"))


def differences(groups: Sequence[Repeats], method: str, score: str) -> list[dict[str, Any]]:
    """The further cells of each group's row. Only finished runs of today's code are compared."""
    names = {group.runs[0].method for group in groups}
    name = method.rpartition(":")[2]  # A table names margin:Margin as its run does.
    name = next((one for one in names if _folded(one) == _folded(name)), name)
    baselines = [one for one in groups if one.runs[0].method == name and one.is_final]
    if not baselines:
        raise UserError(
            f"--against={method} has no finished run of today's code to compare with. The table "
            f"has {', '.join(sorted(names))}."
        )
    return [_difference(group, baselines, score) for group in groups]


def _folded(name: str) -> str:
    return name.replace("_", "").lower()


def _difference(group: Repeats, baselines: Sequence[Repeats], score: str) -> dict[str, Any]:
    first = group.runs[0]
    found = [one for one in baselines if one.runs[0].dataset == first.dataset]
    if not (found and group.is_final) or first.method == found[0].runs[0].method:
        return _NONE
    if len(found) > 1:
        found = [one for one in found if one.runs[0].shown == first.shown]
    if len(found) != 1:
        raise UserError(
            f"{baselines[0].runs[0].method} has several rows on {first.dataset}, and not just one "
            f"with the flags of {first.method}. Name only the folders that you want to compare."
        )
    own, other = _by_split(group, score), _by_split(found[0], score)
    paired = [own[split] - other[split] for split in own.keys() & other.keys()]
    if len(paired) < FEWEST_SPLITS:
        points = statistics.fmean(paired) if paired else None
        return _NONE | {"difference": points, "paired_splits": len(paired)}
    return dict(zip(_NONE, (*mean_gain(paired), len(paired)), strict=True))


def _by_split(group: Repeats, score: str) -> dict[Any, float]:
    """The seeds of one split share their labels, so they count as one measurement."""
    scores = collections.defaultdict(list)
    for run in (run for run in group.runs if score in run.scores):
        scores[run.data, run.split, run.run and run.run.split].append(run.scores[score])
    return {split: statistics.fmean(values) for split, values in scores.items()}
