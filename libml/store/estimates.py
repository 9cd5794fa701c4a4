"""A run's accuracy by cross-validation, as its folder keeps it. It is no test accuracy."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path

from libml.stats.intervals import sign_test, with_interval
from libml.utils.files import read_json, write_json

_FILE = Path("stats/estimate.json")


@dataclass(frozen=True)
class Estimate:
    """Counts of labelled images, each judged by a training that lacked its group's labels."""

    images: int
    right: float
    left_out: int  # Each of a class that no other group has.
    baseline: float | None  # Right by labels alone, if that was measured.
    gained: float  # Right only with the unlabelled images.
    groups: int = 0  # Their number, if folds kept any together,
    group_name: str = ""  # and their column, unless they are clumps.
    independent: float = 0  # What the images count for in an interval, if that is less.
    at_random: float | None = None  # With clumps: the percentage that random folds give.
    pile: str = ""  # For a pile's own run: how right its labels are, by its check.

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
        parts = [self._figure()]
        if self.at_random is not None:
            parts.append(
                "The images seem to come in groups, as the frames of videos do. Random folds give "
                f"{self.at_random:.1f}%, which holds only for further images of the same groups. "
                "If you know the groups, name them with --group_column or --group_pattern."
            )
        if self.left_out and self.groups:
            parts.append(f"Classes in one group ({self.left_out:,} labels) are not covered.")
        elif self.left_out:
            parts.append(f"Classes with one label ({self.left_out:,}) are not covered.")
        if with_verdict and self.baseline is not None:
            parts.append(self._verdict(self.baseline))
        if not self.pile:
            parts.append(
                "If those were not drawn at random, as suggested ones are not, this is biased. For "
                f"an unbiased figure, label {self._sample()}, and give it to `fewlabels evaluate`."
            )
        return " ".join(parts)

    def _figure(self) -> str:
        figure = with_interval(self.right, self.images, self.independent)
        basis = f"by cross-validation over {self.images:,} labelled images"
        if not self.groups:
            return f"{figure}, {basis}."
        kind = f"groups ({self.group_name})" if self.group_name else "clumps of near neighbours"
        return f"{figure} on new groups, {basis} in {self.groups:,} {kind}."

    def _sample(self) -> str:
        return (
            f"a sample {'of other groups' if self.groups else 'from `fewlabels suggest --random`'}"
        )

    def _verdict(self, baseline: float) -> str:
        """By the sign test on the images that only one of the two got right."""
        worth = (self.independent or self.images) / self.images
        gained, lost = (
            round(worth * n) for n in (self.gained, self.gained + baseline - self.right)
        )
        verdict = "these labels are too few to show whether the unlabelled images helped"
        if sign_test(gained, lost) < 0.05:
            verdict = f"the unlabelled images {'helped' if self.right > baseline else 'hurt'}"
        alone = with_interval(baseline, self.images, self.independent)
        return f"Labels alone get {alone}, so {verdict}."
