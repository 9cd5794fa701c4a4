"""A run's accuracy by cross-validation, as its folder keeps it. It is no test accuracy."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path

from libml.stats.intervals import with_interval
from libml.utils.files import read_json, write_json

_FILE = Path("stats/estimate.json")


@dataclass(frozen=True)
class Estimate:
    """Counts of labelled images, each judged by a training that lacked its label."""

    images: int
    right: int
    left_out: int  # Each the only one of its class.
    baseline: int | None  # Right by labels alone. None if the run is that baseline.
    gained: int  # Right only with the unlabelled images.

    @classmethod
    def read(cls, folder: Path) -> Estimate | None:
        """A run's, if it has one."""
        return cls(**read_json(folder / _FILE)) if (folder / _FILE).exists() else None

    def write(self, folder: Path) -> None:
        """Keep it in the run's folder."""
        write_json(folder / _FILE, asdict(self))

    def __str__(self) -> str:
        return self.described(with_verdict=True)

    def described(self, with_verdict: bool) -> str:
        """A report leaves out the verdict on the unlabelled images, as it may have a better one."""
        parts = [
            f"{with_interval(self.right, self.images)}, by cross-validation over {self.images:,} "
            "labelled images."
        ]
        if self.left_out:
            parts.append(f"Classes with one label ({self.left_out:,}) are not covered.")
        if with_verdict and self.baseline is not None:
            parts.append(self._verdict(self.baseline))
        parts.append(
            "If those were not drawn at random, as suggested ones are not, this is biased. For an "
            "unbiased figure, label a sample from `fewlabels suggest --random`, and give it to "
            "`fewlabels evaluate`."
        )
        return " ".join(parts)

    def _verdict(self, baseline: int) -> str:
        """By the sign test on the images that only one of the two got right."""
        from scipy.stats import binomtest

        differing = 2 * self.gained + baseline - self.right
        verdict = "these labels are too few to show whether the unlabelled images helped"
        if differing and binomtest(self.gained, differing).pvalue < 0.05:
            verdict = f"the unlabelled images {'helped' if self.right > baseline else 'hurt'}"
        return f"Labels alone get {with_interval(baseline, self.images)}, so {verdict}."
