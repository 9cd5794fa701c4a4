"""How far a measured accuracy can be trusted."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

_Z = 1.96


class Gain(NamedTuple):
    """The points that a run or a method has more than a baseline, with a 95% interval."""

    points: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.points:+.1f} points (95% interval {self.low:+.1f} to {self.high:+.1f})"


def mean_gain(differences: Sequence[float]) -> Gain:
    """From paired differences, of which there are at least two, by Student's t."""
    from scipy.special import stdtrit  # Slow to import.

    mean, count = statistics.fmean(differences), len(differences)
    half = float(stdtrit(count - 1, 0.975)) * statistics.stdev(differences) / math.sqrt(count)
    return Gain(mean, mean - half, mean + half)


def interval(right: float, count: float) -> tuple[float, float]:
    """Wilson's 95% interval, in percent."""
    centre = (right + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(max(right * (count - right), 0) / count + _Z**2 / 4) / (count + _Z**2)
    return 100 * max(centre - half, 0), 100 * min(centre + half, 1)


def paired(gained: float, lost: float, count: float, independent: float = 0) -> Gain:
    """From the images that only one of two gets right (Bonett and Price, 2012).

    Here and below, images in groups count as only so many `independent` ones.
    """
    points, worth = 100 * (gained - lost) / count, (independent or count) / count
    gained, lost, count = gained * worth, lost * worth, count * worth
    first, second = (gained + 1) / (count + 2), (lost + 1) / (count + 2)
    half = _Z * math.sqrt((first + second - (first - second) ** 2) / (count + 2))
    return Gain(points, *(100 * min(max(first - second + side * half, -1), 1) for side in (-1, 1)))


def sign_test(gained: int, lost: int) -> float:
    """The chance of a difference at least as large, either way, if neither side is better."""
    from scipy.special import bdtr  # `scipy.stats` takes several times as long to import.

    return min(2 * float(bdtr(min(gained, lost), gained + lost, 0.5)), 1.0)


def with_interval(right: float, count: float, independent: float = 0) -> str:
    """Such as "90.0% (95% interval 79.9 to 95.3)"."""
    low, high = interval(right / count * (independent or count), independent or count)
    return f"{100 * right / count:.1f}% (95% interval {low:.1f} to {high:.1f})"
